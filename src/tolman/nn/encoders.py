"""Encoders: from the inputs of one step to one feature vector."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from tolman.core.config import NetConfig
from tolman.core.errors import UsageError
from tolman.core.inputs import IMAGES
from tolman.core.references import resolve
from tolman.nn.attention import SetAttention
from tolman.nn.convolutions import image_stack, scan_stack
from tolman.nn.layers import Dense

Shapes = Mapping[str, tuple[int, ...]]


class Encoder(nn.Module):
    """An encoder per input, joined. Vectors pass straight through: the heads are their MLP."""

    def __init__(self, shapes: Shapes, layouts: Mapping[str, str], net: NetConfig) -> None:
        super().__init__()
        self.names = list(shapes)
        self.parts = nn.ModuleList(_part(name, shapes[name], layouts[name], net) for name in shapes)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        encoded = [part(inputs[name]) for name, part in zip(self.names, self.parts, strict=True)]
        return encoded[0] if len(encoded) == 1 else torch.cat(encoded, -1)


def _part(name: str, shape: tuple[int, ...], layout: str, net: NetConfig) -> nn.Module:
    if layout == "set":
        return SetAttention(shape[1], net.init)
    if layout not in (*IMAGES, "scan"):
        return nn.Identity()
    scan = layout == "scan"
    stack = scan_stack(shape, net.init) if scan else image_stack(name, shape, net.cnn, net.init)
    if net.features:
        width = stack(torch.zeros(1, *shape)).shape[1]
        stack.append(Dense(width, net.features, net.init))
        if net.layer_norm:
            stack.append(nn.LayerNorm(net.features, elementwise_affine=False))
        stack.append(nn.ReLU())
    return stack


class UsersEncoder(nn.Module):
    """The user's module, built from a space that describes what it will get.

    That is a `Box` and a tensor for a single input, and a `Dict` and a dict for several.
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
        inputs = {_key(name): value.contiguous() for name, value in inputs.items()}
        return self.module(inputs["obs"] if self.single else inputs)


def _key(name: str) -> str:
    return name.removeprefix("obs.")
