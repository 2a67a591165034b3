"""Minari data sets, read by Minari's own classes."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gymnasium import spaces

from tolman.config.references import import_extra
from tolman.core.errors import UsageError
from tolman.datasets.dataset import Recorded
from tolman.datasets.episodes import from_episodes
from tolman.datasets.names import ACTION, LASTED, MASK, OBSERVATION, PROBABILITY, REWARD, TERMINATED
from tolman.datasets.nested import as_numbers
from tolman.datasets.padding import padded
from tolman.specs.action_frames import FRAMES_KEY
from tolman.specs.readable import readable_space
from tolman.specs.space_json import space_from_json
from tolman.specs.spaces import Space
from tolman.specs.spec import MASK_KEY, Spec
from tolman.specs.varying import padded_spaces

METADATA = "metadata.json"
MAIN_FILE = "main_data.hdf5"
SPACES = "tolman_spaces"  # in the metadata: the two spaces, if Minari has no form for one of them


def require_minari() -> Any:
    """Import and return `minari`, or say which extra installs it and `h5py`."""
    import_extra("h5py", "offline", "A Minari data set")
    return import_extra("minari", "offline", "A Minari data set")


def minari_home() -> Path:
    """The folder in which Minari keeps data sets by their id."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def data_folder(path: Path) -> Path | None:
    """The folder with the files of the Minari data set at `path`; None if it is not one."""
    return next((x for x in (path / "data", path) if (x / METADATA).is_file()), None)


def _storage(folder: Path, metadata: dict[str, Any]) -> Any:
    """Open Minari's reader. Before 0.5.2 Minari stored images raw, and did not say so."""
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.read(folder)
    if "jpeg_encoding" in metadata or not storage.total_episodes:
        return storage
    try:
        next(iter(storage.get_episodes([0])))
    except (OSError, ValueError, TypeError):
        return type(storage)(folder, storage.observation_space, storage.action_space, False)
    return storage


def read_minari(
    folder: Path, name: str, observe: tuple[str, ...] = (), reads_probabilities: bool = False
) -> Recorded:
    """Read the Minari data set in `folder`, without the varying parts that `observe` omits."""
    minari = require_minari()

    def by_role(episode: Any, observations: Any) -> dict[str, Any]:
        mask = (episode.infos or {}).get(MASK_KEY)
        found = {
            OBSERVATION: tree.join({x.name: x.pick(observations) for x in tree.leaves}),
            ACTION: episode.actions,
            REWARD: episode.rewards,
        }
        found |= {TERMINATED: episode.terminations} | ({} if mask is None else {MASK: mask})
        if (frames := (episode.infos or {}).get(FRAMES_KEY)) is not None:
            found[LASTED] = frames[-len(episode.rewards) :]  # that of the reset may come first
        if reads_probabilities and PROBABILITY in (episode.infos or {}):
            found[PROBABILITY] = episode.infos[PROBABILITY][-len(episode.rewards) :]
        return {role: as_numbers(x, f"{name}: {role}") for role, x in found.items()}

    try:
        metadata = json.loads((folder / METADATA).read_bytes())
        keys = ("observation_space", "action_space")
        if not all(key in metadata for key in keys):
            raise ValueError("it states no spaces, and finding them would run its environment")
        stored = minari.MinariDataset(_storage(folder, metadata))
        obs, acted = (_as_written(getattr(stored, key), json.loads(metadata[key])) for key in keys)
        if SPACES in metadata:
            obs, acted = map(space_from_json, json.loads(metadata[SPACES]))
        spec = Spec(*padded_spaces(readable_space(obs, observe), acted, {}))
        tree = spec.observations
        episodes = stored.iterate_episodes()
        pairs: Iterable[tuple[Any, Any]] = ((x, x.observations) for x in episodes)
        if spec.capacities and (listed := list(episodes)):  # the largest part sets the padding
            batches = padded(spec.observation_space, [x.observations for x in listed], name)
            pairs = zip(listed, batches, strict=True)
            sizes = {x.name: x.pick(batches[0]).shape[1] for x in tree.leaves if x.padded}
            spec = spec.resized({x: max(size, spec.capacities[x]) for x, size in sizes.items()})
        recorded = from_episodes(name, itertools.starmap(by_role, pairs))
    except UsageError:
        raise
    except Exception as error:  # Minari asserts, and HDF5 raises many kinds
        raise UsageError(f"Cannot read the Minari data set {name}: {error!r}.") from None
    return dataclasses.replace(
        recorded, observation_space=spec.observation_space, action_space=spec.action_space
    )


def _as_written(space: Space, written: Any) -> Space:
    """Put the keys of a space's `Dict`s back in the order in which they were written.

    Minari sorts them as it reads them, but a mask follows their first order.
    """
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(k, _as_written(space[k], x)) for k, x in written["subspaces"].items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_as_written, space, written["subspaces"]))
    return space
