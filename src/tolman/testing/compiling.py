"""Checks that an algorithm's traces, and their compiled code, do what its Python does."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch

from tolman.algorithms.trainable import Update
from tolman.collect.collector import Collector
from tolman.compiler.errors import TraceError
from tolman.compiler.replay import replay
from tolman.config.merging import Settings
from tolman.runtime import state
from tolman.runtime.functions import Body, Function, Results, Runtime, Traced
from tolman.runtime.noise import Noise
from tolman.testing.rounding import assert_rounds_like_eager, exact_outputs, outputs_after
from tolman.testing.subject import HISTORY, AlgorithmUnderTest, ManualSession

STEPS = 32
ROUNDS = 4  # of learning, in which an update that is delayed comes twice


def _settings(subject: AlgorithmUnderTest) -> Settings:
    """Settings with memory and history, under which rounding errors stay small.

    Adam divides a gradient by its own size, so a small epsilon would magnify its rounding.
    """
    return subject.memory | HISTORY | subject.layout() | {"algo.optimizer_eps": 1e-3}


def _assert_trace_holds(traced: Traced, body: Body, noise: Noise) -> list[torch.Tensor]:
    """Compare a trace with its body on the current inputs, and return the body's outputs.

    The trace's noise is left filled with what `noise` will draw next.
    """
    random_state = noise.generator.bit_generator.state

    def run_eagerly() -> None:
        for name, value in (body(noise) or {}).items():
            traced.results[name].copy_(value)

    eager = outputs_after(traced.trace, run_eagerly)
    noise.generator.bit_generator.state = random_state
    traced.noise.refill()
    noise.generator.bit_generator.state = random_state
    replayed = outputs_after(traced.trace, lambda: replay(traced.trace))
    torch.testing.assert_close(replayed, eager, rtol=2e-3, atol=2e-5)
    return eager


class _Retracing:
    """A feed that traces each update on one batch and weights, and tries the trace on others."""

    def __init__(self, bench: ManualSession) -> None:
        self._bench = bench

    def run(self, update: Update) -> None:
        """Trace the update, then compare trace and eager code on other rows and weights."""
        bench = self._bench
        runtime = bench.session.runtime
        noise = Noise(np.random.default_rng(0), runtime.device)
        reader = bench.every_row()
        feed = bench.learner.new_feed(reader)
        body = feed.body(update)
        try:
            traced = Traced(body, noise, feed.subjects(update))
        except TraceError as error:
            raise AssertionError(f"The update cannot be traced: {error}.") from error
        buffer = bench.learner.buffer
        reader.read(np.random.default_rng(0).integers(buffer.oldest, buffer.count, reader.width))
        bench.disturb()
        before = copy.deepcopy(state.weights(bench.algorithm))
        start = outputs_after(traced.trace, lambda: None)
        eager = _assert_trace_holds(traced, body, noise)
        assert not all(map(torch.equal, start, eager)), "The update changes nothing."
        for name, weight in state.weights(bench.algorithm).items():
            assert torch.equal(weight, before[name]), f"The trace misses a change to {name}."


def check_trace(subject: AlgorithmUnderTest) -> None:
    """The update traces, and its trace does what the eager update does."""
    env = subject.noisy(subject.hardest_kind, subject.observations())
    with subject.bench(env, _settings(subject)) as bench:
        bench.collect(STEPS)
        bench.learn()
        bench.disturb()
        bench.algorithm.updates = 0  # no step is delayed
        bench.algorithm.learn(_Retracing(bench))


class _CompiledCallChecker:
    """Stands in for `Function.__call__`, and checks each function's first compiled call."""

    def __init__(self) -> None:
        self.checked: set[str] = set()
        self._call: Callable[[Function], Results | None] = Function.__call__

    def renew(self) -> None:
        """Check every function again on its next call."""
        self.checked.clear()

    def __call__(self, function: Function) -> Results | None:
        traced = function.traced
        if (
            traced is not None
            and function.key not in self.checked
            and not traced.snapshot.first_change()
        ):
            self.checked.add(function.key)
            eager = _assert_trace_holds(traced, function.body, function.noise)
            compiled = outputs_after(traced.trace, function.compiled)
            for triple in zip(compiled, eager, exact_outputs(traced.trace), strict=True):
                assert_rounds_like_eager(*triple, function.key)
        return self._call(function)


def _fail(message: str) -> None:
    raise AssertionError(message)


def check_compile(subject: AlgorithmUnderTest) -> None:
    """Every policy, preparation and update of a run compiles, and rounds as well as eager code."""
    env = subject.noisy(subject.hardest_kind, subject.observations())
    checker = _CompiledCallChecker()

    def new_runtime(model: Any) -> Runtime:
        return Runtime(model.device, True, _fail)

    with (
        mock.patch.object(Function, "__call__", lambda function: checker(function)),
        mock.patch("tolman.assembly.model.Model.new_runtime", new_runtime),
        subject.bench(env, _settings(subject)) as bench,
    ):
        session = bench.session
        for number in range(1, ROUNDS + 1):
            bench.collect(number * STEPS)
            session.follow_warmup()
            bench.learn()
            if number == 1:  # what was compiled for these weights must hold for others
                bench.disturb()
                checker.renew()
        assert checker.checked, "Nothing was compiled."
        greedy = Collector(session.env, session.model.policies, session.runtime, seed=None)
        greedy.reset(0)
        for _ in range(3):
            greedy.step()
        assert not session.runtime.changes, f"Compiled anew: {', '.join(session.runtime.changes)}."
