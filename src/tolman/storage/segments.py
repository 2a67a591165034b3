"""A store's rows on disk, in segments that checkpoints share. Each save writes only what is new."""

from __future__ import annotations

import uuid
from pathlib import Path

from tolman.data.store import Store
from tolman.storage import files
from tolman.storage.files import Stamp

SEGMENT_BYTES = 16 * 2**20  # so also the extra memory that saving and loading take, times two


class Segments:
    def __init__(self, folder: Path, store: Store) -> None:
        self.stamps: list[Stamp] = []  # where two overlap, the later one holds
        self._folder, self._store = folder, store
        self._settled = self._rewrites = 0

    def save(self) -> list[Stamp]:
        store = self._store
        self._folder.mkdir(parents=True, exist_ok=True)
        first = max(self._settled if self._rewrites == store.rewrites else 0, store.oldest)
        row = sum(column[:1].nbytes for column in (store.links, *store.columns.values()))
        stamps = [old for old in self.stamps if old["stop"] > store.oldest and old["start"] < first]
        size = max(SEGMENT_BYTES // row, 1)
        for start in range(first, store.count, size):
            stop = min(start + size, store.count)
            path = self._folder / f"{start:010d}-{uuid.uuid4().hex[:8]}.safetensors"
            stamp = files.write_arrays(path, store.rows(start, stop))
            stamps.append(stamp | {"start": start, "stop": stop})
        files.sync_folder(self._folder)
        self.stamps, self._settled, self._rewrites = stamps, store.settled(), store.rewrites
        return stamps

    def check(self, stamps: list[Stamp]) -> None:
        for stamp in stamps:
            files.read(self._folder, stamp)

    def load(self, stamps: list[Stamp]) -> None:
        """Fill the store, whose counters have been restored already."""
        for stamp in stamps:
            self._store.put_rows(stamp["start"], files.read_arrays(self._folder, stamp))
        self.stamps, self._settled = stamps, self._store.settled()
