"""The base class of environments that are written as pure functions of batched tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

from tolman.core.errors import EnvError
from tolman.runtime.noise import Noise
from tolman.runtime.tensor_noise import TensorNoise
from tolman.simulators.base import Tensors, checked, leaf_of, tensor_dtype
from tolman.specs.spaces import Tree


class TensorEnv(gym.Env[Any, Any], ABC):
    """An environment that is written as pure, batched PyTorch functions.

    A subclass sets `observation_space` and `action_space`, which are those of one copy, and writes
    `start`, `advance` and `observe`. These keep nothing on `self`, do not branch on a tensor's
    value, and take their random numbers from `noise`. Tolman then compiles them together with the
    policy, for any number of copies. An instance is also a Gymnasium environment of one copy.

    Args:
        render_mode: `"rgb_array"` lets `render` return what `draw` gives.

    Attributes:
        max_episode_steps: The steps after which an episode is truncated, or None for no limit.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
    max_episode_steps: int | None = None

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    @abstractmethod
    def start(self, copies: int, noise: Noise) -> dict[str, Tensor]:
        """Draw the first state of an episode, for each copy.

        Args:
            copies: The number of copies.
            noise: The source of random numbers. New tensors belong on `noise.device`.

        Returns:
            The state, as `[copies, ...]` tensors by name.
        """

    @abstractmethod
    def advance(self, state: dict[str, Tensor], action: Any, noise: Noise) -> tuple[Any, ...]:
        """Take one step in each copy. Tolman resets the copies that end.

        Args:
            state: The state before the step, which must not be changed in place.
            action: The `[copies, ...]` actions, nested as the action space is.
            noise: The source of random numbers.

        Returns:
            The next state, the `[copies]` rewards, and `[copies]` flags for the episodes that have
            terminated. A dict of `[copies, ...]` tensors may follow, as the step's `info`.
        """

    @abstractmethod
    def observe(self, state: dict[str, Tensor], noise: Noise) -> Any:
        """Compute what the agent sees.

        Args:
            state: The state of each copy.
            noise: The source of random numbers, as for noisy sensors.

        Returns:
            The `[copies, ...]` observations, nested as the observation space is.
        """

    def draw(self, state: dict[str, Tensor]) -> Any:
        """Draw one copy, for videos.

        Args:
            state: That copy's state, without the axis of the copies.

        Returns:
            An RGB image as a `[height, width, 3]` array of uint8, or None if it draws none.
        """
        return None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode of one copy, as a Gymnasium environment does."""
        super().reset(seed=seed)
        self._noise = TensorNoise(int(self.np_random.integers(2**63)), torch.device("cpu"))
        self._state = checked_rows(self.start(1, self._noise), 1)
        self._steps = 0
        return self._observation(), {}

    @torch.no_grad()
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step that one copy, as a Gymnasium environment does."""
        tree = Tree(self.action_space, "action")
        batch = {
            x.name: torch.tensor(x.pick(action), dtype=tensor_dtype(x.dtype)).view(1, *x.shape)
            for x in tree.leaves
        }
        result = self.advance(self._state, tree.join(batch), self._noise)
        self._state, reward, terminated, info = unpacked(result, self._state, 1)
        self._steps += 1
        truncated = self._steps == self.max_episode_steps
        values = {key: value[0].numpy()[()] for key, value in info.items()}
        return self._observation(), float(reward), bool(terminated), truncated, values

    def _observation(self) -> Any:
        tree = Tree(self.observation_space, "obs")
        obs = self.observe(self._state, self._noise)
        arrays = {x.name: leaf_of(obs, x, 1).numpy().astype(x.dtype) for x in tree.leaves}
        return tree.row(arrays, 0)

    def render(self) -> Any:
        """Return the picture that `draw` gives of that one copy."""
        return self.draw({name: tensor[0] for name, tensor in self._state.items()})


def checked_rows(given: Any, copies: int, what: str = "state") -> Tensors:
    """Return a state or an info, or refuse one that is not a dict of `[copies, ...]` tensors."""
    if not isinstance(given, Mapping):
        raise EnvError(f"A TensorEnv's {what} is a dict of tensors, not a {type(given).__name__}.")
    for name, value in given.items():
        if not isinstance(value, Tensor) or value.shape[:1] != (copies,):
            raise EnvError(f"The {what}'s {name!r} must be a tensor with a row for each copy.")
    return dict(given)


def unpacked(result: Any, before: Tensors, copies: int) -> tuple[Tensors, Tensor, Tensor, Tensors]:
    """Check what `advance` has returned, and give its state, rewards, terminations and info."""
    if not isinstance(result, tuple) or len(result) not in (3, 4):
        raise EnvError("`advance` must return state, reward and terminated, and perhaps info.")
    if len(result) == 4 and isinstance(result[3], Tensor):
        raise EnvError("`advance` returns no `truncated`. Set max_episode_steps instead.")
    state = checked_rows(result[0], copies)
    for name in before.keys() | state.keys():
        forms = [(x[name].shape, x[name].dtype) if name in x else None for x in (before, state)]
        if forms[0] != forms[1]:
            raise EnvError(f"The state's {name!r} is {forms[0]}, and after `advance` {forms[1]}.")
    reward = checked(result[1], "reward", (copies,))
    terminated = checked(result[2], "terminated", (copies,)).bool()
    return state, reward, terminated, checked_rows(result[3], copies, "info") if result[3:] else {}
