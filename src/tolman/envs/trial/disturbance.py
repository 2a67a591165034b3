"""Detect two instances of an environment that share one simulator, by playing both."""

from __future__ import annotations

import gc
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium import Space

from tolman.core.errors import EnvError
from tolman.core.global_random import seed_globals
from tolman.envs.base import Env, Step
from tolman.envs.random_play import random_play
from tolman.specs.spaces import Array

STEPS = 4  # of each play
# For each round, the plays alone that come before one beside the other instance. The same value
# must be disturbed in every round, so that noise is not mistaken for a disturbance. The rounds are
# uneven, so that episodes which take turns, as with alternating sides, are not mistaken for one.
PLAYS_ALONE = (1, 2, 1, 1, 2, 1)
_RANDOM = (Space, np.random.Generator, np.random.RandomState, random.Random)


def disturbs(env: Env, other: Env) -> bool:
    """Whether playing `other` changes a value of `env` that is always the same without it.

    Drawing from one random generator does no harm, and does not count.
    """
    try:
        with np.errstate(all="ignore"):
            alone = _play(env)
            with suppress(EnvError):
                if (_play(env, other) == alone).all():
                    return False
            random_objects = [x for x in gc.get_objects() if issubclass(type(x), _RANDOM)]
            suspects = np.ones(alone.shape, bool)
            for plays in PLAYS_ALONE:
                for _ in range(plays):
                    suspects &= (_play(env) == alone).all(0)
                with suppress(EnvError):  # failing only beside the other is a disturbance too
                    suspects &= _play(env, other, random_objects) != alone
                if not suspects.any():
                    return False
    except EnvError:  # the run itself meets the same error, and saves
        return False
    return True


def _play(env: Env, other: Env | None = None, random_objects: list[Any] | None = None) -> Array:
    """Play the same few seeded steps, and return all their numbers as `[steps, values]`.

    With `other`, that instance is stepped in between, and the generators and spaces in
    `random_objects` are put back after each of its steps.
    """
    own = random_play(env, 0)
    others = None if other is None else random_play(other, 1)
    rows = []
    for step in range(STEPS + 1):
        seed_globals(step)
        rows.append(_numbers(env, next(own)))
        if others is not None and step < STEPS:
            with _unchanged(random_objects or []):
                next(others)
    return np.array(rows)


@contextmanager
def _unchanged(random_objects: list[Any]) -> Iterator[None]:
    """Put these generators, and those of these spaces, back as they were before the block."""
    spaces: list[tuple[Space[Any], Any]] = [
        (x, getattr(x, "_np_random", None)) for x in random_objects if isinstance(x, Space)
    ]
    generators = [*random_objects, *(generator for _, generator in spaces)]
    modern = [x.bit_generator for x in generators if isinstance(x, np.random.Generator)]
    numpys = [(bits, bits.state) for bits in modern]
    legacy = [(x, x.get_state()) for x in generators if isinstance(x, np.random.RandomState)]
    pythons = [(x, x.getstate()) for x in generators if type(x) is random.Random]
    try:
        yield
    finally:
        for space, generator in spaces:
            space._np_random = generator
        for bits, state in numpys:
            bits.state = state
        for old, old_state in legacy:
            old.set_state(old_state)
        for python, python_state in pythons:
            python.setstate(python_state)


def _numbers(env: Env, steps: Mapping[str, Step]) -> Array:
    """Flatten all the observations and rewards of one step into a vector of fixed length."""
    parts = []
    for role, spec in env.specs.items():
        shapes = {name: shape for name, (shape, _) in spec.obs_columns().items()} | {"reward": ()}
        for rows in (steps[role].deciding, steps[role].ended):
            for name, shape in shapes.items():
                values = np.full((env.width(role), *shape), np.inf, np.float32)
                if rows is not None:
                    values[rows.streams] = rows.reward if name == "reward" else rows.obs[name]
                parts.append(values.ravel())
    return np.nan_to_num(np.concatenate(parts))
