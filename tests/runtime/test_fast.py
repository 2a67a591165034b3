import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.toy_runs import train, weights
from tolman.algorithms.value_based.dqn import DQN
from tolman.runtime import backends
from tolman.runtime.fast import Runtime
from tolman.runtime.noise import Noise

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOLMAN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def graphs_run_uncompiled(monkeypatch):
    def interpret(recorded, on_miss):
        module = torch.no_grad()(recorded.module())
        return lambda: module(*recorded.inputs)

    monkeypatch.setattr(backends, "compile_for_cpu", interpret)


def test_without_a_compiler_the_run_says_so_once_and_equals_an_eager_one(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    agent = train("dqn", compile="on")
    (line,) = capsys.readouterr().err.splitlines()
    assert "eagerly" in line and "no-such-compiler" in line
    assert torch.equal(weights(agent), weights(train("dqn")))


class Peeking(DQN):
    def update(self, batch, noise):
        noise.normal((1,))
        super().update(batch, noise)
        self.log(peek=batch.reward.sum() * batch.reward.sum().item())


def test_an_update_that_cannot_be_traced_falls_back_unharmed(graphs_run_uncompiled, capsys):
    agent = train(Peeking, compile="on")
    (line,) = capsys.readouterr().err.splitlines()
    assert "Cannot compile the update" in line
    assert torch.equal(weights(agent), weights(train(Peeking)))


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac"])
def test_a_run_on_traced_graphs_equals_an_eager_one(algorithm, graphs_run_uncompiled, capsys):
    runs = (train(algorithm, "CartPole-v1", steps=32, compile=choice) for choice in ("on", "off"))
    assert_close(*map(weights, runs))
    assert capsys.readouterr().err == ""


def test_with_compile_off_a_breakpoint_in_a_loss_is_hit_on_every_update(monkeypatch):
    rewards = []

    class Debugged(DQN):
        def update(self, batch, noise):
            breakpoint()
            super().update(batch, noise)

    def look():
        rewards.append(sys._getframe(1).f_locals["batch"].reward.mean().item())

    monkeypatch.setattr(sys, "breakpointhook", look)
    agent = train(Debugged, compile="off", algo__normalize_reward=False)
    assert rewards == [1] * agent.updates != []


def descend(compiling):
    """The weights after three noisy steps, and all that the runtime said."""
    weight, said = torch.eye(2), []

    def body(noise):
        weight.sub_(0.1 * (weight @ noise.normal((2, 2))).tanh())

    runtime = Runtime(CPU, compiling, said.append, said.append)
    step = runtime.function(body, Noise(np.random.default_rng(0), CPU), "the step")
    for _ in range(3):
        step()
    return weight, said


@pytest.mark.skipif(not shutil.which(os.environ.get("CXX", "g++")), reason="needs a C++ compiler")
def test_compiled_code_equals_eager_is_cached_and_is_rebuilt_if_damaged(monkeypatch):
    expected, _ = descend(compiling=False)

    def check(notices):
        weight, said = descend(compiling=True)
        assert_close(weight, expected)
        assert [text.split()[0] for text in said] == notices

    check(["Compiling"])
    (entry,) = Path("cache").iterdir()
    sound = entry.read_bytes()
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        check([])
    monkeypatch.setattr(backends, "_build", lambda trace, path: path.write_bytes(sound))
    for damaged in (b"", sound[: len(sound) // 2]):
        entry.write_bytes(damaged)
        check(["Compiling"])
