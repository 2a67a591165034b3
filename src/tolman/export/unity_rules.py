"""The ATen operations whose form in Unity's operators needs no knowledge of shapes."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tolman.export.unity_nodes import Nodes

Rule = Callable[..., str]  # takes the `Nodes` and the arguments of the operation
ELEMENTWISE: dict[str, Rule] = {
    **{
        name.lower(): functools.partial(lambda operator, g, *xs: g(operator, *xs), name)
        for name in ("Add", "Mul", "Div", "Pow", "Relu", "Sigmoid", "Exp", "Log", "Sqrt")
    },
    "sub": Nodes.subtract,
    "rsub": lambda g, a, b: g.subtract(b, a),
    "neg": lambda g, x: g("Mul", x, -1.0),
    "rsqrt": lambda g, x: g("Pow", x, -0.5),
    "reciprocal": lambda g, x: g("Pow", x, -1.0),
    "log1p": lambda g, x: g("Log", g("Add", x, 1.0)),
    "abs": Nodes.absolute,
    "sign": Nodes.sign,
    "round": Nodes.round,
    "cos": Nodes.cos,
    "erf": Nodes.erf,
    "tanh": Nodes.tanh,
    "softplus": Nodes.softplus,
    "silu": lambda g, x: g("Mul", x, g("Sigmoid", x)),
    "mish": lambda g, x: g("Mul", x, g.tanh(g.softplus(x))),
    "gelu": lambda g, x: g("Mul", x, g.normal_cdf(x)),
    "elu": lambda g, x, *_: g("Add", g("Relu", x), g("Sub", g("Exp", g("Clip", x, max=0.0)), 1.0)),
    "leaky_relu": lambda g, x, slope=0.01: g.affine(g("Clip", x, max=0.0), slope, g("Relu", x)),
    "lerp": lambda g, a, b, share: g.affine(g.subtract(b, a), share, a),
    "maximum": Nodes.maximum,
    "minimum": Nodes.minimum,
    "where": Nodes.choose,
    "lt": Nodes.less,
    "gt": lambda g, a, b: g.less(b, a),
    "ge": lambda g, a, b: g.negate(g.less(a, b)),
    "le": lambda g, a, b: g.negate(g.less(b, a)),
    "ne": Nodes.differ,
    "eq": lambda g, a, b: g.negate(g.differ(a, b)),
    "bitwise_not": Nodes.negate,
    "bitwise_and": lambda g, a, b: g("Mul", a, b),
    "bitwise_or": Nodes.maximum,
    "mm": lambda g, a, b: g("MatMul", a, b),
    "bmm": lambda g, a, b: g("MatMul", a, b),
    "baddbmm": lambda g, bias, a, b: g("Add", g("MatMul", a, b), bias),
}
