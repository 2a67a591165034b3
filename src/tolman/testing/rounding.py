"""Compare compiled code with float64, allowing for the rounding error that eager code makes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from tolman.compiler.replay import replay
from tolman.compiler.trace import Trace
from tolman.compiler.views import Buffer, View, mapped

# the error that any element may have
RELATIVE = 1e-4
ABSOLUTE = 2e-6
EAGER_ERRORS = 8  # and on top of it, so many times the largest error of eager code in its tensor


def outputs(trace: Trace) -> list[Tensor]:
    """The persistent tensors that a trace writes to, each flattened."""
    dtypes = {view.buffer: view.dtype for call in trace.calls for view in call.changed}
    return [x.memory.view(dtypes[x]) for x in trace.written if x.memory is not None]


def outputs_after(trace: Trace, run: Callable[[], object]) -> list[Tensor]:
    """Copies of a trace's outputs as `run` leaves them. The outputs themselves are put back."""
    with trace.undone():
        run()
        return [tensor.clone() for tensor in outputs(trace)]


def exact_outputs(trace: Trace) -> list[Tensor]:
    """The outputs of a trace if it runs on copies of its inputs, in float64."""
    copies: dict[Buffer, Buffer] = {}

    def widened(view: View) -> View:
        dtype = _wide(view.dtype)
        if view.buffer not in copies:
            memory = view.buffer.memory
            if memory is not None:
                memory = memory.view(view.dtype).to(dtype, copy=True).view(torch.uint8)
            size = view.buffer.size // view.dtype.itemsize * dtype.itemsize
            copies[view.buffer] = Buffer(size, memory)
        return view._replace(buffer=copies[view.buffer], dtype=dtype)

    def change(tree: Any) -> Any:
        return mapped(mapped(tree, View, widened), torch.dtype, _wide)

    calls = []
    for call in trace.calls:
        parts = {name: value for name, value in vars(call).items() if name != "operation"}
        calls.append(dataclasses.replace(call, **change(parts)))
    wide = Trace(calls, [copies[buffer] for buffer in trace.written], trace.devices)
    with default_dtype(torch.float64):
        replay(wide)
    return outputs(wide)


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float32 else dtype


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Inside, PyTorch makes floating-point tensors of this type unless it is told another."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def assert_rounds_like_eager(compiled: Tensor, eager: Tensor, exact: Tensor, what: str) -> None:
    """Raise `AssertionError` if compiled code is much further from float64 than eager code is."""
    compiled, eager, exact = (tensor.double() for tensor in (compiled, eager, exact))
    finite = eager.isfinite()
    same_faults = torch.equal(compiled.isfinite(), finite)
    assert same_faults, f"Compiled, {what} has NaN or infinity in other places than eager code."
    if finite.any():
        eager_error = (eager - exact)[finite].abs().max()
        allowed = ABSOLUTE + RELATIVE * exact[finite].abs() + EAGER_ERRORS * eager_error
        error = (compiled - exact)[finite].abs()
        assert (error <= allowed).all(), (
            f"Compiled, {what} is off by {error.max():.3g}; eager code is off by {eager_error:.3g}."
        )
