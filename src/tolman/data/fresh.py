"""On-policy selection: all the rows not yet learned from, one column per stream."""

from __future__ import annotations

import numpy as np

from tolman.core.spaces import Array
from tolman.data.links import STREAM
from tolman.data.store import Store, grown


class Fresh:
    def __init__(self, store: Store) -> None:
        self.cursors = np.zeros(0, np.int64)  # each stream's newest row at the last `take`
        self._store = store

    def take(self) -> tuple[Array, int]:
        """The first fresh row of each stream that has moved, and the length of the longest column.

        A stream's newest row has no outcome yet. It is this rollout's bootstrap and the next one's
        first row.
        """
        store = self._store
        ids = np.arange(store.oldest, store.count)
        streams = store.links[ids % store.capacity, STREAM]
        fresh = ids >= grown(self.cursors, len(store.heads))[streams]
        _, starts, sizes = np.unique(streams[fresh], return_index=True, return_counts=True)
        self.cursors = store.heads.copy()
        return ids[fresh][starts[sizes > 1]], int(sizes.max(initial=1)) - 1
