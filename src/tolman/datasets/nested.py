"""Arrays that are nested in dicts and tuples, as the members of a space are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tolman.core.errors import UsageError
from tolman.core.spaces import MAX_DEPTH, Array


def each(function: Callable[..., Any], *trees: Any) -> Any:
    """`function` of the arrays that lie at the same place in each of `trees`."""
    if isinstance(trees[0], Mapping):
        return {key: each(function, *(tree[key] for tree in trees)) for key in trees[0]}
    if isinstance(trees[0], tuple):
        return tuple(each(function, *parts) for parts in zip(*trees, strict=True))
    return function(*trees)


def arrays_in(tree: Any) -> list[Array]:
    found: list[Array] = []
    each(found.append, tree)
    return found


def as_numbers(tree: Any, name: str, depth: int = 0) -> Any:
    """Lists, tensors and HDF5 nodes as arrays with at least one axis."""
    if depth > MAX_DEPTH:
        raise UsageError(f"{name} is nested more than {MAX_DEPTH} deep.")
    if isinstance(tree, Mapping) and tree:
        return {key: as_numbers(part, f"{name}/{key}", depth + 1) for key, part in tree.items()}
    if isinstance(tree, tuple) and tree and all(np.ndim(part) for part in tree):
        return tuple(as_numbers(part, f"{name}/{i}", depth + 1) for i, part in enumerate(tree))
    try:
        array = np.asarray(tree)
    except ValueError:
        raise UsageError(f"{name} has rows of unequal lengths.") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise UsageError(
            f"{name} must be an array of numbers, not {array.dtype} of shape {array.shape}."
        )
    return array
