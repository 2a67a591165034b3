"""How each part of an observation is read: as a vector, categories, an image and so on."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from tolman.core.errors import UsageError, suggest
from tolman.specs.elements import Flagged
from tolman.specs.privileged import select_privileged
from tolman.specs.selection import leaves_named, select
from tolman.specs.spaces import Array, Arrays, Leaf, Tree
from tolman.specs.spec import MASK_KEY
from tolman.specs.structured import Grid

IMAGES = ("hw", "hwc", "chw", "shwc", "schw")  # s: frames that the environment has stacked itself
LAYERS = ("layers", "category layers")  # of a map, which keep their resolution
SETS = ("set", "raw_set")  # the second is not normalised
SEQUENCES = ("sequence", "ordered")  # in the second, each element also gets its position
ELEMENTS = (*SEQUENCES, "nodes", "edges")  # whose rows are those of a `Flagged` space
POSITIONS = 8  # features that encode a position
HASHES = 2  # of a word
MIN_IMAGE_SIDE = 8
NATURE_FROM_SIDE = 64
MAX_CATEGORIES = 1 << 20
MAX_FEATURES = 1 << 16  # of one element
_UNITY_IMAGE = re.compile(r"obs\.visual_\d+")
_UNITY_SENSOR = re.compile(r"obs\.(vector|visual|entities)_\d+")


class InputSettings(Protocol):
    """The settings of the `env` section that decide how an observation is read."""

    @property
    def observe(self) -> tuple[str, ...]:
        """The components to use; empty for all."""

    @property
    def privileged(self) -> tuple[str, ...]:
        """The components that only a critic sees."""

    @property
    def layout(self) -> Mapping[str, str]:
        """The layout of each part for which the user has stated one."""

    @property
    def masks(self) -> bool:
        """Whether a legal-action mask is used."""


@dataclass(frozen=True, eq=False)
class Input:
    """One observation leaf as the networks read it."""

    leaf: Leaf
    layout: str  # one of `env.layout` or `ELEMENTS`, "categories", "category layers" or "text"
    chosen: Array  # indices into the flattened leaf

    @property
    def categories(self) -> Array:
        """The number of categories of each chosen component."""
        sizes = self.leaf.high.ravel() - self.leaf.low.ravel() + 1
        return sizes[self.chosen]

    @property
    def layer_categories(self) -> tuple[Array, Array]:
        """The lowest value in each layer of a map, and its number of categories."""
        cells = math.prod(self.leaf.shape[-2:])
        low, high = (bound.reshape(-1, cells) for bound in (self.leaf.low, self.leaf.high))
        return low.min(1), high.max(1) - low.min(1) + 1

    def shape(self, stack: int) -> tuple[int, ...]:
        """The shape that an encoder gets with `stack` stacked frames; images are channels first.

        Of a part whose size varies, it gets the newest frame alone.
        """
        if self.layout in IMAGES:
            size = dict(zip(self.layout, self.leaf.shape, strict=True))
            return stack * size.get("s", 1) * size.get("c", 1), size["h"], size["w"]
        if self.layout in LAYERS:
            scalar = self.layout == "layers"
            channels = math.prod(self.leaf.shape[:-2]) if scalar else self.layer_categories[1].sum()
            return stack * int(channels), *self.leaf.shape[-2:]
        if isinstance(space := self.leaf.space, Flagged):
            leaves = space.features.tree.leaves if space.features else []
            width = sum((x.high - x.low + 1).sum() if x.categorical else x.size for x in leaves)
            return space.capacity, space.header + int(width) + POSITIONS * (
                self.layout == "ordered"
            )
        if self.layout == "text":
            return self.leaf.shape[0], 1 + HASHES + POSITIONS
        if self.layout in SETS:
            return self.leaf.shape[0], (1 if self.leaf.padded else stack) * self.leaf.shape[1]
        if self.layout == "scan":
            return stack * math.prod(self.leaf.shape[1:]), self.leaf.shape[0]
        width = int(self.categories.sum()) if self.layout == "categories" else len(self.chosen)
        return (stack * width,)


def cnn_kind(kind: str, shape: tuple[int, ...]) -> str:
    """The encoder that `net.cnn` gives an image of shape (channels, height, width)."""
    if kind != "auto":
        return kind
    return "nature" if min(shape[1:]) >= NATURE_FROM_SIDE else "small"


def layouts(tree: Tree, stated: dict[str, str], grids: Collection[Grid] = ()) -> dict[str, str]:
    """The layout of every leaf: as `env.layout` states it, or else guessed from the space.

    `grids` are the sizes of the maps that actions point into.
    """
    found = {leaf.name: _guess(leaf, grids) for leaf in tree.leaves}
    if all(_UNITY_SENSOR.fullmatch(name) for name in found):  # a buffer sensor has no order
        buffers = [x.name for x in tree.leaves if "entities" in x.name and len(x.shape) == 2]
        found |= dict.fromkeys(buffers, "set")
    for name, layout in stated.items():
        known = {"scan": (1, 2), "layers": (2, 3), "vector": range(64)}
        ranks = (2,) if layout in SETS else known.get(layout, (len(layout),))
        for leaf in leaves_named(tree, name):
            if leaf.padded is not None:
                own = leaf.padded.layout
                if layout not in {"sequence": SEQUENCES, "set": SETS}.get(own, ()):
                    raise UsageError(f"env.layout: {leaf.name} is read as {own}, not as {layout}.")
            elif layout in SEQUENCES or len(leaf.shape) not in ranks:
                raise UsageError(
                    f"env.layout: {leaf.name} has shape {leaf.shape}, which cannot be {layout}."
                )
            found[leaf.name] = layout
    return found


def check_names(trees: Collection[Tree], layout: Iterable[str], capacity: Iterable[str]) -> None:
    """Refuse a name in `env.layout` or `env.capacity` that fits no role's observation."""
    leaves = [leaf for tree in trees for leaf in tree.leaves]
    for name in layout:
        if not any(leaves_named(tree, name) for tree in trees):
            known = [leaf.name for leaf in leaves]
            raise UsageError(f"env.layout: there is no part {name}. {suggest(name, known)}")
    for name in capacity:
        if not any(leaf.padded for tree in trees for leaf in leaves_named(tree, name)):
            known = [leaf.name for leaf in leaves if leaf.padded]
            raise UsageError(
                f"env.capacity: there is no part {name} whose size varies. {suggest(name, known)}"
            )


