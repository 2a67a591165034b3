"""How each part of an observation is read: as a vector, categories, an image, a scan or a set."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from tolman.core.config import EnvConfig
from tolman.core.errors import UsageError, suggest
from tolman.core.selection import leaves_named, select
from tolman.core.spaces import Array, Leaf, Tree
from tolman.core.spec import MASK_KEY

IMAGES = ("hw", "hwc", "chw", "shwc", "schw")  # s: frames that the environment has stacked itself
MIN_IMAGE_SIDE = 8
NATURE_FROM_SIDE = 64
MAX_CATEGORIES = 1 << 20
_SET_NAMES = re.compile(
    r"(^|[._])(set|entit(y|ies)|objects|units|items|agents|others|enemies|allies|neighbou?rs)($|_)"
)


@dataclass(frozen=True, eq=False)
class Input:
    """One observation leaf as the networks read it."""

    leaf: Leaf
    layout: str  # a value of `env.layout`, or "categories"
    chosen: Array  # indices into the flattened leaf

    @property
    def categories(self) -> Array:
        sizes = self.leaf.high.ravel() - self.leaf.low.ravel() + 1
        return sizes[self.chosen]

    def shape(self, stack: int) -> tuple[int, ...]:
        """The shape that an encoder gets. Images are channels first."""
        if self.layout in IMAGES:
            size = dict(zip(self.layout, self.leaf.shape, strict=True))
            return stack * size.get("s", 1) * size.get("c", 1), size["h"], size["w"]
        if self.layout == "set":
            return self.leaf.shape[0], stack * self.leaf.shape[1]
        if self.layout == "scan":
            return stack * math.prod(self.leaf.shape[1:]), self.leaf.shape[0]
        width = int(self.categories.sum()) if self.layout == "categories" else len(self.chosen)
        return (stack * width,)


def cnn_kind(kind: str, shape: tuple[int, ...]) -> str:
    """The encoder that `net.cnn` gives an image of shape (channels, height, width)."""
    if kind != "auto":
        return kind
    return "nature" if min(shape[1:]) >= NATURE_FROM_SIDE else "small"


def layouts(tree: Tree, stated: dict[str, str]) -> dict[str, str]:
    """The layout of every leaf: as `env.layout` states it, or else guessed from the space."""
    found = {leaf.name: _guess(leaf) for leaf in tree.leaves}
    for name, layout in stated.items():
        leaves = leaves_named(tree, name)
        if not leaves:
            raise UsageError(f"env.layout: there is no part {name}. {suggest(name, found)}")
        ranks = {"set": (2,), "scan": (1, 2), "vector": range(64)}.get(layout, (len(layout),))
        for leaf in leaves:
            if len(leaf.shape) not in ranks:
                raise UsageError(
                    f"env.layout: {leaf.name} has shape {leaf.shape}, which cannot be {layout}."
                )
            found[leaf.name] = layout
    return found


def plan_inputs(tree: Tree, config: EnvConfig) -> list[Input]:
    chosen = select(tree, config.observe, "env.observe")
    layout = layouts(tree, dict(config.layout))
    inputs = []
    for leaf in tree.leaves:
        flags = chosen[leaf.name]
        is_mask = leaf.path == (MASK_KEY,) and len(tree.leaves) > 1 and config.masks
        if not flags.any() or (is_mask and not config.observe):
            continue
        whole = flags.all() or layout[leaf.name] == "categories"
        part = Input(leaf, layout[leaf.name] if whole else "vector", np.flatnonzero(flags))
        if part.layout == "categories" and part.categories.sum() > MAX_CATEGORIES:
            raise UsageError(
                f"{leaf.name} has more than the limit of {MAX_CATEGORIES:,} categories. "
                f"To read it as plain numbers, set env.layout {leaf.name}=vector."
            )
        inputs.append(part)
    return inputs


def _guess(leaf: Leaf) -> str:
    shape = leaf.shape
    if leaf.categorical:
        return "categories"
    if len(shape) == 2 and isinstance(leaf.space, spaces.Box):
        if _SET_NAMES.search(leaf.name.lower()):
            return "set"
        if leaf.dtype == np.uint8 and min(shape) >= 2 * MIN_IMAGE_SIDE:
            return "hw"
    if len(shape) in (3, 4):
        layout = "chw" if shape[-3] < shape[-1] else "hwc"
        size = dict(zip(layout, shape[-3:], strict=True))
        if min(size["h"], size["w"]) >= MIN_IMAGE_SIDE:
            return "s" * (len(shape) - 3) + layout
    return "vector"
