"""Every lowering against PyTorch, on seeded random shapes, strides and values."""

import dataclasses
import functools
import math

import pytest
import torch
from torch.nn import functional

from tests.compiler.cases import EVERY_DTYPE, FLOATS, INTEGERS, X86, Draw, compare, each_processor
from tolman.compiler.kernels import Launch
from tolman.compiler.lowerings import lower
from tolman.compiler.lowerings.table import LOWERINGS, overload_name
from tolman.compiler.machine import MachineCode, Processor, host
from tolman.compiler.plan import Plan, definition
from tolman.compiler.statements import LibraryCall
from tolman.compiler.trace import trace

aten = torch.ops.aten
FLOAT = (torch.float32,)
NUMBERS = (*FLOATS, *INTEGERS)
WHOLE = (*INTEGERS, torch.bool)
EXAMPLES = 4  # of each operation on each processor, which all get other ones
CASES = {}  # by name: a function from a `Draw` to a function without arguments, and tolerances


def case(name, **tolerances):
    def register(make):
        CASES[name] = make, tolerances
        return make

    return register


def elementwise(name, function, arity, dtypes, mixed=False, special=None, **tolerances):
    @case(name, **tolerances)
    def make(draw):
        shape = draw.shape()
        dtype = draw.choice(dtypes)
        first = draw.tensor(shape, dtype, special)
        others = [
            draw.broadcastable(shape, draw.choice(dtypes) if mixed else dtype, special)
            for _ in range(arity - 1)
        ]
        return lambda: function(first, *others)


def with_gradient(function):
    def both(x, slope):
        x = x.detach().requires_grad_()
        y = function(x)
        return y, *torch.autograd.grad(y, x, slope.expand_as(y))

    return both


