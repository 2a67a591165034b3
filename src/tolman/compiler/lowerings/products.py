"""Lowerings of matrix products. Each takes the cheapest form for its shape and layout."""

from __future__ import annotations

import math
from typing import Any

import torch

from tolman.compiler.errors import NoLowering
from tolman.compiler.expressions import fma, load
from tolman.compiler.lowerings.table import lowers
from tolman.compiler.machine import Processor
from tolman.compiler.statements import LibraryCall, Product, Program
from tolman.compiler.trace import Call
from tolman.compiler.views import View, temporary

# Multiplications in one product, from which PyTorch's kernels win by cache blocking and threads.
LARGE = 2**23
THIN = 16  # the length of a side below which those kernels are slow
CACHED = 2**21  # the most elements of a right matrix that the caches serve well
SHALLOW = 2  # the most terms of a product that is written out, and so fuses with its neighbours
aten = torch.ops.aten


@lowers("mm", "bmm")
def product(program: Program, out: View, left: View, right: View) -> None:
    """Lower the product of two matrices, or of two batches of matrices."""
    multiply(program, out, left, right, None)


@lowers("addmm", "baddbmm")
def product_with_bias(
    program: Program, out: View, bias: View, left: View, right: View, **factors: Any
) -> None:
    """Lower bias + left @ right. With `alpha` or `beta`, or in place, it is left to PyTorch."""
    if factors or out.buffer is bias.buffer:
        raise NoLowering
    multiply(program, out, left, right, bias)


def multiply(program: Program, out: View, left: View, right: View, bias: View | None) -> None:
    """Add the statements that compute `out = left @ right + bias`."""
    if out.dtype != torch.float32 or not left.size or not right.size:
        raise NoLowering
    sides = (*left.shape[-2:], right.shape[-1])
    if _library_is_faster(sides, program.processor):
        _call_library(program, out, left, right, bias)
        return
    if out.rank == 2:
        out, left, right = (matrix.unsqueeze(0) for matrix in (out, left, right))
    if bias is not None:
        bias = bias.expand(out.shape)
    if left.shape[-1] <= SHALLOW:
        _write_out(program, out, left, right, bias)
        return
    lanes = program.processor.lanes
    upright = _tile_cost(left, right, lanes)
    flipped = _tile_cost(right.transpose(), left.transpose(), lanes)
    if out.shape[-1] > 1 and out.shape[-2] > 1:
        flipped += out.shape[-2] * out.shape[-1]  # for transposing the result
    if _dot_cost(left, right, lanes) <= min(upright, flipped):
        _take_dots(program, out, left, right, bias)
    elif upright <= flipped:
        program.add(Product(out, left, program.with_dense_rows(right), bias))
    else:
        _multiply_flipped(program, out, left, right, bias)


def _library_is_faster(sides: tuple[int, ...], processor: Processor) -> bool:
    """Whether PyTorch's kernel wins on a product with these rows, terms and columns."""
    # MKL leaves AVX-512 unused on AMD's processors, so there ours win while they fit the cache.
    is_amd_with_avx512 = processor.lanes == 16 and processor.name.startswith("znver")
    if is_amd_with_avx512 and sides[1] * sides[2] <= CACHED:
        return False
    return math.prod(sides) >= LARGE and (min(sides) >= THIN or math.prod(sides) >= THIN * LARGE)


def _tile_cost(left: View, right: View, lanes: int) -> float:
    """Estimate the cycles of one `Product`, with any copy that makes `right` row-major."""
    _, rows, depth = left.shape
    columns = right.shape[-1]
    multiplying = depth * max(0.6 * rows * math.ceil(columns / lanes), 4)
    copying = 0 if right.strides[-1] == 1 or columns == 1 else 0.7 * depth * columns
    return multiplying + copying


def _dot_cost(left: View, right: View, lanes: int) -> float:
    """Estimate the cycles of a product that is computed as one dot product for each element."""
    _, rows, depth = left.shape
    if left.strides[-1] != 1 or right.strides[-2] != 1:
        return math.inf
    return rows * right.shape[-1] * (1.2 * math.ceil(depth / lanes) + 3)


def _take_dots(program: Program, out: View, left: View, right: View, bias: View | None) -> None:
    """Compute a product as one dot product for each element of the result."""
    terms = load(left.unsqueeze(2)) * load(right.transpose().unsqueeze(1))
    program.reduce("add", terms, (*out.shape, left.shape[-1]), [3], out.unsqueeze(3))
    if bias is not None:
        program.assign(out, load(out) + program.read(bias))


def _write_out(program: Program, out: View, left: View, right: View, bias: View | None) -> None:
    """Compute a product of very few terms as an element-wise sum of those terms."""
    right = program.with_dense_rows(right)
    value = program.read(0 if bias is None else bias, out.dtype)
    for term in range(left.shape[-1]):
        value = fma(load(left.narrow(2, term, 1)), load(right.narrow(1, term, 1)), value)
    program.assign(out, value)


def _multiply_flipped(
    program: Program, out: View, left: View, right: View, bias: View | None
) -> None:
    """Compute a product as the transpose of right.T @ left.T, for a result with few columns."""
    flipped = temporary(out.transpose().shape, out.dtype)
    dense = program.with_dense_rows(left.transpose())
    program.add(Product(flipped, right.transpose(), dense, None))
    value = load(flipped.transpose())
    program.assign(out, value if bias is None else value + program.read(bias))


def _call_library(program: Program, out: View, left: View, right: View, bias: View | None) -> None:
    """Call PyTorch's kernel, by the overload that writes straight into the planned buffer."""
    operation = aten.mm.out if out.rank == 2 else aten.bmm.out
    program.add(LibraryCall(Call(operation, [left, right], {"out": out}, out, [], [out])))
    if bias is not None:  # which then shares a loop with the activation
        program.assign(out, load(out) + program.read(bias))
