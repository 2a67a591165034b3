"""Run a trace with PyTorch's own kernels, one operation at a time."""

from __future__ import annotations

import torch
from torch import Tensor

from tolman.compiler.trace import Trace
from tolman.compiler.views import Buffer, View, leaves, mapped, storage_bytes


def _same_layout(result: Tensor, view: View) -> bool:
    axes = zip(view.shape, view.strides, result.stride(), strict=True)
    same_strides = all(size == 1 or ours == theirs for size, ours, theirs in axes)
    return not view.size or (same_strides and result.storage_offset() == view.offset)


@torch.no_grad()
def replay(trace: Trace) -> None:
    """Do what the traced function did. Each temporary is freed after its last use."""
    last_use = {view.buffer: call for call in trace.calls for view in call.inputs + call.created}
    temporaries: dict[Buffer, Tensor] = {}

    def tensor(view: View) -> Tensor:
        memory = view.buffer.memory
        return view.tensor(temporaries[view.buffer] if memory is None else memory)

    for call in trace.calls:
        results = call.operation(
            *mapped(call.args, View, tensor), **mapped(call.kwargs, View, tensor)
        )
        for view, result in zip(leaves(call.results, View), leaves(results, Tensor), strict=True):
            if view not in call.created:
                continue
            if _same_layout(result, view):
                temporaries[view.buffer] = storage_bytes(result)
            else:  # a kernel may choose another layout, as cuDNN does for float64
                memory = result.new_empty(view.buffer.size, dtype=torch.uint8)
                view.tensor(temporaries.setdefault(view.buffer, memory)).copy_(result)
        for view in call.inputs + call.created:
            if last_use[view.buffer] is call:
                temporaries.pop(view.buffer, None)
