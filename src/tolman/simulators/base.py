"""The base of the adapters for batched simulators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tolman.core.errors import EnvError
from tolman.specs.spaces import Leaf, Space, Tree
from tolman.specs.values import part_of

Tensors = dict[str, Tensor]
Counters = tuple[Tensor, Any]  # the steps of each copy's episode, and their limit or limits


@dataclass
class Outcome:
    """What one step of all the copies gives. A copy whose episode has ended is reset already.

    Attributes:
        obs: The observations to act on next, nested as the space is.
        final: The observations from before the resets, or None if the simulator has lost them.
        info: Further values of the step, by key. Those with a row for each copy can be logged.
    """

    obs: Any
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    final: Any = None
    info: Mapping[str, Any] = field(default_factory=dict)


def per_copy(flags: Tensor, like: Tensor) -> Tensor:
    """Give `[copies]` flags the axes that they need to broadcast over a `[copies, ...]` tensor."""
    return flags.view(-1, *[1] * (like.dim() - 1))


def tensor_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    """Return PyTorch's dtype for one of NumPy's."""
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def checked(value: Any, name: str, shape: tuple[int, ...]) -> Tensor:
    """Return a simulator's output in `shape`. It may have or lack axes of one element."""
    if not isinstance(value, Tensor):
        raise EnvError(f"The simulator's {name} is a {type(value).__name__}, and not a tensor.")
    if [size for size in value.shape if size != 1] != [size for size in shape if size != 1]:
        raise EnvError(f"The simulator's {name} has the shape {tuple(value.shape)}, not {shape}.")
    return value.reshape(shape)


def leaf_of(observation: Any, leaf: Leaf, copies: int) -> Tensor:
    """Pick one leaf's `[copies, ...]` tensor from a nested observation."""
    try:
        value = part_of(leaf, observation) if leaf.path else observation
    except ValueError as error:
        raise EnvError(f"The simulator's observation does not fit its space: {error}") from None
    return checked(value, leaf.name, (copies, *leaf.shape))


