"""The process-wide generators of `random` and `numpy.random`, which environments often use."""

# ruff: noqa: NPY002
from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def get_globals() -> dict[str, Any]:
    version, words, gauss = random.getstate()
    python = [version, np.array(words, np.int64), gauss]
    return {"python": python, "numpy": list(np.random.get_state())}


def set_globals(state: dict[str, Any]) -> None:
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(tuple(state["numpy"]))


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed both generators inside the block, and put them back after it."""
    before = get_globals()
    seed_globals(seed)
    try:
        yield
    finally:
        set_globals(before)
