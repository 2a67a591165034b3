"""Run one role's policy on whichever streams are deciding, and keep each stream's memory."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import torch

from tolman.acting.policy import Policy
from tolman.core.spaces import Array, Arrays
from tolman.core.spec import Column
from tolman.data.store import grown
from tolman.runtime.fast import Runtime
from tolman.runtime.noise import Noise
from tolman.runtime.staging import Staging


class _Buffers:
    """The policy as a function of fixed tensors with `width` rows."""

    def __init__(self, policy: Policy, width: int, masked: bool, device: torch.device) -> None:
        def staged(columns: dict[str, Column]) -> Staging:
            wide = {name: ((width, *shape), dtype) for name, (shape, dtype) in columns.items()}
            return Staging(wide, device)

        self.policy, self.width = policy, width
        spec = dataclasses.replace(policy.spec, masked=masked)
        used = {leaf.name for leaf in policy.leaves} | {"mask", "present"}
        self.seen = staged(
            {key: value for key, value in spec.seen_columns().items() if key in used}
        )
        self.memory, self.kept = staged(policy.memory_columns), staged(policy.memory_columns)
        self.stored = staged(policy.stored_columns)
        leaves = spec.actions.leaves
        self.acted = staged({leaf.name: ((*spec.team, *leaf.shape), leaf.dtype) for leaf in leaves})
        self.too_narrow = policy.action_map.too_narrow
        self.remote = device.type != "cpu"

    @torch.no_grad()
    def decide(self, noise: Noise | None, uniform: bool = False) -> None:
        decision = self.policy(self.seen.tensors, self.memory.tensors, noise, uniform)
        for staging, values in (
            (self.acted, decision.env_action),
            (self.stored, decision.stored),
            (self.kept, decision.memory),
        ):
            for name, value in values.items():
                staging.tensors[name].copy_(value)


class Runner:
    """Explores if it has a generator, and is greedy if not."""

    def __init__(
        self, policy: Policy, runtime: Runtime, generator: np.random.Generator | None
    ) -> None:
        self.generator = generator
        self.uniform = False  # the warm-up of off-policy learning
        self.memory = {
            name: np.zeros((0, *shape), dtype)
            for name, (shape, dtype) in policy.memory_columns.items()
        }
        self.width = 0
        self._policy, self._runtime = policy, runtime
        self._noise = None if generator is None else Noise(generator, runtime.device)
        self._buffers: _Buffers | None = None
        self._decide: Callable[[], None] | None = None

    @property
    def last_actions(self) -> Arrays:
        """The environment's actions from the last `act`, followed by padding."""
        assert self._buffers is not None
        return self._buffers.acted.arrays

    def play_at_random(self, generator: np.random.Generator) -> None:
        self.generator, self.uniform = generator, True
        self._noise = Noise(generator, self._runtime.device)

    def reserve(self, streams: int) -> None:
        self.memory = {name: grown(array, streams) for name, array in self.memory.items()}

    def act(
        self, streams: Array, seen: Arrays, first: Array, greedy: bool = False
    ) -> tuple[Arrays, Arrays]:
        """The environment's actions, and what to store. Both are valid until the next call."""
        size = len(streams)
        if size > self.width:
            self.width = max(size, 2 * self.width)
        buffers = self._buffers
        if buffers is None or buffers.width != self.width:
            buffers = self._buffers = _Buffers(
                self._policy, self.width, "mask" in seen, self._runtime.device
            )
            self._decide = None
        for name, array in buffers.seen.arrays.items():
            array[:size] = seen[name]
        for name, array in self.memory.items():
            array[streams[first]] = 0
            buffers.memory.arrays[name][:size] = array[streams]
        if buffers.remote:
            buffers.seen.upload()
            buffers.memory.upload()
        if greedy or self._noise is None:
            buffers.decide(None)
        elif self.uniform:
            buffers.decide(self._noise, uniform=True)
        else:
            if self._decide is None and self._policy.chooser.plans:
                self._policy.chooser.runtime = self._runtime
                self._decide = functools.partial(buffers.decide, self._noise)
            elif self._decide is None:
                self._decide = self._runtime.function(buffers.decide, self._noise, "the policy")
            self._decide()
        if buffers.remote:
            for staging in (buffers.acted, buffers.stored, buffers.kept):
                staging.download()
        for leaf in buffers.too_narrow:
            array = buffers.acted.arrays[leaf.name]
            array.clip(leaf.low, leaf.high, out=array)
        for name, array in self.memory.items():
            array[streams] = buffers.kept.arrays[name][:size]
        if size == self.width:
            return buffers.acted.arrays, buffers.stored.arrays
        return _head(buffers.acted.arrays, size), _head(buffers.stored.arrays, size)


def _head(arrays: Arrays, size: int) -> Arrays:
    return {name: array[:size] for name, array in arrays.items()}
