"""A caller's raw observations and masks as a checked batch of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tolman.core.actions import ActionLayout
from tolman.core.errors import UsageError
from tolman.core.spaces import Arrays, Tree
from tolman.core.spec import MASK_KEY, Spec
from tolman.envs.masks import flatten_mask, row_of


def as_batch(tree: Tree, value: Any) -> tuple[Arrays, bool]:
    """The leaves with a batch axis, and whether `value` had one already."""
    if (
        isinstance(value, list)
        and value
        and tree.leaves[0].path
        and isinstance(value[0], dict | tuple)
    ):
        rows = [as_batch(tree, item)[0] for item in value]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}, True
    arrays, leads = {}, set()
    for leaf in tree.leaves:
        try:
            given = leaf.pick(value)
            array = np.asarray(given, leaf.dtype)
        except (KeyError, IndexError, TypeError, ValueError, OverflowError, RuntimeError) as error:
            hint = " `reset` returns (observation, info)." * isinstance(value, tuple)
            raise UsageError(f"{leaf.name} does not fit {leaf.space}: {error!r}.{hint}") from None
        lead = array.shape[: max(array.ndim - len(leaf.shape), 0)]
        if len(lead) > 1 or array.shape[len(lead) :] != leaf.shape or lead == (0,):
            raise UsageError(
                f"{leaf.name} has shape {array.shape}; expected {leaf.shape}, or a batch of those. "
                "If the run wraps its environment, `make_env()` gives the wrapped one."
            )
        if array.dtype.kind == "f" and not (np.abs(array) <= np.finfo(np.float32).max).all():
            raise UsageError(f"{leaf.name} holds a NaN or an infinite value.")
        if leaf.dtype.kind != "f" and (array != np.asarray(given)).any():
            raise UsageError(f"{leaf.name} must hold whole numbers of {leaf.space}.")
        if leaf.categorical and ((array < leaf.low) | (array > leaf.high)).any():
            raise UsageError(f"{leaf.name} holds a value outside {leaf.space}.")
        arrays[leaf.name] = array if lead else array[None]
        leads.add(lead)
    if len(leads) > 1:
        raise UsageError(f"The parts have different batch sizes: {sorted(leads)}.")
    return arrays, leads != {()}


def as_rows(
    spec: Spec, layout: ActionLayout, observation: Any, mask: Any, final: bool = False
) -> tuple[Arrays, bool]:
    """With no mask, one in the observation is used; failing that, every action is legal.

    A `final` observation needs no legal action.
    """
    seen, batched = as_batch(spec.observations, observation)
    size = len(next(iter(seen.values())))
    if mask is None and spec.masked:
        mask = seen.get(
            f"obs.{MASK_KEY}",
            observation.get(MASK_KEY) if isinstance(observation, Mapping) else None,
        )
    if not spec.mask_size:
        if mask is not None:
            raise UsageError("A mask was given, but the actions are continuous.")
        return seen, batched
    if mask is None:
        return seen | {"mask": np.ones((size, spec.mask_size), bool)}, batched
    try:
        if batched and isinstance(mask, Mapping):
            mask = [row_of(mask, index) for index in range(size)]
        masks = [
            flatten_mask(row, spec.actions, spec.mask_size) for row in (mask if batched else [mask])
        ]
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError(f"Cannot use the mask: {error}.") from None
    if len(masks) != size:
        raise UsageError(f"There are {len(masks)} masks for {size} observations.")
    if not final and layout.starved(np.array(masks)).any():
        raise UsageError("The mask leaves no legal action.")
    return seen | {"mask": np.array(masks)}, batched
