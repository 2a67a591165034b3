"""Numba, with its machine code cached on disk wherever that is possible."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    try:
        return cast("F", numba.njit(cache=True)(function))
    except RuntimeError:  # no folder to cache in can be written
        return cast("F", numba.njit(function))
