"""Statements: the few kinds of work to which every ATen operation is lowered."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from tolman.compiler.errors import NoLowering
from tolman.compiler.expressions import NOWHERE, Expr, Operand, constant, load
from tolman.compiler.machine import Processor
from tolman.compiler.trace import Call
from tolman.compiler.views import Buffer, View, temporary


@dataclass(frozen=True)
class Assignment:
    """A statement that computes `value` at each index of `shape`, and writes it to `target`.

    With a `reduction`, the values are combined instead, and the target has one element along each
    reduced axis.
    """

    target: View
    value: Expr
    shape: tuple[int, ...]
    reduction: str | None = None  # "add", "max" or "min"

    @functools.cached_property
    def nodes(self) -> list[Expr]:
        """The nodes of the value's expression, each once and after its own arguments."""
        ordered: dict[Expr, None] = {}

        def visit(node: Expr) -> None:
            if node not in ordered:
                for argument in node.args:
                    visit(argument)
                ordered[node] = None

        visit(self.value)
        return list(ordered)

    @functools.cached_property
    def reads(self) -> list[View]:
        """The views that it reads, broadcast to its shape. A gather covers its whole axis."""
        views = []
        for node in self.nodes:
            if node.view is not None and node.view.buffer is not NOWHERE:
                view = node.view.expand(self.shape)
                if node.op == "gather":
                    step, bound = node.detail
                    view = view.reshaped((bound, *view.shape), (step, *view.strides))
                views.append(view)
        return views

    @property
    def writes(self) -> list[View]:
        """The views that it writes, which are just the target."""
        return [self.target]


@dataclass(frozen=True)
class Product:
    """The statement `target = left @ right + bias`, for batches of float32 matrices.

    `right` has dense rows, which means that its last stride is 1.
    """

    target: View
    left: View
    right: View
    bias: View | None

    @property
    def reads(self) -> list[View]:
        """The left and the right matrices, and then any bias."""
        return [self.left, self.right] if self.bias is None else [self.left, self.right, self.bias]

    @property
    def writes(self) -> list[View]:
        """The views that it writes, which are just the target."""
        return [self.target]


@dataclass(frozen=True)
class Transposition:
    """A statement that copies batches of float32 matrices from column-major to row-major."""

    target: View
    source: View

    @property
    def reads(self) -> list[View]:
        """The views that it reads, which are just the source."""
        return [self.source]

    @property
    def writes(self) -> list[View]:
        """The views that it writes, which are just the target."""
        return [self.target]


@dataclass(frozen=True)
class Scatter:
    """The statement `target[index[i]] = source[i]`, for contiguous views and in the order of i.

    With `adds`, it is `+=` on float32.
    """

    target: View
    source: View
    index: View
    adds: bool = False

    @property
    def reads(self) -> list[View]:
        """The source, then the index, and then the target if it is added to."""
        return [self.source, self.index, *([self.target] if self.adds else [])]

    @property
    def writes(self) -> list[View]:
        """The views that it writes, which are just the target."""
        return [self.target]


@dataclass(frozen=True)
class LibraryCall:
    """A statement that runs an operation with PyTorch's own kernel."""

    call: Call

    @property
    def reads(self) -> list[View]:
        """All the operation's tensor arguments."""
        return self.call.inputs

    @property
    def writes(self) -> list[View]:
        """The operation's new results, and the arguments that it changes in place."""
        return self.call.created + self.call.changed


Statement = Assignment | Product | Transposition | Scatter | LibraryCall


class Program:
    """The list of statements under construction, with the methods that lowerings add them by."""

    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self.statements: list[Statement] = []
        self._fills: dict[Buffer, Expr] = {}  # temporaries that hold one constant throughout
        self._copies: dict[Buffer, dict[View, View]] = {}  # with dense rows, of unchanged views

    def add(self, statement: Statement) -> None:
        """Append a statement, and forget what was known about the buffers that it writes."""
        self.statements.append(statement)
        for view in statement.writes:
            self._fills.pop(view.buffer, None)
            self._copies.pop(view.buffer, None)

    def take_back(self, count: int) -> None:
        """Keep only the first `count` statements."""
        for statement in self.statements[count:]:
            self._copies.clear()
            for view in statement.writes:
                self._fills.pop(view.buffer, None)
        del self.statements[count:]

    def read(self, source: View | float, dtype: torch.dtype | None = None) -> Expr:
        """Make the expression for a view's element or a number, in `dtype` if that is given."""
        if not isinstance(source, View):
            assert dtype is not None
            return constant(source, dtype)
        value = self._fills.get(source.buffer)
        if value is None or value.dtype != source.dtype:
            value = load(source)
        return value.to(dtype or source.dtype)

    def assign(self, target: View, value: Operand) -> None:
        """Write a value, broadcast and converted, to every element of `target`."""
        if not target.size:
            return
        value = value.to(target.dtype) if isinstance(value, Expr) else constant(value, target.dtype)
        statement = Assignment(target, value, target.shape)
        itself = target.expand(target.shape)
        shifted = any(view != itself and view.may_overlap(target) for view in statement.reads)
        if shifted or target.may_repeat():  # the result would depend on the order of the loop
            raise NoLowering
        self.add(statement)
        whole = target.size * target.dtype.itemsize == target.buffer.size
        if value.op == "constant" and whole and target.buffer.memory is None:
            self._fills[target.buffer] = value

    def reduce(
        self,
        reduction: str,
        value: Expr,
        shape: tuple[int, ...],
        axes: Sequence[int],
        target: View | None = None,
    ) -> View:
        """Reduce a value along some axes of `shape`, and return the view of the result.

        The reduced axes keep one element each. `target` must lie in a buffer that the value does
        not read, and by default is a new temporary.
        """
        if not math.prod(shape):
            raise NoLowering
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        target = target or temporary(kept, value.dtype)
        self.add(Assignment(target, value, shape, reduction if kept != shape else None))
        return target

    def contiguous(self, view: View) -> View:
        """Return a view if it is contiguous, and else a contiguous copy."""
        if view.is_contiguous:
            return view
        copy = temporary(view.shape, view.dtype)
        self.assign(copy, self.read(view))
        return copy

    def with_dense_rows(self, matrices: View) -> View:
        """Return batches of float32 matrices with a last stride of 1, by a copy if needed."""
        if matrices.strides[-1] == 1 or matrices.shape[-1] == 1:
            return matrices
        copies = self._copies.setdefault(matrices.buffer, {})
        if matrices not in copies:
            copies[matrices] = temporary(matrices.shape, matrices.dtype)
            if matrices.strides[-2] == 1 and min(matrices.shape[-2:]) >= 4:
                self.add(Transposition(copies[matrices], matrices))
            else:
                self.assign(copies[matrices], load(matrices))
        return copies[matrices]
