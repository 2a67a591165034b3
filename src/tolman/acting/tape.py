"""A sink that keeps whole transitions per stream, with the policy's memory at both ends."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from tolman.acting.runner import Runner
from tolman.core.spaces import Array, Arrays, row_at


@dataclass
class Transition:
    seen: Arrays
    memory: Arrays
    action: Arrays = field(default_factory=dict)
    chosen: Arrays = field(default_factory=dict)
    next_seen: Arrays = field(default_factory=dict)
    next_memory: Arrays = field(default_factory=dict)
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    score: float | None = None  # of the episode, if this transition finished one


class Tape:
    runner: Runner

    def __init__(self) -> None:
        self.transitions: dict[int, list[Transition]] = defaultdict(list)
        self._open: dict[int, Transition] = {}

    def clear(self) -> None:
        self.transitions.clear()
        self._open.clear()

    def take(self, stream: int, size: int) -> list[Transition]:
        taken = self.transitions[stream][:size]
        del self.transitions[stream][:size]
        return taken

    def reserve(self, streams: int) -> None:
        """Nothing is preallocated."""

    def append(self, streams: Array, seen: Arrays, reward: Array, flag: Array, ended: bool) -> None:
        for index, stream in enumerate(streams.tolist()):
            now, memory = row_at(seen, index), row_at(self.runner.memory, stream)
            last = self._open.pop(stream, None)
            if not ended and flag[index]:
                memory = {name: np.zeros_like(array) for name, array in memory.items()}
                if last is not None and self.transitions[stream]:  # the episode was cut off
                    cut = self.transitions[stream][-1]
                    cut.truncated = not cut.terminated
            elif last is not None:
                last.next_seen, last.next_memory, last.reward = now, memory, float(reward[index])
                last.terminated, last.truncated = (
                    ended and bool(flag[index]),
                    ended and not flag[index],
                )
                self.transitions[stream].append(last)
            if not ended:
                self._open[stream] = Transition(now, memory)

    def record(self, streams: Array, chosen: Arrays) -> None:
        for index, stream in enumerate(streams.tolist()):
            self._open[stream].chosen = row_at(chosen, index)
            self._open[stream].action = row_at(self.runner.last_actions, index)
