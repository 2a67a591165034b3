"""Lowerings of small convolutions, as products with a matrix that has one row for each patch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tolman.compiler.errors import NoLowering
from tolman.compiler.expressions import load
from tolman.compiler.lowerings.products import multiply
from tolman.compiler.lowerings.table import lowers
from tolman.compiler.statements import Program
from tolman.compiler.views import View, temporary

# Elements in the matrix of patches, past which PyTorch's kernels win by never writing it out.
MOST_PATCH_ELEMENTS = 2**20


def _channels_last(images: View) -> View:
    """Reorder `[N, C, *sides]` as `[N, *sides, C]`."""
    return images.permute([0, *range(2, images.rank), 1])


def _matrix(contiguous: View, columns: int) -> View:
    """View the elements of a contiguous tensor in rows of this length."""
    return contiguous.reshaped((contiguous.size // columns, columns), (columns, 1))


def _read_as_matrix(program: Program, view: View, columns: int) -> View:
    """Return a tensor's elements in rows of this length, by a copy if needed."""
    return _matrix(program.contiguous(view), columns)


def _multiply_into(program: Program, out: View, left: View, right: View, bias: View | None) -> None:
    """Write a product of matrices to a tensor that has its elements in the same order."""
    result = out if out.is_contiguous else temporary(out.shape, out.dtype)
    multiply(program, _matrix(result, right.shape[-1]), left, right, bias)
    if result is not out:
        program.assign(out, load(result))


@dataclass(frozen=True)
class _Patches:
    """The places that a convolution's filters cover, in images of shape `[N, *sides, C]`."""

    image_shape: tuple[int, ...]
    window: tuple[int, ...]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The shape of the images with their padding."""
        count, *sides, channels = self.image_shape
        padded = (side + 2 * pad for side, pad in zip(sides, self.padding, strict=True))
        return (count, *padded, channels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of all the patches: `[N, *places, *window, C]`."""
        count, *sides, channels = self.padded_shape
        axes = zip(sides, self.window, self.stride, self.dilation, strict=True)
        places = ((side - gap * (size - 1) - 1) // step + 1 for side, size, step, gap in axes)
        return (count, *places, *self.window, channels)

    @property
    def length(self) -> int:
        """The number of elements in one patch."""
        return math.prod(self.window) * self.image_shape[-1]

    def read(self, program: Program, images: View) -> View:
        """Return the matrix that has each patch of the images as a row."""
        if any(self.padding):
            padded = temporary(self.padded_shape, images.dtype)
            program.assign(padded, 0)
            program.assign(self._inside(padded), program.read(images))
            images = padded
        return _read_as_matrix(program, self._within(images), self.length)

    def add_up(self, program: Program, images: View, patches: View) -> None:
        """Write to each element of the images the sum of the patches' elements that lie on it."""
        padded = temporary(self.padded_shape, images.dtype)
        program.assign(padded, 0)
        for corner in itertools.product(*map(range, self.window)):
            target = self._within(padded)
            source = patches
            for axis, index in enumerate(corner, 1 + len(self.window)):
                target = target.narrow(axis, index, 1)
                source = source.narrow(axis, index, 1)
            program.assign(target, load(target) + load(source))
        program.assign(images, load(self._inside(padded)))

    def _inside(self, padded: View) -> View:
        """The part of padded images that is not padding."""
        for axis, pad in enumerate(self.padding, 1):
            padded = padded.narrow(axis, pad, self.image_shape[axis])
        return padded

    def _within(self, padded: View) -> View:
        """All the patches, as an overlapping view of padded images."""
        first, *sides, last = padded.strides
        places = (side * step for side, step in zip(sides, self.stride, strict=True))
        window = (side * gap for side, gap in zip(sides, self.dilation, strict=True))
        return padded.reshaped(self.shape, (first, *places, *window, last))


def _patches(
    images: View,
    weight: View,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> _Patches:
    """Describe the patches of a convolution, or leave it to PyTorch if it is large or unusual."""
    window = weight.shape[2:]
    is_spelled_out = len(stride) == len(padding) == len(dilation) == len(window)
    if transposed or groups != 1 or images.dtype != torch.float32 or not is_spelled_out:
        raise NoLowering
    patches = _Patches(_channels_last(images).shape, window, stride, padding, dilation)
    if not 0 < math.prod(patches.shape) <= MOST_PATCH_ELEMENTS:
        raise NoLowering
    return patches


@lowers("convolution")
def convolution(
    program: Program, out: View, images: View, weight: View, bias: View | None, *settings: Any
) -> None:
    """Lower a convolution, as the product of its patches and its filters."""
    patches = _patches(images, weight, *settings)
    rows = patches.read(program, _channels_last(images))
    filters = _read_as_matrix(program, _channels_last(weight), patches.length)
    _multiply_into(program, _channels_last(out), rows, filters.transpose(), bias)


@lowers("convolution_backward")
def convolution_backward(
    program: Program,
    out: Sequence[View | None],
    gradient: View,
    images: View,
    weight: View,
    bias_shape: Sequence[int] | None,
    *settings: Any,
) -> None:
    """Lower the gradients of a convolution's images, weight and bias, where each is asked for."""
    patches = _patches(images, weight, *settings[:-1])
    images_gradient, weight_gradient, bias_gradient = out
    gradient = _read_as_matrix(program, _channels_last(gradient), weight.shape[0])
    if images_gradient is not None:
        filters = _read_as_matrix(program, _channels_last(weight), patches.length)
        spread = temporary(patches.shape, images.dtype)
        _multiply_into(program, spread, gradient, filters, None)
        patches.add_up(program, _channels_last(images_gradient), spread)
    if weight_gradient is not None:
        rows = patches.read(program, _channels_last(images))
        _multiply_into(program, _channels_last(weight_gradient), gradient.transpose(), rows, None)
    if bias_gradient is not None:
        program.reduce("add", load(gradient), gradient.shape, [0], bias_gradient.unsqueeze(0))
