"""Uniform replay: every stored transition whose history is still there is equally likely."""

from __future__ import annotations

import numpy as np

from tolman.core.spaces import Array
from tolman.data.links import has_history, has_transition
from tolman.data.store import Store
from tolman.runtime.jit import jit

TRIES = 100  # per anchor; then the cell is left as padding


@jit
def next_uniform(state: Array) -> float:
    """SplitMix64. Passing a NumPy generator into Numba would cost more than the whole draw."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@jit
def _draw(links: Array, count: int, history: int, state: Array, anchors: Array) -> None:
    oldest = max(count - len(links), 0)
    for b in range(len(anchors)):
        anchors[b] = -1
        for _ in range(TRIES):
            row = oldest + int(next_uniform(state) * (count - oldest))
            if has_transition(links, row) and has_history(links, oldest, row, history):
                anchors[b] = row
                break


class Uniform:
    def __init__(self, store: Store, history: int, seed: int) -> None:
        self.random = np.array([seed], np.uint64)
        self._store, self._history = store, history

    def draw(self, anchors: Array) -> None:
        _draw(self._store.links, self._store.count, self._history, self.random, anchors)
