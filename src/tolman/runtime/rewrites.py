"""Cheaper spellings of some traced operations, for the processor's compiler."""

from __future__ import annotations

import torch
from torch import Tensor, fx

REVISION = 1  # part of the cache key: raise it when a rewrite changes
SMALL_PRODUCT = 32_768  # multiplications; below this a library call costs more than its work

aten = torch.ops.aten


def _tanh(x: Tensor) -> Tensor:
    return 2 * torch.sigmoid(2 * x) - 1  # vectorised exp is several times faster than tanh


def _mm(a: Tensor, b: Tensor) -> Tensor:
    if a.shape[0] * a.shape[1] * b.shape[1] > SMALL_PRODUCT:
        return torch.mm(a, b)
    return (a.unsqueeze(2) * b.unsqueeze(0)).sum(1)


def _addmm(bias: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _mm(a, b) + bias  # the bias then fuses with the activation


_REWRITES = {aten.tanh.default: _tanh, aten.mm.default: _mm, aten.addmm.default: _addmm}


def rewrite(module: fx.GraphModule) -> fx.GraphModule:
    for node in module.graph.nodes:
        if node.target in _REWRITES and not node.kwargs:
            node.target = _REWRITES[node.target]
    module.recompile()
    return module
