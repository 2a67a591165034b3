import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tolman.compiler.cuda import capture
from tolman.compiler.errors import TraceError
from tolman.compiler.plan import Plan
from tolman.compiler.replay import replay
from tolman.compiler.trace import trace
from tolman.runtime.functions import Traced
from tolman.runtime.noise import Noise


def test_tracing_changes_nothing_and_the_graph_reads_its_inputs_afresh():
    x = torch.tensor([1.0, 2.0])
    total = torch.zeros(2)
    rate = torch.tensor(2.0)
    recorded = trace(lambda: total.add_(rate * x + torch.tensor(0.5)))
    assert total.tolist() == [0, 0]
    replay(recorded)
    rate.fill_(10)
    replay(recorded)
    assert total.tolist() == [13, 25]


def test_gradients_and_views_of_one_buffer_are_traced():
    flat = torch.arange(8.0)
    weight = flat[:6].view(2, 3).T.requires_grad_()
    odd = flat[1::2]

    def descend():
        (gradient,) = torch.autograd.grad(weight.square().sum() / 4, weight)
        with torch.no_grad():
            weight.sub_(gradient)
            odd.neg_()

    recorded = trace(descend)
    replay(recorded)
    assert len(recorded.written) == 1
    assert flat.tolist() == [0, -0.5, 1, -1.5, 2, -2.5, 6, -7]


def test_a_replay_is_right_when_a_kernel_gives_its_result_in_another_layout():
    x = torch.arange(6.0).view(2, 3)
    row = torch.zeros(3)
    recorded = trace(lambda: row.copy_(x.neg()[1]))
    by_columns = dataclasses.replace(recorded.calls[0], operation=lambda x: -x.T.contiguous().T)
    assert by_columns.operation(x).stride() == (1, 2)
    replay(dataclasses.replace(recorded, calls=[by_columns, *recorded.calls[1:]]))
    assert row.tolist() == [-3, -4, -5]


IMPURE = {
    "item": lambda x: x.sum().item(),
    "branch": lambda x: 1 if x.sum() > 0 else 2,
    "mask": lambda x: x[x > 0].sum(),
    "nonzero": lambda x: x.nonzero().sum(),
    "randn": lambda x: torch.randn(2),
    "dropout": lambda x: torch.nn.functional.dropout(x),
    "list": lambda x: torch.tensor([1.0, 2.0]),
    "tolist": lambda x: x.tolist()[0],
    "numpy": lambda x: float(x.numpy().sum()),
    "asarray": lambda x: float(np.asarray(x).sum()),
    "backward": lambda x: x.detach().requires_grad_().sum().backward() or 1,
    "generator": lambda x: torch.rand(2, generator=torch.Generator()),
    "equal": lambda x: float(torch.equal(x, 2 * x)),
}


@pytest.mark.parametrize("name", IMPURE)
def test_what_a_graph_would_freeze_is_refused_and_its_writes_are_undone(name):
    x = torch.ones(2)
    with pytest.raises(TraceError):
        trace(lambda: x.add_(1).add_(IMPURE[name](x)))
    assert x.tolist() == [1, 1]


def test_a_refused_draw_leaves_pytorchs_generator_as_it_was():
    before = torch.get_rng_state()
    with pytest.raises(TraceError):
        trace(lambda: torch.randn(2))
    assert torch.equal(torch.get_rng_state(), before)


def test_two_tensors_on_one_array_are_refused_if_one_is_written():
    array = np.ones(4, np.float32)
    first = torch.from_numpy(array)
    second = torch.from_numpy(array[1:])
    trace(lambda: first[1:] + second)
    with pytest.raises(TraceError, match="share memory"):
        trace(lambda: first.add_(1) + second.sum())


def test_a_cuda_graph_is_refused_for_a_lasting_tensor_on_the_processor():
    scale = torch.ones(())
    with pytest.raises(TraceError, match="on the processor"):
        capture(trace(lambda: scale * 2))


LAYERS = {
    "attention": lambda: torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
    "batch norm": lambda: torch.nn.BatchNorm1d(3),
    "group norm": lambda: torch.nn.GroupNorm(1, 3),
    "gru": lambda: torch.nn.GRU(8, 5),
    "lstm": lambda: torch.nn.LSTM(8, 5),
    "prelu": lambda: torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.PReLU(), torch.nn.GELU()),
}


@pytest.mark.parametrize("name", LAYERS)
def test_pytorchs_own_layers_train_compiled_as_they_do_eagerly(name):
    def train(compiled):
        torch.manual_seed(0)
        layer = LAYERS[name]()
        x = torch.randn(4, 3, 8)

        def step(noise):
            y = layer(x)
            loss = (y[0] if isinstance(y, tuple) else y).sin().mean()
            gradients = torch.autograd.grad(loss, list(layer.parameters()))
            for parameter, gradient in zip(layer.parameters(), gradients, strict=True):
                parameter.data.sub_(gradient)

        noise = Noise(np.random.default_rng(0), x.device)
        run = Plan(Traced(step, noise, [layer]).trace) if compiled else lambda: step(noise)
        for _ in range(3):
            run()
        return layer.state_dict()

    assert_close(train(compiled=True), train(compiled=False))


def test_a_trace_draws_the_same_noise_as_eager_code():
    out = torch.zeros(3)

    def body(noise):
        out.copy_(noise.normal((3,)) + noise.normal((1,)) + noise.gumbel((3,)))

    staged, eager = (Noise(np.random.default_rng(0), torch.device("cpu")) for _ in range(2))
    traced = Traced(body, staged, [])
    for _ in range(2):
        traced.noise.refill()
        replay(traced.trace)
        found = out.clone()
        body(eager)
        assert_close(found, out, atol=0, rtol=0)
