"""The steady speed of a training run, measured from inside it."""

from __future__ import annotations

import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tolman
from tolman.training.callbacks import Callback, Run

SECONDS = 1.5
SETTLED = 3, 10  # rounds and updates, by which everything has been compiled


class Stopwatch(Callback):
    """Times whole rounds of learning once the run has settled, and then stops the run."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._rounds = 0
        self._steps = -1
        self.laps: list[tuple[int, int, float]] = []  # steps, updates and time as each round began

    def on_update(self, run: Run) -> None:
        if run.steps == self._steps:
            return
        self._steps = run.steps
        self._rounds += 1
        if self._rounds >= SETTLED[0] and run.updates >= SETTLED[1]:
            self.laps.append((run.steps, run.updates, self._clock()))
            if self.laps[-1][2] - self.laps[0][2] > SECONDS:
                run.stop()


def time_training(
    algorithm: str, task: str, clock: Callable[[], float], settings: dict[str, Any]
) -> dict[str, float]:
    """Train briefly, and return the steps a second and the updates a step."""
    watch = Stopwatch(clock)
    settings = settings | {"eval.every": 0, "quiet": True, "checkpoint.replay": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stderr(io.StringIO()) as warned,
    ):
        out = Path(folder, "run")
        tolman.train(algorithm, task, out=out, callbacks=[watch], **settings)
    if "eagerly" in warned.getvalue() or len(watch.laps) < 2:
        raise RuntimeError(f"{algorithm} did not compile, or did not learn: {warned.getvalue()}")
    first, last = watch.laps[0], watch.laps[-1]
    steps = last[0] - first[0]
    return {
        "speed": round(steps / (last[2] - first[2]), 1),
        "updates_per_step": round((last[1] - first[1]) / steps, 4),
    }
