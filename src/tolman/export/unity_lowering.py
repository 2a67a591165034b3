"""Turn what PyTorch computes into Unity's operators, one ATen operation at a time.

The policy runs once on a batch of `BATCH` rows. Whatever does not depend on an input is a constant.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from tolman.core.errors import UsageError
from tolman.export.unity_layout import Source
from tolman.export.unity_nodes import FLOAT, Nodes, Term
from tolman.export.unity_rules import ELEMENTWISE, Rule

BATCH = 1009  # a prime, so that an axis that is a multiple of it is the batch's
_RESHAPES = {"view", "_unsafe_view", "reshape", "unsqueeze", "squeeze"}
_COPIES = {"clone", "detach", "alias", "contiguous", "_to_copy"}


def _dynamic(shape: Sequence[int]) -> list[int]:
    """Return a shape with -1 for each axis whose size depends on the batch size."""
    return [-1 if size and size % BATCH == 0 else size for size in shape]


class Lowering(TorchDispatchMode):
    """A dispatch mode that adds ONNX nodes to `graph` for the operations run inside its block.

    Only operations that depend on a tensor named by `bind` are translated. The rule for the ATen
    operation `name` is in `ELEMENTWISE`, or is the method `_name`, which gets the operation's
    result and then its arguments.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = Nodes()
        self._names: dict[int, tuple[str, Tensor]] = {}  # holding the tensor keeps its id its own
        self._sources: dict[int, Source] = {}

    def bind(self, tensor: Tensor, name: str) -> Tensor:
        """Record that a tensor is the graph's value of this name, and return the tensor."""
        self._names[id(tensor)] = name, tensor
        return tensor

    def term(self, value: Any) -> Term:
        """Return a tensor's name in the graph, or else its value as a constant.

        A constant's batch axis is cut to one element, and left to broadcast.
        """
        if not isinstance(value, Tensor):
            return float(value)
        if id(value) in self._names:
            return self._names[id(value)][0]
        first = tuple(slice(1 if size < 0 else None) for size in _dynamic(value.shape))
        return value.detach()[first].float().numpy()

    def whole(self, tensor: Tensor) -> Term:
        """Return the tensor's `term`, with a constant broadcast to the tensor's full shape."""
        term = self.term(tensor)
        return term if isinstance(term, str) else self.spread(term, tensor.shape)

    def spread(self, term: Term, shape: Sequence[int]) -> Term:
        """Broadcast a term to `shape` by adding zeros, since Unity's operators lack `Expand`."""
        sizes = _dynamic(shape)
        g = self.graph
        blank = np.zeros([max(size, 1) for size in sizes], np.float32)
        if -1 not in sizes:
            return g("Add", term, blank) if isinstance(term, str) else term
        name, tensor = next(iter(self._names.values()))  # the first input knows the batch's size
        rows = g.slice(g.reshape(name, [-1, tensor[0].numel()]), 1, 0, 1)
        zeros = g("Add", g("Mul", rows, 0.0), np.zeros(shape[sizes.index(-1)] // BATCH))
        zeros = g.reshape(zeros, [min(size, 1) for size in sizes])
        return g("Add", g("Add", zeros, blank), term)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        given = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
        outputs = result if isinstance(result, list | tuple) else [result]
        blank = name.endswith("_like") or name.startswith("new_") or not outputs[0].numel()
        if blank or not any(id(x) in self._names for x in given):
            return result
        made: Any
        rule = getattr(self, f"_{name.lstrip('_')}", None)
        if name in _RESHAPES:
            made = self.graph.reshape(self.term(args[0]), _dynamic(result.shape))
        elif name in _COPIES:
            made = self.term(args[0])
        elif name in ELEMENTWISE and not kwargs:
            made = ELEMENTWISE[name](self.graph, *map(self.term, args))
        elif rule is not None:
            made = rule(result, *args, **(kwargs or {}))
        else:
            raise UsageError(f"The policy uses {func}, which Unity's safe operators cannot spell.")
        source = None if kwargs and name not in _COPIES else self._source_of(name, result, args)
        for tensor, term in zip(outputs, made if isinstance(made, list) else [made], strict=False):
            self.bind(tensor, term)
            self._sources.pop(id(tensor), None)
        if source is not None:
            self._sources[id(result)] = source
        return result

    def _source_of(self, name: str, out: Any, args: Any) -> Source | None:
        """The value that an operation's result is a rearrangement of, if it has a batch axis."""
        x = args[0]
        if not (isinstance(x, Tensor) and isinstance(out, Tensor) and id(x) in self._names):
            return None
        if x.shape[:1] != (BATCH,) or out.shape[:1] != (BATCH,) or x.numel() != out.numel():
            return None
        source = self._sources.get(id(x))
        if name in _RESHAPES or name in _COPIES or name == "permute":
            source = source or Source.itself(self._names[id(x)][0], tuple(x.shape[1:]))
            if name == "permute":
                return source.rearranged(
                    lambda row: row.permute([a % x.dim() - 1 for a in args[1][1:]])
                )
            return source.rearranged(lambda row: row.reshape(out.shape[1:]))
        numbers = [y for y in args[1:] if not isinstance(y, Tensor) or y.numel() == 1]
        if source is None or len(numbers) < len(args) - 1:
            return None
        if name == "clamp":
            return dataclasses.replace(source, term=self._clipped(source.term, *numbers))
        if name not in ("add", "sub", "mul", "div"):
            return None
        term = ELEMENTWISE[name](self.graph, source.term, *map(float, numbers))
        return dataclasses.replace(source, term=term)

    def _expand(self, out: Tensor, x: Tensor, *_: Any) -> Term:
        return self.term(x) if x.shape == out.shape else self.spread(self.term(x), out.shape)

    def _permute(self, out: Tensor, x: Tensor, order: list[int]) -> str:
        return self.graph("Transpose", self.term(x), perm=[axis % x.dim() for axis in order])

    def _transpose(self, out: Tensor, x: Tensor, a: int, b: int) -> str:
        order = list(range(x.dim()))
        order[a], order[b] = order[b], order[a]
        return self._permute(out, x, order)

    def _t(self, out: Tensor, x: Tensor) -> str:
        return self._transpose(out, x, 0, -1)

    def _slice(self, out: Tensor, x: Tensor, axis: int = 0, *bounds: int | None) -> Term:
        if x.shape == out.shape:
            return self.term(x)
        picked = range(x.shape[axis])[slice(*(*bounds, None, None)[:3])]
        if picked.step > 1:
            return self._index_select(out, x, axis, torch.tensor(picked))
        return self.graph.slice(self.term(x), axis % x.dim(), picked.start, picked.stop)

    def _select(self, out: Tensor, x: Tensor, axis: int, index: int) -> str:
        index %= x.shape[axis]
        part = self.graph.slice(self.term(x), axis % x.dim(), index, index + 1)
        return self.graph.reshape(part, _dynamic(out.shape))

    def _unbind(self, out: list[Tensor], x: Tensor, axis: int = 0) -> list[str]:
        return [self._select(part, x, axis, index) for index, part in enumerate(out)]

    def _split(self, out: list[Tensor], x: Tensor, sizes: Any, axis: int = 0) -> list[str]:
        edges = itertools.pairwise(itertools.accumulate((y.shape[axis] for y in out), initial=0))
        return [self.graph.slice(self.term(x), axis % x.dim(), *edge) for edge in edges]

    _split_with_sizes = _split

    def _index_select(self, out: Tensor, x: Tensor, axis: int, index: Tensor) -> str:
        runs: list[list[int]] = []
        for value in index.tolist():
            if runs and runs[-1][1] == value:
                runs[-1][1] += 1
            else:
                runs.append([value, value + 1])
        parts = [self.graph.slice(self.term(x), axis % x.dim(), *run) for run in runs]
        return parts[0] if len(parts) == 1 else self.graph("Concat", *parts, axis=axis % x.dim())

    def _cat(self, out: Tensor, parts: list[Tensor], axis: int = 0) -> Term:
        terms = [self.whole(part) for part in parts if part.numel()]
        return terms[0] if len(terms) == 1 else self.graph("Concat", *terms, axis=axis % out.dim())

    def _stack(self, out: Tensor, parts: list[Tensor], axis: int = 0) -> str:
        shape = _dynamic(parts[0].unsqueeze(axis).shape)
        terms = [self.graph.reshape(self.whole(part), shape) for part in parts]
        return self.graph("Concat", *terms, axis=axis % out.dim())

    def _constant_pad_nd(self, out: Tensor, x: Tensor, pads: list[int], value: float = 0) -> Term:
        before, after = (x.new_full((*x.shape[:-1], size), value) for size in pads)
        return self._cat(out, [before, x, after], -1)

    def _addmm(self, out: Tensor, bias: Tensor, x: Tensor, weight: Tensor) -> str:
        term = self.term(x)
        source = self._sources.get(id(x))
        if source is not None and not source.is_in_order and id(weight) not in self._names:
            term = self.graph.reshape(source.term, [-1, x.shape[1]])
            weight = weight[source.places.argsort()]
        return self.graph("Gemm", term, self.term(weight.T), self.term(bias), transB=1)

    def _mv(self, out: Tensor, x: Tensor, vector: Tensor) -> str:
        return self.graph.reshape(
            self.graph("MatMul", self.term(x), self.term(vector[:, None])), [-1]
        )

    def _cumsum(self, out: Tensor, x: Tensor, axis: int) -> str:
        assert axis % x.dim() == x.dim() - 1
        return self.graph("MatMul", self.term(x), np.triu(np.ones((x.shape[-1],) * 2)))

    def _image(self, x: Tensor) -> Term:
        """The term of a convolution's input, without any transposes that cancel each other."""
        source = self._sources.get(id(x))
        if source is None or not source.is_in_order:
            return self.term(x)
        is_same = source.shape == x.shape[1:]
        return source.term if is_same else self.graph.reshape(source.term, _dynamic(x.shape))

    def _convolution(self, out: Tensor, x: Tensor, weight: Tensor, bias: Any, *form: Any) -> str:
        strides, pads, dilations, transposed, _, groups = form
        if transposed:
            raise UsageError("Unity's safe operators have no transposed convolution.")
        terms = [self._image(x), *(self.term(part) for part in (weight, bias) if part is not None)]
        sizes = {"strides": strides, "pads": pads * 2, "dilations": dilations}
        return self.graph("Conv", *terms, kernel_shape=weight.shape[2:], group=groups, **sizes)

    def _max_pool2d_with_indices(
        self, out: Any, x: Tensor, kernel: list[int], strides: Any = (), pads: Any = (0, 0)
    ) -> list[str]:
        """Translate max pooling, as the maximum of one convolution for each place in the window.

        Padding gets a large negative value, so that it never wins.
        """
        g = self.graph
        channels = x.shape[1]
        best = ""
        strides = strides or kernel
        pads = list(pads)
        for tap in torch.eye(math.prod(kernel)).view(-1, 1, 1, *kernel):
            inside = nn.functional.conv2d(torch.ones(1, 1, *x.shape[2:]), tap, None, strides, pads)
            weight = (torch.eye(channels)[..., None, None] * tap).numpy()
            picked = g(
                "Conv", self.term(x), weight, kernel_shape=kernel, strides=strides, pads=pads * 2
            )
            picked = g("Add", picked, (inside.numpy() - 1) * 1e30)
            best = g.maximum(best, picked) if best else picked
        return [best]

    def _reduce(self, operator: str, x: Tensor, axes: list[int], keep: bool) -> str:
        return self.graph(
            operator, self.term(x), axes=[a % x.dim() for a in axes], keepdims=int(keep)
        )

    def _sum(self, out: Tensor, x: Tensor, axes: list[int], keep: bool = False) -> str:
        return self._reduce("ReduceSum", x, axes, keep)

    def _mean(self, out: Tensor, x: Tensor, axes: list[int], keep: bool = False) -> str:
        return self._reduce("ReduceMean", x, axes, keep)

    def _extreme(self, rule: Rule, out: Tensor, x: Tensor, axes: list[int]) -> str:
        (axis,) = axes
        return functools.reduce(rule, (self._select(out, x, axis, i) for i in range(x.shape[axis])))

    def _amin(self, out: Tensor, x: Tensor, axes: list[int], keep: bool = False) -> str:
        return self._extreme(self.graph.minimum, out, x, axes)

    def _amax(self, out: Tensor, x: Tensor, axes: list[int], keep: bool = False) -> str:
        return self._extreme(self.graph.maximum, out, x, axes)

    def _argmax(self, out: Tensor, x: Tensor, axis: int, keep: bool = False) -> str:
        best = self.graph("ArgMax", self.term(x), axis=axis % x.dim(), keepdims=int(keep))
        return self.graph("Cast", best, to=FLOAT)

    def _softmax(self, out: Tensor, x: Tensor, axis: int, *_: Any) -> str:
        assert axis % x.dim() == x.dim() - 1
        flat = self.graph("Softmax", self.graph.reshape(self.term(x), [-1, x.shape[-1]]), axis=1)
        return self.graph.reshape(flat, _dynamic(x.shape))

    def _log_softmax(self, out: Tensor, x: Tensor, axis: int, *_: Any) -> str:
        return self.graph("Log", self.graph("Clip", self._softmax(out, x, axis), min=1e-37))

    def _clamp(self, out: Tensor, x: Tensor, min: Any = None, max: Any = None) -> str:
        return self._clipped(self.term(x), min, max)

    def _clipped(self, term: Term, min: Any = None, max: Any = None) -> str:
        bounds = {name: float(y) for name, y in (("min", min), ("max", max)) if y is not None}
        return self.graph("Clip", term, **bounds)

    def _native_layer_norm(
        self, out: Any, x: Tensor, shape: list[int], scale: Any, shift: Any, epsilon: float
    ) -> list[str]:
        g = self.graph
        axes = list(range(x.dim() - len(shape), x.dim()))
        centred = g("Sub", self.term(x), g("ReduceMean", self.term(x), axes=axes))
        variance = g("ReduceMean", g("Mul", centred, centred), axes=axes)
        y = g("Div", centred, g("Sqrt", g("Add", variance, epsilon)))
        y = y if scale is None else g("Mul", y, self.term(scale))
        return [y if shift is None else g("Add", y, self.term(shift))]
