"""Hindsight replay. Andrychowicz et al. 2017, arXiv:1707.01495.

Each finished episode is stored again under goals that it did reach. A copy runs from the episode's
start to a random later step, whose achieved goal it pursues: the paper's "future" strategy. Being
ordinary rows, the copies work with n-step returns, priorities, frame stacks and memory.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from tolman.core.spaces import Array, Arrays
from tolman.data.links import FIRST, FLAGS, LAST, PREV, STREAM
from tolman.data.store import Store

ACHIEVED, DESIRED = "obs.achieved_goal", "obs.desired_goal"


class Judge(Protocol):
    def __call__(self, achieved: Array, goal: Array) -> tuple[Array, Array]:
        """The reward for arriving at each achieved goal, and whether that terminates."""


class Hindsight:
    def __init__(
        self, store: Store, stream: int, copies: int, judge: Judge, generator: np.random.Generator
    ) -> None:
        self.generator = generator
        self.scanned = 0  # rows below this id have been seen
        self._store, self._stream, self._copies, self._judge = store, stream, copies, judge
        store.reserve(stream + 1)

    def relabel(self) -> None:
        store = self._store
        start = max(self.scanned, store.oldest)
        links = store.rows(start, store.count, ["links"])["links"]
        ends = np.flatnonzero((links[:, FLAGS] & LAST != 0) & (links[:, STREAM] != self._stream))
        episodes = [self._episode(start + end) for end in ends.tolist()]
        room = store.capacity // 2  # the rows that wait for their actions must stay in the ring
        for episode in episodes:
            steps = len(episode[ACHIEVED]) - 1
            for reached in self.generator.integers(1, steps + 1, self._copies) if steps else ():
                copy, terminal = self._pursuing(episode, int(reached))
                if (room := room - len(copy[ACHIEVED])) >= 0:
                    store.add_episode(self._stream, copy, terminal)
        self.scanned = store.count

    def _episode(self, row: int) -> Arrays:
        """The episode that ends in this row, as far back as it is stored."""
        store, slots = self._store, []
        while row >= store.oldest:
            slots.append(row % store.capacity)
            row = -1 if store.links[slots[-1], FLAGS] & FIRST else int(store.links[slots[-1], PREV])
        return {name: column[slots[::-1]] for name, column in store.columns.items()}

    def _pursuing(self, episode: Arrays, reached: int) -> tuple[Arrays, bool]:
        goal = episode[ACHIEVED][reached]
        rewards, ends = self._judge(episode[ACHIEVED][1 : reached + 1], goal)
        steps = int(ends.argmax()) + 1 if ends.any() else reached
        copy = {name: column[: steps + 1].copy() for name, column in episode.items()}
        copy[DESIRED][:], copy["reward"][1:] = goal, rewards[:steps]
        return copy, bool(ends.any())
