"""Lowerings: functions that translate an ATen operation into the compiler's statements."""

from __future__ import annotations

from tolman.compiler.errors import NoLowering, TraceError
from tolman.compiler.lowerings import (
    convolutions,
    movement,
    normalization,
    pointwise,
    products,
    reductions,
)
from tolman.compiler.lowerings.table import LOWERINGS, overload_name
from tolman.compiler.machine import Processor
from tolman.compiler.statements import LibraryCall, Program, Statement
from tolman.compiler.trace import Call, Trace

__all__ = [
    "convolutions",
    "lower",
    "movement",
    "normalization",
    "pointwise",
    "products",
    "reductions",
]


def lower(trace: Trace, processor: Processor) -> list[Statement]:
    """Translate a trace into statements. An operation without a lowering is left to PyTorch."""
    program = Program(processor)
    for call in trace.calls:
        count = len(program.statements)
        try:
            _lower_call(program, call)
        except NoLowering:
            program.take_back(count)
            if any(view.size and view.may_repeat() for view in call.created):
                raise TraceError(f"{call.operation} returns elements that share memory") from None
            program.add(LibraryCall(call))
    return program.statements


def _lower_call(program: Program, call: Call) -> None:
    lowering = LOWERINGS.get(overload_name(call.operation))
    if lowering is None:
        raise NoLowering
    lowering(program, call.results, *call.args, **call.kwargs)