class Simulator(ABC):
    """Steps all the copies of a batched simulator, and keeps each step in fixed tensors.

    `advance` applies `actions`, and overwrites the other tensors. A simulator is therefore free to
    reuse its own, and compiled code can read these.

    Attributes:
        source: The user's object.
        obs: The observation of each copy, by leaf.
        final: The same, but with the last observation of an episode that has just ended. Where the
            simulator has lost that, the one before it stands in, so a time-out still bootstraps.
        info: The last step's further values.
        exists_once: Whether no second instance can be played beside this one.
    """

    is_traceable: ClassVar[bool] = False  # whether `advance` is made of tensor operations alone
    exists_once = True

    def __init__(
        self,
        source: Any,
        copies: int,
        device: torch.device,
        observation_space: Space,
        action_space: Space,
    ) -> None:
        self.source = source
        self.copies = copies
        self.observations = Tree(observation_space, "obs")
        self.action_tree = Tree(action_space, "action")
        self.info: Mapping[str, Any] = {}
        self._home = device  # where the simulator itself computes
        self._reported: dict[str, tuple[Any, Any]] = {}  # a sum, and its number of terms
        self.to(device)

    @torch.inference_mode(False)
    def to(self, device: torch.device) -> None:
        """Make the fixed tensors anew on a device. A `reset` must follow."""

        def blank(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
            return torch.zeros(self.copies, *shape, dtype=dtype, device=device)

        def by_leaf(tree: Tree) -> Tensors:
            return {x.name: blank(x.shape, tensor_dtype(x.dtype)) for x in tree.leaves}

        self.device = device
        self.actions = by_leaf(self.action_tree)
        self.obs = by_leaf(self.observations)
        self.final = by_leaf(self.observations)
        self.reward = blank((), torch.float32)
        self.terminated = blank((), torch.bool)
        self.ended = blank((), torch.bool)

    @abstractmethod
    def _reset(self, seed: int) -> Any:
        """Start a new episode in every copy, and return the observations."""

    @abstractmethod
    def _step(self, actions: Any) -> Outcome:
        """Apply actions, which are nested as the space is, and reset the copies that end."""

    def reset(self, seed: int) -> None:
        """Start a new episode in every copy."""
        observation = self._reset(seed)
        with torch.no_grad():
            for leaf in self.observations.leaves:
                self.obs[leaf.name].copy_(leaf_of(observation, leaf, self.copies))

    def _step_counters(self) -> Counters | None:
        """The tensor that counts the steps of each copy's episode, and the limit on them."""
        return None

    @torch.inference_mode()  # in which the simulator may have made its tensor
    def stagger(self) -> list[bool]:
        """Shorten the episodes that have just begun, so that the copies time out evenly in turn.

        Returns:
            For each copy, whether its episode has been shortened.
        """
        if (counters := self._step_counters()) is None:
            return [False] * self.copies
        steps, limit = counters
        head_starts = torch.arange(self.copies) * torch.as_tensor(limit).cpu() // self.copies
        steps.copy_(head_starts)
        return (head_starts > 0).tolist()

    @torch.no_grad()
    def advance(self) -> None:
        """Step every copy with its row of `actions`."""
        given = {name: x.to(self._home, copy=True) for name, x in self.actions.items()}
        outcome = self._step(self.action_tree.join(given))
        shape = (self.copies,)
        self.reward.copy_(checked(outcome.reward, "reward", shape))
        self.terminated.copy_(checked(outcome.terminated, "terminated", shape))
        self.ended.copy_(checked(outcome.truncated, "truncated", shape))
        self.ended.logical_or_(self.terminated)
        for leaf in self.observations.leaves:
            obs = self.obs[leaf.name]
            new = leaf_of(outcome.obs, leaf, self.copies).to(obs)
            last = obs if outcome.final is None else leaf_of(outcome.final, leaf, self.copies)
            self.final[leaf.name].copy_(torch.where(per_copy(self.ended, obs), last.to(obs), new))
            obs.copy_(new)
        self.info = outcome.info

    def report(self, metrics: Any, counted: Tensor | None = None) -> None:
        """Add the simulator's own metrics to their running means, on whichever device they are.

        With `counted`, each has a value for every copy, and only the flagged ones count.
        """
        term: tuple[Any, Any]
        for name, value in metrics.items() if isinstance(metrics, Mapping) else ():
            if isinstance(value, Tensor) and counted is not None:
                term = torch.where(counted, value.float(), 0).sum(), counted.sum()
            elif isinstance(value, Tensor):
                term = value.float().sum(), value.numel()
            elif isinstance(value, int | float | np.number):
                term = float(value), 1
            else:
                continue
            total, count = self._reported.get(name, (0, 0))
            self._reported[name] = total + term[0], count + term[1]

    def take_metrics(self) -> dict[str, float]:
        """Return the mean of each reported metric since the last call, as `env.NAME`."""
        reported = self._reported
        self._reported = {}
        return {
            f"env.{str(name).strip('/')}": float(total) / float(count)
            for name, (total, count) in reported.items()
            if count
        }

    def get_state(self) -> dict[str, Any] | None:
        """Return all that the episodes need to go on, as arrays; None if that is not known."""
        inner = self._get_inner_state()
        obs = {name: tensor.cpu().numpy().copy() for name, tensor in self.obs.items()}
        return None if inner is None else {"obs": obs, "inner": inner}

    def set_state(self, state: dict[str, Any]) -> None:
        """Go back to the result of `get_state`, after a `reset`."""
        for name, tensor in self.obs.items():
            tensor.copy_(torch.from_numpy(state["obs"][name]))
        self._set_inner_state(state["inner"])

    def _get_inner_state(self) -> Any:
        return None

    def _set_inner_state(self, state: Any) -> None:
        raise NotImplementedError