for name in ("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "atanh"):
    elementwise(name, getattr(torch, name), 1, FLOAT, rtol=1e-6, atol=1e-37)
for name in ("sqrt", "rsqrt", "reciprocal"):
    elementwise(name, getattr(torch, name), 1, (*FLOATS, torch.int32))
for name in ("neg", "abs", "relu", "floor", "ceil", "round", "sign", "sgn", "isnan"):
    elementwise(name, getattr(torch, name), 1, NUMBERS)
for name in ("add", "mul", "div", "maximum", "minimum", "logical_and", "logical_or"):
    elementwise(name, getattr(torch, name), 2, EVERY_DTYPE, mixed=True)
for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    comparison = getattr(torch, name)
    elementwise(name, comparison, 2, EVERY_DTYPE, mixed=True)
    elementwise(f"{name} number", lambda x, f=comparison: (f(x, 1), f(x, 0.5)), 1, NUMBERS)
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    bitwise = getattr(torch, name)
    elementwise(name, lambda x, y, f=bitwise: (f(x, y), f(x, True)), 2, WHOLE)
for name in ("add", "sub", "rsub", "mul", "div"):
    overload = getattr(aten, name).Scalar
    elementwise(f"{name} number", lambda x, f=overload: f(x, 3), 1, NUMBERS)
ACTIVATIONS = {
    "relu": functional.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "mish": functional.mish,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
    "elu": lambda x: functional.elu(x, 0.7),
    "elu in place": lambda x: functional.elu(x * 1, inplace=True),
    "softplus": lambda x: functional.softplus(x, 2, 10),
    "huber": lambda x: aten.huber_loss(x, x.new_ones(x.shape), 0, 0.7),
}
for name, function in ACTIVATIONS.items():
    elementwise(name + " values", function, 1, FLOAT, special=True)
    elementwise(name + " gradient", with_gradient(function), 2, FLOAT, special=False, atol=1e-5)
elementwise("sub", torch.sub, 2, NUMBERS, mixed=True)
elementwise("rsub", aten.rsub.Tensor, 2, NUMBERS)
elementwise("alpha", lambda x, y: (x.add(y, alpha=2), x.sub(y, alpha=2)), 2, NUMBERS)
elementwise("not", lambda x: (~x, x.logical_not()), 1, WHOLE)
elementwise("large integers", lambda x: (x + (2**60 + 1), x * 3 > 2**53), 1, (torch.int64,))
elementwise("addcmul", lambda x, y, z: x.addcmul(y, z, value=0.5), 3, FLOATS, atol=1e-5)
elementwise("addcdiv", lambda x, y, z: x.addcdiv(y, z, value=-2), 3, FLOATS)
elementwise("lerp", torch.lerp, 3, FLOATS, special=False, atol=2e-5)
elementwise("lerp number", lambda x, y: (x.lerp(y, 0.1), x.lerp(y, 1)), 2, FLOATS, atol=2e-6)
elementwise("clamp", lambda x: (x.clamp(0, 2), x.clamp(min=1), x.clamp(max=0.5)), 1, NUMBERS)
elementwise("clamp sides", lambda x: (x.clamp_min(1), x.clamp_max(2)), 1, NUMBERS)
elementwise("clamp to NaN", lambda x: x.clamp(min=math.nan), 1, FLOATS)
elementwise(
    "clamp tensors", lambda x, y, z: (x.clamp(y, z), x.clamp_min(y), x.clamp_max(z)), 3, NUMBERS
)
elementwise("pow", lambda x: [x**p for p in (0, 1, 2, 3, 4)], 1, NUMBERS)
elementwise("pow roots", lambda x: [x**p for p in (0.5, -0.5, -1, -2)], 1, FLOATS)
elementwise("sin and cos", lambda x: (x.sin(), x.cos()), 1, FLOAT, special=False)
elementwise("remainder", lambda x: x % 7, 1, (torch.int64,))
elementwise("remainder of floats", lambda x: x % math.tau, 1, FLOAT, special=False)
elementwise("shifts", lambda x: (x << 3, x >> 5), 1, (torch.int32, torch.int64))
elementwise("where", lambda x, y, z: torch.where(z > 0, x, y), 3, EVERY_DTYPE, mixed=True)
elementwise("where number", lambda x: torch.where(x > 0, x, 0), 1, NUMBERS)
elementwise("masked_fill", lambda x, y: x.masked_fill(y > 0, 2), 2, NUMBERS)
elementwise("masked_fill tensor", lambda x, y: x.masked_fill(y > 0, y.flatten()[0]), 2, NUMBERS)
elementwise("in place", lambda x, y: x.clone().mul_(y).add_(y).clamp_(max=3), 2, FLOATS, mixed=True)
elementwise("to", lambda x: [x.to(dtype) for dtype in EVERY_DTYPE], 1, WHOLE)
elementwise("to float", lambda x: (x.float(), x.double(), x.bool()), 1, FLOATS)
elementwise("to whole", lambda x: [x.to(dtype) for dtype in INTEGERS], 1, FLOATS, special=False)
elementwise("fill", lambda x: (x.clone().fill_(3), x.clone().fill_(x.flatten()[0])), 1, NUMBERS)
elementwise("zero", lambda x: (x.clone().zero_(), torch.empty_like(x).copy_(x)), 1, EVERY_DTYPE)


@case("create")
def create(draw):
    shape = draw.shape()
    x = draw.tensor(shape, draw.choice(EVERY_DTYPE))
    size = draw.randint(1, 20)
    return lambda: (
        *(make(shape, dtype=x.dtype) for make in (torch.zeros, torch.ones)),
        *(make(x) for make in (torch.zeros_like, torch.ones_like)),
        *(make(shape) for make in (x.new_zeros, x.new_ones)),
        *(make(shape).fill_(1) for make in (x.new_empty, torch.empty)),
        torch.full(shape, 2.5),
        torch.full_like(x, 1),
        x.new_full(shape, 1),
        torch.arange(size),
        torch.arange(3, size + 3, dtype=torch.float32),
        torch.arange(2**60, 2**60 - 2 * size, -2),
        torch.eye(size),
        torch.eye(size, 3, dtype=torch.bool),
    )


def reduction(name, function, dtypes, several=False, least=0, special=None, **tolerances):
    @case(name, **tolerances)
    def make(draw):
        x = draw.tensor(draw.shape(least, 4), draw.choice(dtypes), special)
        axes = draw.sample(range(-x.dim(), 0), draw.randint(1, x.dim())) if x.dim() else [0]
        keep = draw.random() < 0.5
        return lambda: function(x, axes if several else axes[0], keep)


SUMS = {"rtol": 1e-5, "atol": 2e-4}
reduction("sum", lambda x, axes, keep: (x.sum(axes, keep), x.sum()), EVERY_DTYPE, True, **SUMS)
reduction("mean", lambda x, axes, keep: (x.mean(axes, keep), x.mean()), FLOATS, True, **SUMS)
reduction("amax", lambda x, *how: (x.amax(*how), x.amin(*how), x.max(), x.min()), EVERY_DTYPE, True)
reduction("any", lambda x, *how: (x.any(*how), x.all(*how), x.any(), x.all()), (*FLOAT, torch.bool))
reduction("argmax", lambda x, *how: (x.argmax(*how), x.argmin(*how), x.argmax()), NUMBERS)
reduction("max", lambda x, *how: (*x.max(*how), *x.min(*how)), NUMBERS)
reduction("logsumexp", torch.logsumexp, FLOAT, True, atol=2e-6)
reduction("softmax", lambda x, axis, _: (x.softmax(axis), x.log_softmax(axis)), FLOAT, atol=2e-6)


@case("norm", **SUMS)
def norm(draw):
    x = draw.tensor(
        [*draw.shape(0, 2), draw.choice((1, 2, 9, 40))], draw.choice(FLOATS), special=False
    )
    return lambda: (torch.linalg.vector_norm(x), torch.linalg.vector_norm(x, dim=-1))


@case("softmax gradient", **SUMS)
def softmax_gradient(draw):
    shape = draw.shape(1)
    axis = draw.randrange(len(shape))
    x, slope = (draw.tensor(shape, special=False) for _ in range(2))
    both = with_gradient(lambda x: x.softmax(axis) + x.log_softmax(axis))
    return lambda: both(x, slope)


@case("layer norm", rtol=1e-3, atol=1e-3)
def layer_norm(draw):
    normalized = [*draw.shape(0, 1), draw.randint(3, 40)]
    shape = [*draw.shape(0, 1), *normalized]
    slope = draw.tensor(shape, special=False)
    shapes = [shape, normalized, normalized][: draw.randint(1, 3)]
    inputs = [draw.tensor(x, special=False).detach().requires_grad_() for x in shapes]

    def run():
        y = functional.layer_norm(inputs[0], normalized, *inputs[1:], eps=1e-2)
        return y, *torch.autograd.grad(y, inputs, slope)

    return run


@case("join")
def join(draw):
    shape = draw.shape(1)
    axis = draw.randrange(-len(shape), len(shape))
    same = [draw.tensor(shape, draw.choice(NUMBERS)) for _ in range(draw.randint(1, 3))]
    short = same[0].narrow(axis, 0, draw.randint(0, shape[axis]))
    return lambda: (torch.cat([short, *same], axis), torch.stack(same, axis))


@case("slice gradient")
def slice_gradient(draw):
    x = draw.tensor(draw.shape(1))
    part = slice(draw.choice((None, 0, -1)), draw.choice((None, 100)), draw.choice((1, 2)))
    index = draw.randrange(-len(x), len(x))
    slope = draw.tensor([])
    functions = with_gradient(lambda x: x[..., part]), with_gradient(lambda x: x[index])
    return lambda: [y for function in functions for y in function(x, slope)]


@case("pad")
def pad(draw):
    x = draw.tensor(draw.shape(1), draw.choice(NUMBERS))
    widths = [draw.randint(0, 3) for _ in range(2 * draw.randint(1, x.dim()))]
    return lambda: functional.pad(x, widths, value=2)


@case("gather")
def gather(draw):
    x = draw.tensor(draw.shape(1), draw.choice(EVERY_DTYPE))
    axis = draw.randrange(-x.dim(), x.dim())
    shape = [draw.randint(1, size) for size in x.shape]
    shape[axis] = draw.randint(1, 20)
    index = draw.tensor(shape, torch.int64).remainder_(x.shape[axis])
    row = draw.tensor([shape[axis]], torch.int32).remainder_(x.shape[axis])
    return lambda: (x.gather(axis, index), x.index_select(axis, row))


@case("scatter_add")
def scatter_add(draw):
    lead = draw.choice([(), (3,), (2, 2)])
    rows, places, width = draw.choice([1, 7, 40]), draw.choice([1, 5]), draw.choice([1, 8, 19])
    x = draw.tensor((*lead, rows, width), torch.float32, False)
    old = draw.tensor((*lead, places, width), torch.float32, False).contiguous()
    index = (torch.arange(x[..., 0].numel()) ** 2 % places).view(*lead, rows, 1).expand_as(x)
    return lambda: (old.scatter_add(-2, index, x), old.gather(-2, index))


@case("index_copy")
def index_copy(draw):
    rows = draw.tensor(draw.shape(1), draw.choice(EVERY_DTYPE))
    places = len(rows) + draw.randint(0, 5)
    index = torch.tensor(draw.sample(range(places), len(rows)))
    return lambda: rows.new_ones(places, *rows.shape[1:]).index_copy_(0, index, rows)


def product(draw):
    batch = [draw.randint(1, 3)] if draw.random() < 0.5 else []
    rows, depth, columns = (draw.choice((1, 2, 3, 4, 6, 13, 16, 17, 40, 64, 70)) for _ in range(3))
    left = draw.tensor([*batch, rows, depth], special=False)
    right = draw.tensor([*batch, depth, columns], special=False)
    if draw.random() < 0.3:
        left[..., 0, -1] = draw.choice((math.nan, math.inf))
    if batch and draw.random() < 0.3:
        left = left[:1].expand_as(left)
    bias = draw.broadcastable([*batch, rows, columns], special=False)
    plain, biased = (torch.bmm, torch.baddbmm) if batch else (torch.mm, torch.addmm)
    return lambda: (plain(left, right), biased(bias, left, right))


for number in range(10):  # since they take several forms
    case(f"product {number}", rtol=1e-5, atol=5e-4)(product)


def convolution(draw):
    axes = draw.randint(1, 2)
    count, channels, filters = (draw.choice((1, 2, 3, 16, 17)) for _ in range(3))
    window, stride, dilation = ([draw.randint(1, most) for _ in range(axes)] for most in (3, 3, 2))
    padding = [draw.randint(0, 2) for _ in range(axes)]
    sides = [draw.randint(5, 9) for _ in range(axes)]
    shapes = [[count, channels, *sides], [filters, channels, *window], [filters]]
    inputs = [draw.tensor(x, special=False) for x in shapes[: draw.randint(2, 3)]]
    if draw.random() < 0.5:
        inputs[:2] = [x.movedim(1, -1).contiguous().movedim(-1, 1) for x in inputs[:2]]
    inputs = [x.detach() for x in inputs]
    learned = [x.requires_grad_() for x in draw.sample(inputs, draw.randint(1, len(inputs)))]
    function = (functional.conv1d, functional.conv2d)[axes - 1]
    apply = functools.partial(function, *inputs, stride=stride, padding=padding, dilation=dilation)
    slope = draw.tensor(list(apply().shape), special=False)

    def run():
        y = apply()
        return y, *torch.autograd.grad(y, learned, slope)

    return run


for number in range(3):
    case(f"convolution {number}", rtol=1e-5, atol=2e-3)(convolution)


def examples(name, seed):
    return [CASES[name][0](Draw(f"{name} {seed} {number}")) for number in range(EXAMPLES)]


@each_processor
@pytest.mark.parametrize("name", CASES)
def test_a_lowering_equals_pytorch(name, processor):
    compare(examples(name, processor.lanes), processor, **CASES[name][1])


@functools.cache
def trace_of_every_case():
    cases = [case for name in CASES for case in examples(name, 8)]
    return trace(lambda: [case() for case in cases])


def test_every_lowering_has_a_case():
    used = {overload_name(call.operation) for call in trace_of_every_case().calls}
    assert set(LOWERINGS) <= used


@pytest.mark.skipif("+sse2" not in host().features, reason="needs LLVM for x86")
def test_avx512_code_is_generated_also_where_it_cannot_run():
    cases = [
        examples(name, 0)[0] for name in CASES if name.startswith(("product", "softmax", "arg"))
    ]
    like_avx512 = type(host())(host().name, host().features, 16, 32)
    plan = compare(cases, like_avx512, rtol=1e-4, atol=1e-3)
    kernels = [step.kernel for step in plan.steps if isinstance(step, Launch)]
    texts = [definition(kernel, f"k{i}", X86["avx512"]) for i, kernel in enumerate(kernels)]
    assert MachineCode(texts, X86["avx512"]).address("k0")


@each_processor
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "atanh"])
def test_an_elementary_function_is_accurate_over_all_of_float32(name, processor):
    x = torch.arange(-(2**31), 2**31, 9973).int().view(torch.float32)
    function = getattr(torch, name)
    found = torch.empty_like(x)
    Plan(trace(lambda: found.copy_(function(x))), processor)()
    exact = function(x.double()).float()
    torch.testing.assert_close(found, exact, rtol=5e-7, atol=2e-38, equal_nan=True)