def plan_inputs(tree: Tree, config: InputSettings, grids: Collection[Grid] = ()) -> list[Input]:
    """Decide which leaves of an observation the policy reads, and in which layout.

    A leaf that is only the action mask is left out, unless `env.observe` names it.
    """
    observed = select(tree, config.observe, "env.observe")
    hidden = select_privileged(tree, config.privileged, config.observe)
    return _plan(tree, {name: x & ~hidden[name] for name, x in observed.items()}, config, grids)


def plan_privileged(tree: Tree, config: InputSettings) -> list[Input]:
    """Decide which leaves of an observation only a critic reads, and in which layout."""
    return _plan(tree, select_privileged(tree, config.privileged, config.observe), config, ())


def _plan(
    tree: Tree, chosen: Arrays, config: InputSettings, grids: Collection[Grid]
) -> list[Input]:
    layout = layouts(tree, dict(config.layout), grids)
    inputs = []
    for leaf in tree.leaves:
        flags = chosen[leaf.name]
        is_mask = leaf.path == (MASK_KEY,) and len(tree.leaves) > 1 and config.masks
        if not flags.any() or (is_mask and not config.observe):
            continue
        kind = layout[leaf.name]
        if leaf.padded is not None:
            _check_varying(
                leaf, [x for x in tree.leaves if x.source_path == leaf.source_path], chosen
            )
        if kind == "layers" and leaf.categorical:
            kind = "category layers" if flags.all() else "categories"
        whole = flags.all() or kind == "categories"
        part = Input(leaf, kind if whole else "vector", np.flatnonzero(flags))
        if kind in ("categories", "category layers") and part.categories.sum() > MAX_CATEGORIES:
            raise UsageError(
                f"{leaf.name} has more than the limit of {MAX_CATEGORIES:,} categories. "
                f"To read it as plain numbers, set env.layout {leaf.name}=vector."
            )
        inputs.append(part)
    return inputs


def _check_varying(leaf: Leaf, whole: list[Leaf], chosen: Arrays) -> None:
    """Refuse a varying part, whose leaves are `whole`, if it is half chosen or too wide."""
    if not all(chosen[x.name].all() for x in whole):
        raise UsageError(f"{leaf.name} varies in size, so its part can only be selected whole.")
    if Input(leaf, _guess(leaf, ()), np.arange(0)).shape(1)[1] > MAX_FEATURES:
        raise UsageError(
            f"Each element of {leaf.name} has more than the limit of {MAX_FEATURES:,} numbers and "
            "categories."
        )


def _guess(leaf: Leaf, grids: Collection[Grid]) -> str:
    """Guess a leaf's layout from its space, shape and dtype."""
    shape = leaf.shape
    if leaf.padded is not None:
        return leaf.padded.layout
    if len(shape) <= 3 and shape[-2:] in grids:
        return "layers"
    if leaf.categorical:
        return "categories"
    if len(shape) == 2 and leaf.dtype == np.uint8 and min(shape) >= 2 * MIN_IMAGE_SIDE:
        return "hw"
    if len(shape) in (3, 4):
        first = shape[-3] < shape[-1] and not _UNITY_IMAGE.fullmatch(leaf.name)
        layout = "chw" if first else "hwc"
        size = dict(zip(layout, shape[-3:], strict=True))
        if min(size["h"], size["w"]) >= MIN_IMAGE_SIDE:
            return f"s{layout}" if len(shape) == 4 else layout
    return "vector"


def demands(parts: Iterable[Input]) -> set[str]:
    """The names of an observation's parts, plus "images" if any part is not a flat vector.

    "elements" is there if one is a sequence or a graph, and "pointers" if an action picks from one.
    `registry.fitting` matches algorithms against them.
    """
    found = set()
    for part in parts:
        applies = {
            part.leaf.name: True,
            "images": part.layout not in ("vector", "categories"),
            "elements": part.layout in ELEMENTS,
            "pointers": part.leaf.padded is not None and part.leaf.padded.picked,
        }
        found |= {name for name, flag in applies.items() if flag}
    return found


def graph_part(name: str, part: Literal["nodes", "edges"]) -> str:
    """The name of a graph's nodes or edges, given that of the other."""
    return name.removesuffix("edges" if part == "nodes" else "nodes") + part
