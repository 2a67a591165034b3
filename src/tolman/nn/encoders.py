"""Encoders: from the inputs of one step to one feature vector."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from tolman.config.references import resolve
from tolman.config.sections import NetConfig
from tolman.core.errors import UsageError
from tolman.nn.actions import ElementBlock, join
from tolman.nn.attention import ElementEncoder, SequenceAttention, SetAttention
from tolman.nn.convolutions import image_stack, scan_stack
from tolman.nn.goals import GoalConditioned
from tolman.nn.graphs import GraphNetwork
from tolman.nn.layers import Dense
from tolman.nn.maps import CHANNELS, FullyConvolutional, Maps
from tolman.nn.text import TextEncoder
from tolman.specs.inputs import IMAGES, LAYERS, SEQUENCES, SETS, graph_part
from tolman.specs.structured import Grid

Shapes = Mapping[str, tuple[int, ...]]


class Encoder(nn.Module):
    """The default encoder, which encodes each input by its layout and concatenates the results.

    Vectors pass through unchanged, since each head is an MLP. Map layers of the same size share an
    encoder, and the features of their cells come early. Before them stand the features of each
    element of the `picked` inputs. If some inputs are `goals`, a layer that they condition adds the
    last features.
    """

    def __init__(
        self,
        shapes: Shapes,
        layouts: Mapping[str, str],
        net: NetConfig,
        goals: tuple[str, ...] = (),
        picked: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.names = [name for name in shapes if layouts[name] not in (*LAYERS, "edges")]
        self._linked = {
            x: [graph_part(x, "edges")] if layouts[x] == "nodes" else [] for x in self.names
        }
        self.parts = nn.ModuleList(_part(x, shapes, layouts[x], net) for x in self.names)
        self.blocks: dict[str, ElementBlock] = {}
        self.element_features = 0
        for name, part in zip(self.names, self.parts, strict=True):
            if name in picked and isinstance(part, ElementEncoder):
                self.blocks[name] = ElementBlock(self.element_features, shapes[name][0], part.width)
                self.element_features += shapes[name][0] * part.width
        blank = {name: torch.zeros(1, *shape) for name, shape in shapes.items()}
        widths = [part.shape[1] for part in self._plain(blank)[1]]
        context = sum(widths)
        if net.cnn == "planes" and len(shapes) == 1 and set(layouts.values()) <= set(IMAGES):
            stack: Any = self.parts[0]  # its features are these planes: height, width, channel
            self.planes = tuple(stack[:-1](*blank.values()).movedim(1, -1).shape[1:])
        groups: dict[Grid, dict[str, tuple[int, bool]]] = {}
        for name in shapes:
            if layouts[name] not in LAYERS:
                continue
            channels, height, width = shapes[name]
            groups.setdefault((height, width), {})[name] = channels, layouts[name] != "layers"
        self.stacks = nn.ModuleList(
            FullyConvolutional(layers, context, net.init) for layers in groups.values()
        )
        sizes = [height * width * CHANNELS for height, width in groups]
        starts = list(itertools.accumulate(sizes, initial=self.element_features))
        self.maps: Maps = dict(zip(groups, starts, strict=False))
        stops = itertools.accumulate(widths, initial=starts[-1])
        self.stops = dict(zip(self.names, list(stops)[1:], strict=True))  # where each input ends
        self._is_goal = [name in goals for name in self.names]
        goal_width = sum(itertools.compress(widths, self._is_goal))
        self.conditioned: GoalConditioned | None = None
        if net.goals == "hyper" and 0 < goal_width < context:
            self.conditioned = GoalConditioned(context - goal_width, goal_width, net)

    def _plain(self, inputs: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return the features of the picked inputs' elements, and those of each input but a map."""
        blocks = []
        encoded = []
        for name, part in zip(self.names, self.parts, strict=True):
            given = [inputs[x] for x in (name, *self._linked[name])]
            if name in self.blocks and isinstance(part, ElementEncoder):
                elements = part.elements(*given)
                blocks.append(elements.flatten(1))
                encoded.append(part.pooled(elements, inputs[name]))
            else:
                encoded.append(part(*given))
        return blocks, encoded

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """Encode `[N, ...]` inputs by name as `[N, features]`."""
        blocks, encoded = self._plain(inputs)
        conditioned = []
        if self.conditioned is not None:
            goals = list(itertools.compress(encoded, self._is_goal))
            others = [x for x, is_goal in zip(encoded, self._is_goal, strict=True) if not is_goal]
            conditioned.append(self.conditioned(join(others), join(goals)))
        if self.maps:
            context = join(encoded) if encoded else None
            encoded = [*(stack(inputs, context) for stack in self.stacks), *encoded]
        return join([*blocks, *encoded, *conditioned])


def _part(name: str, shapes: Shapes, layout: str, net: NetConfig) -> nn.Module:
    """Build the encoder that suits one input's layout. A vector needs none."""
    shape = shapes[name]
    if layout == "nodes":
        return GraphNetwork(shape[1], shapes[graph_part(name, "edges")][1], net)
    if layout == "text":
        return TextEncoder(net.init)
    if layout in SEQUENCES:
        return SequenceAttention(shape[1], net.init)
    if layout in SETS:
        return SetAttention(shape[1], net.init)
    if layout not in (*IMAGES, "scan"):
        return nn.Identity()
    scan = layout == "scan"
    stack = scan_stack(shape, net.init) if scan else image_stack(name, shape, net)
    if net.features and (scan or net.cnn != "planes"):
        width = stack(torch.zeros(1, *shape)).shape[1]
        stack.append(Dense(width, net.features, net.init))
        if net.layer_norm:
            stack.append(nn.LayerNorm(net.features, elementwise_affine=False))
        stack.append(nn.ReLU())
    return stack


class UsersEncoder(nn.Module):
    """Wraps the module that `net.encoder` names, and checks its output.

    The module is built from a space that describes its input. For a single input that is a `Box`,
    and it is called with a tensor. For several it is a `Dict`, and it is called with a dict.
    """

    def __init__(self, shapes: Shapes, reference: str) -> None:
        super().__init__()
        boxes = {_key(name): spaces.Box(-np.inf, np.inf, shape) for name, shape in shapes.items()}
        self.single = list(shapes) == ["obs"]
        build = resolve(reference)
        try:
            self.module = build(boxes["obs"] if self.single else spaces.Dict(list(boxes.items())))
            output = self({name: torch.zeros(2, *shape) for name, shape in shapes.items()})
        except Exception as error:
            raise UsageError(f"net.encoder {reference} raised {error!r}.") from error
        if not isinstance(self.module, nn.Module) or not isinstance(output, Tensor):
            raise UsageError(f"net.encoder {reference} must be a module that returns a tensor.")
        if output.dim() != 2 or len(output) != 2:
            raise UsageError(
                f"net.encoder {reference} must return (batch, features), but returned "
                f"{tuple(output.shape)} for a batch of 2."
            )

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """Call the user's module on contiguous inputs, under the observation's own keys."""
        inputs = {_key(name): value.contiguous() for name, value in inputs.items()}
        return self.module(inputs["obs"] if self.single else inputs)


def _key(name: str) -> str:
    return name.removeprefix("obs.")
