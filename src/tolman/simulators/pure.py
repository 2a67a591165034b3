"""Many copies of a `TensorEnv` as one simulator, whose whole step can be compiled."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_any_only, tree_map_only

from tolman.core.errors import EnvError
from tolman.runtime.tensor_noise import TensorNoise
from tolman.simulators.base import (
    Counters,
    Outcome,
    Simulator,
    Tensors,
    leaf_of,
    per_copy,
    tensor_dtype,
)
from tolman.simulators.tensor_env import TensorEnv, checked_rows, unpacked
from tolman.specs.spaces import Tree

MOVABLE = (Tensor, nn.Module)
TRIAL_COPIES = 7


def _on_device(env: TensorEnv, device: torch.device) -> TensorEnv:
    """A copy of an environment whose tensors and modules lie on a device.

    They may be attributes of its class too, and may be inside lists, tuples and dicts.
    """
    moved = copy.copy(env)
    for name in dir(env):
        value = inspect.getattr_static(env, name, None)
        if not name.startswith("__") and tree_any_only(MOVABLE, lambda _: True, value):
            copied = tree_map_only(MOVABLE, lambda x: copy.deepcopy(x).to(device), value)
            setattr(moved, name, copied)
    return moved


@torch.no_grad()
def _try_a_batch(env: TensorEnv) -> None:
    """Refuse an environment that cannot take a step in several copies at once."""
    noise = TensorNoise(0, torch.device("cpu"))
    actions = Tree(env.action_space, "action")
    idle = {
        x.name: torch.zeros(TRIAL_COPIES, *x.shape, dtype=tensor_dtype(x.dtype))
        for x in actions.leaves
    }
    try:
        state = checked_rows(env.start(TRIAL_COPIES, noise), TRIAL_COPIES)
        result = env.advance(dict(state), actions.join(idle), noise)
        obs = env.observe(unpacked(result, state, TRIAL_COPIES)[0], noise)
    except (RuntimeError, TypeError) as error:
        raise EnvError(
            f"The TensorEnv fails on a batch of {TRIAL_COPIES} copies: {error}\nIts functions act "
            "on all the copies at once. Choose with torch.where and not with `if`, and give "
            "`noise` a shape, such as (copies,)."
        ) from error
    for leaf in Tree(env.observation_space, "obs").leaves:
        leaf_of(obs, leaf, TRIAL_COPIES)


class PureSimulator(Simulator):
    """Holds the state of each copy of a `TensorEnv`, counts its steps, and resets it as it ends."""

    is_traceable = True
    exists_once = False

    def __init__(self, env: TensorEnv, copies: int, time_limit: int | None) -> None:
        _try_a_batch(env)
        self._limit = time_limit or env.max_episode_steps
        super().__init__(env, copies, torch.device("cpu"), env.observation_space, env.action_space)

    @torch.inference_mode(False)
    def to(self, device: torch.device) -> None:
        """Move the whole simulation to a device. A `reset` must follow."""
        super().to(device)
        if device != self._home:
            self.source = _on_device(self.source, device)
            self._home = device
        self.noise = TensorNoise(0, device)
        self._steps = torch.zeros(self.copies, dtype=torch.int64, device=device)
        with torch.no_grad():  # one step shows which tensors it needs
            first = checked_rows(self.source.start(self.copies, self.noise), self.copies)
            self._state = {
                name: x.clone(memory_format=torch.contiguous_format) for name, x in first.items()
            }
            result = self.source.advance(first, self.action_tree.join(self.actions), self.noise)
        info = unpacked(result, self._state, self.copies)[3]
        self.info = self._info = {key: x.new_zeros(x.shape) for key, x in info.items()}

    @torch.no_grad()
    def _reset(self, seed: int) -> Any:
        self.noise.seed(seed)
        self._steps.zero_()
        for name, value in self.source.start(self.copies, self.noise).items():
            self._state[name].copy_(value)
        return self.source.observe(self._state, self.noise)

    def _step_counters(self) -> Counters | None:
        return (self._steps, self._limit) if self._limit else None

    def _step(self, actions: Any) -> Outcome:
        env = self.source
        result = env.advance(dict(self._state), actions, self.noise)
        after, reward, terminated, info = unpacked(result, self._state, self.copies)
        steps = self._steps + 1
        truncated = steps >= self._limit if self._limit else torch.zeros_like(terminated)
        ended = terminated | truncated
        fresh = env.start(self.copies, self.noise)
        final = self._leaves(env.observe(after, self.noise))
        state = {name: torch.where(per_copy(ended, x), fresh[name], x) for name, x in after.items()}
        obs = self._leaves(env.observe(state, self.noise))
        outcome = Outcome(obs, reward.clone(), terminated.clone(), truncated, final, self._info)
        for key, value in info.items():
            self._info[key].copy_(value)
        for name, value in state.items():  # last, as any of the others may be a view of the state
            self._state[name].copy_(value)
        self._steps.copy_(steps * ~ended)
        return outcome

    def _leaves(self, observation: Any) -> Any:
        """Copy an observation, so that it shares no memory with the state."""
        tree = self.observations
        return tree.join(
            {x.name: leaf_of(observation, x, self.copies).clone() for x in tree.leaves}
        )

    def _tensors(self) -> Tensors:
        return self._state | {"#steps": self._steps, "#noise": self.noise.counter}

    def _get_inner_state(self) -> Any:
        return {name: x.cpu().numpy().copy() for name, x in self._tensors().items()}

    def _set_inner_state(self, state: Any) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
