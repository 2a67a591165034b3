"""Legal-action masks: the three places where they are found, and the forms that they take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tolman.core.actions import branch_sizes
from tolman.core.spaces import Array, Tree
from tolman.core.spec import MASK_KEY


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The outermost `action_masks` method under any wrappers."""
    while env is not None:
        if callable(method := getattr(env, "action_masks", None)):
            return method  # type: ignore[no-any-return,unused-ignore]
        env = getattr(env, "env", None)
    return None


def find_mask(observation: Any, info: Any, method: Callable[[], Any] | None = None) -> Any:
    """The mask as the environment gave it, or None."""
    if info and info.get(MASK_KEY) is not None:
        return info[MASK_KEY]
    if isinstance(observation, Mapping) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return None if method is None else method()


def flatten_mask(mask: Any, actions: Tree, size: int) -> Array:
    """One flag for each choice of each branch, from one array or from nested arrays."""
    if isinstance(mask, Mapping):
        discrete = [leaf for leaf in actions.leaves if len(branch_sizes(leaf))]
        mask = [leaf.pick(mask) for leaf in discrete]
    flat = _flat(mask)
    if len(flat) != size:
        raise ValueError(
            f"the action mask has {len(flat)} entries, but {actions.space} needs {size}: one for "
            "each choice of each discrete component"
        )
    return flat


def _flat(mask: Any) -> Array:
    if isinstance(mask, np.ndarray) and mask.dtype != object:
        return mask.ravel() != 0
    if isinstance(mask, list | tuple | np.ndarray):
        return np.concatenate([_flat(part) for part in mask] or [np.zeros(0, bool)])
    return np.zeros(0, bool) if mask is None else np.asarray(mask).ravel() != 0
