"""Tensors as the compiler sees them: strided views of buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(eq=False)
class Buffer:
    """The storage behind some tensors of a traced function.

    Without `memory` it is a temporary, for which a plan finds a place.
    """

    size: int  # in bytes
    memory: Tensor | None = None  # the bytes of a storage that outlives the call


class View(NamedTuple):
    """A tensor as a strided view of a buffer. Offset and strides count elements, as in PyTorch."""

    buffer: Buffer
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements lie side by side in row-major order."""
        axes = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return all(size == 1 or step == dense for size, step, dense in axes)

    def reshaped(self, shape: Sequence[int], strides: Sequence[int]) -> View:
        """Return a view with the same first element, and another shape and strides."""
        return View(self.buffer, self.dtype, self.offset, tuple(shape), tuple(strides))

    def expand(self, shape: Sequence[int]) -> View:
        """Broadcast to `shape`. Every axis that had one element gets a stride of 0."""
        own = [
            0 if size == 1 else step for size, step in zip(self.shape, self.strides, strict=True)
        ]
        return self.reshaped(shape, [0] * (len(shape) - self.rank) + own)

    def permute(self, order: Sequence[int]) -> View:
        """Reorder the axes, as `Tensor.permute` does."""
        return self.reshaped([self.shape[i] for i in order], [self.strides[i] for i in order])

    def transpose(self) -> View:
        """Swap the last two axes."""
        return self.permute([*range(self.rank - 2), -1, -2])

    def narrow(self, axis: int, start: int, size: int, step: int = 1) -> View:
        """Slice one axis to `size` elements, from `start` on and `step` apart."""
        shape = list(self.shape)
        strides = list(self.strides)
        shape[axis] = size
        strides[axis] *= step
        offset = self.offset + start * self.strides[axis]
        return View(self.buffer, self.dtype, offset, tuple(shape), tuple(strides))

    def unsqueeze(self, axis: int) -> View:
        """Insert an axis of one element."""
        axis %= self.rank + 1
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return self.reshaped(shape, (*self.strides[:axis], 0, *self.strides[axis:]))

    def span(self) -> tuple[int, int]:
        """Return the first byte of the buffer that it touches, and the byte after the last."""
        reach = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.offset * self.dtype.itemsize, (self.offset + reach + 1) * self.dtype.itemsize

    def may_overlap(self, other: View) -> bool:
        """Whether two views lie in one buffer, and their ranges of bytes intersect."""
        if self.buffer is not other.buffer:
            return False
        start, stop = self.span()
        other_start, other_stop = other.span()
        return start < other_stop and other_start < stop

    def may_repeat(self) -> bool:
        """Whether two of its elements can share one place in memory."""
        reach = 0
        for step, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and step <= reach:
                return True
            reach += (size - 1) * step
        return False

    def tensor(self, memory: Tensor) -> Tensor:
        """Return this view as a tensor on `memory`, which holds the bytes of its buffer."""
        start = int(memory.storage_offset()) // self.dtype.itemsize + self.offset
        empty = torch.empty(0, dtype=self.dtype, device=memory.device)
        return empty.set_(memory.untyped_storage(), start, self.shape, self.strides)


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the strides of a row-major tensor of this shape."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def temporary(shape: Sequence[int], dtype: torch.dtype) -> View:
    """Create a temporary buffer, and return a contiguous view of all of it."""
    buffer = Buffer(math.prod(shape) * dtype.itemsize)
    return View(buffer, dtype, 0, tuple(shape), contiguous_strides(shape))


def storage_bytes(tensor: Tensor) -> Tensor:
    """Return a tensor's whole storage as a uint8 tensor, without a copy."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def leaves(tree: Any, kind: type) -> Iterator[Any]:
    """Yield the values of one type in an operation's nested arguments or results."""
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple) and not isinstance(tree, View):
        for item in tree:
            yield from leaves(item, kind)
    elif isinstance(tree, dict):
        yield from leaves(list(tree.values()), kind)


def mapped(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Copy nested arguments or results, with `change` applied to the values of one type."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, list | tuple) and not isinstance(tree, View):
        return [mapped(item, kind, change) for item in tree]
    if isinstance(tree, dict):
        return {key: mapped(item, kind, change) for key, item in tree.items()}
    return tree