@each_processor
@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_sine_and_cosine_are_accurate_up_to_large_angles(function, processor):
    sizes = torch.logspace(-30, 8, 100_000)
    x = torch.cat([sizes, -sizes, torch.tensor([0, math.inf, math.nan])])
    found = torch.empty_like(x)
    Plan(trace(lambda: found.copy_(function(x))), processor)()
    exact = function(x.double()).float()
    torch.testing.assert_close(found, exact, rtol=5e-7, atol=2e-8, equal_nan=True)


@each_processor
def test_a_long_sum_loses_no_more_than_pytorch(processor):
    x = torch.full((3_000_000,), 0.1)
    compare([x.sum, lambda: x.view(-1, 30).sum(0)], processor)


def test_large_products_and_unknown_operations_run_on_pytorch_within_the_plan():
    draw = Draw(0)
    large = draw.tensor([256, 256], special=False)
    image, weight = (draw.tensor(x, special=False) for x in ([2, 4, 9, 9], [4, 2, 3, 3]))
    small = torch.arange(6, dtype=torch.uint8)
    cases = [
        lambda: torch.addmm(large[0], large + 1, large).relu(),
        lambda: (large[None] @ large[None].mT) * 2,
        lambda: functional.conv2d(image * 2, weight, groups=2).tanh(),
        lambda: [x + 1 for x in (large * 2).sort()],
        lambda: large.clone().cumsum_(0).neg(),
        lambda: (large.half() + 1, large.double().exp(), large**1.5, small == 300),
        lambda: (large[:0].sum(0), large[:0] + 1, large[:, :0] @ large[:0]),
    ]
    without_avx512 = dataclasses.replace(host(), lanes=min(host().lanes, 8))
    plan = compare(cases, without_avx512, lowered=False, rtol=1e-5, atol=1e-5)
    assert any(isinstance(step, Launch) for step in plan.steps)


