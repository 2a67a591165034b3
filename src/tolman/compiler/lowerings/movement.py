"""Lowerings of the operations that create, copy, join and pick elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from tolman.compiler.errors import NoLowering
from tolman.compiler.expressions import gather, index_along, position, where
from tolman.compiler.lowerings.table import lowers
from tolman.compiler.statements import Program, Scatter
from tolman.compiler.views import View, contiguous_strides, temporary


def _fill_with(value: float, program: Program, out: View, /, *shape: Any, **options: Any) -> None:
    program.assign(out, value)


lowers("zero", "zeros", "zeros_like", "new_zeros")(functools.partial(_fill_with, 0))
lowers("ones", "ones_like", "new_ones")(functools.partial(_fill_with, 1))
# Zeros, so that no result can depend on what a buffer held before.
lowers("empty.memory_format", "empty_like", "new_empty")(functools.partial(_fill_with, 0))


@lowers("scalar_tensor", "full", "full_like", "new_full", "fill.Scalar", "fill.Tensor")
def fill(program: Program, out: View, /, *args: Any, **options: Any) -> None:
    """Lower the operations that fill a tensor with one value, which is their last argument."""
    program.assign(out, program.read(args[-1], out.dtype))


@lowers("arange", "arange.start", "arange.start_step")
def arange(program: Program, out: View, /, *bounds: float, **options: Any) -> None:
    """Lower `arange` with integer bounds, by computing each element from its index."""
    if not all(isinstance(bound, int) for bound in bounds):
        raise NoLowering
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    program.assign(out, index_along(0, out.shape) * step + start)


@lowers("eye", "eye.m")
def eye(program: Program, out: View, /, *sizes: int, **options: Any) -> None:
    """Lower `eye`, by comparing each element's row index with its column index."""
    program.assign(out, index_along(0, out.shape).eq(index_along(1, out.shape)))


@lowers("clone", "_to_copy")
def clone(program: Program, out: View, x: View, **options: Any) -> None:
    """Lower a copy into a new tensor, which may have another dtype."""
    program.assign(out, program.read(x))


@lowers("copy")
def copy(program: Program, out: View, old: View, x: View | float, wait: bool = False) -> None:
    """Lower `copy_`, which broadcasts and converts its source."""
    program.assign(out, program.read(x, out.dtype))


@lowers("cat")
def cat(program: Program, out: View, parts: Sequence[View], axis: int = 0) -> None:
    """Lower `cat`, as one assignment from each part to its slice of the result."""
    start = 0
    for part in parts:
        if part.size:
            program.assign(out.narrow(axis, start, part.shape[axis]), program.read(part))
            start += part.shape[axis]


@lowers("stack")
def stack(program: Program, out: View, parts: Sequence[View], axis: int = 0) -> None:
    """Lower `stack`, as `cat` along a new axis."""
    cat(program, out, [part.unsqueeze(axis) for part in parts], axis)


@lowers("slice_backward")
def slice_backward(
    program: Program,
    out: View,
    gradient: View,
    shape: Sequence[int],
    axis: int,
    start: int,
    end: int,
    step: int,
) -> None:
    """Lower the gradient of a slice: the incoming gradient inside the slice, and 0 outside."""
    taken = range(out.shape[axis])[start:end:step]
    if len(taken) < out.shape[axis]:
        program.assign(out, 0)
    program.assign(out.narrow(axis, taken.start, len(taken), step), program.read(gradient))


@lowers("select_backward")
def select_backward(
    program: Program, out: View, gradient: View, shape: Sequence[int], axis: int, index: int
) -> None:
    """Lower the gradient of indexing one axis, as that of a slice of length 1."""
    start = index % out.shape[axis]
    slice_backward(program, out, gradient.unsqueeze(axis), shape, axis, start, start + 1, 1)


@lowers("constant_pad_nd")
def pad(program: Program, out: View, x: View, widths: Sequence[int], value: float = 0) -> None:
    """Lower constant padding, as a fill and then a copy. Negative widths are left to PyTorch."""
    if min(widths, default=0) < 0:
        raise NoLowering
    program.assign(out, value)
    inner = out
    for count, before in enumerate(widths[::2], 1):
        inner = inner.narrow(-count, before, x.shape[-count])
    program.assign(inner, program.read(x))


@lowers("gather")
def gather_elements(
    program: Program, out: View, x: View, axis: int, index: View, sparse_grad: bool = False
) -> None:
    """Lower `torch.gather`, with a check of each index."""
    if not x.rank or not index.rank:
        raise NoLowering
    program.assign(out, gather(x, axis, program.read(index, torch.int64), out.shape))


@lowers("index_select")
def index_select(program: Program, out: View, x: View, axis: int, index: View) -> None:
    """Lower `index_select`, as a gather whose index is broadcast over the other axes."""
    if not x.rank:
        raise NoLowering
    while index.rank < x.rank - axis % x.rank:
        index = index.unsqueeze(-1)
    program.assign(out, gather(x, axis, program.read(index, torch.int64), out.shape))


@lowers("index_copy")
def index_copy(program: Program, out: View, old: View, axis: int, index: View, x: View) -> None:
    """Lower `index_copy_` along the first axis of a contiguous tensor, which is in place."""
    is_plain = out == old and axis == 0 and out.strides == contiguous_strides(out.shape)
    overlaps = out.buffer in (x.buffer, index.buffer)
    if not is_plain or overlaps or index.rank != 1 or x.rank != out.rank or not x.size:
        raise NoLowering
    program.add(Scatter(out, program.contiguous(x), program.contiguous(index)))


@lowers("scatter_add")
def scatter_add(program: Program, out: View, old: View, axis: int, index: View, x: View) -> None:
    """Lower `scatter_add` of whole rows: along the last axis but one, by one index for each row."""
    is_by_row = x.rank >= 2 and axis % x.rank == x.rank - 2 and index.shape == x.shape
    if not is_by_row or (index.strides[-1] and x.shape[-1] > 1) or not x.size:
        raise NoLowering
    is_plain = out.strides == contiguous_strides(out.shape) and out.dtype == torch.float32
    is_whole = (out.shape[:-2], out.shape[-1]) == (x.shape[:-2], x.shape[-1])
    if not is_plain or not is_whole or out.buffer in (x.buffer, index.buffer):
        raise NoLowering
    if out != old:
        program.assign(out, program.read(old))
    *lead, places, width = out.shape
    rows = temporary((*x.shape[:-1], 1), torch.int64)
    place = program.read(index.narrow(-1, 0, 1), torch.int64)
    start = position(rows.shape, (*contiguous_strides((*lead, places))[:-1], 0, 0))
    program.assign(rows, where((place >= 0) & (place < places), place + start, -1))
    source = program.contiguous(x).reshaped((rows.size, width), (width, 1))
    target = out.reshaped((out.size // width, width), (width, 1))
    program.add(Scatter(target, source, rows.reshaped((rows.size,), (1,)), adds=True))