@pytest.mark.parametrize("bad", [-1, 5, 2**40])
def test_an_index_out_of_range_raises_as_in_eager_code(bad):
    x = torch.arange(5.0)
    index = torch.zeros(20, dtype=torch.int64)
    out = torch.zeros(20)
    plan = Plan(trace(lambda: out.copy_(x.gather(0, index))))
    index[13] = bad
    with pytest.raises(IndexError):
        plan()


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_row_is_never_copied_to_a_place_out_of_range(bad):
    out = torch.zeros(5, 3)
    index = torch.zeros(1, dtype=torch.int64)
    plan = Plan(trace(lambda: out.index_copy_(0, index, torch.ones(1, 3))))
    index[0] = bad
    with pytest.raises(IndexError):
        plan()
    assert not out.any()


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_row_is_never_read_from_or_added_to_its_neighbour_in_a_batch(bad):
    x = torch.ones(3, 5, 16)
    index = torch.zeros(3, 5, 1, dtype=torch.int64)
    plans = [
        Plan(trace(lambda: x.copy_(x.gather(1, index.expand_as(x))))),
        Plan(trace(lambda: x.copy_(x.scatter_add(1, index.expand_as(x), x + 1)))),
    ]
    index[1, 2] = bad
    for plan in plans:
        assert plan.is_native
        with pytest.raises(IndexError):
            plan()


@pytest.mark.parametrize("uses_pytorch", [False, True])
def test_a_plan_repeats_its_steps_in_order(uses_pytorch):
    x = torch.ones(3)
    plan = Plan(trace(lambda: x.copy_((x.cummax(0)[0] if uses_pytorch else x) * 2 + 1)))
    plan(4)
    assert plan.is_native != uses_pytorch
    assert x.tolist() == [31] * 3


def test_large_products_stay_native_with_avx512_on_amds_processors():
    left, right = (Draw(seed).tensor([256, 256], special=False) for seed in range(2))
    out = torch.empty(256, 256)
    recorded = trace(lambda: out.copy_(left @ right))
    for name, is_native in (("znver5", True), ("skylake-avx512", False)):
        statements = lower(recorded, Processor(name, "", lanes=16, registers=32))
        assert any(isinstance(x, LibraryCall) for x in statements) != is_native
    Plan(recorded)()
    torch.testing.assert_close(out, (left.double() @ right.double()).float(), rtol=0, atol=1e-3)
