"""Speed with two workers and with none, on an idle machine: python -m benchmarks.workers."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

from benchmarks.records import HERE, save, steady_speed, tolman
from benchmarks.slow_env import STEP_SECONDS

NEEDED = 1.6
REPEATS = 2
COPIES, WORKERS = 8, 2
STEPS = 3840  # whole rollouts, of which the last four fifths are timed
ENV = f"{HERE / 'slow_env.py'}:SlowCartPole"


def speed(workers: int, out: Path) -> float:
    flags = ("--steps", STEPS, "--envs", COPIES, "--workers", workers, "--log.every", STEPS // 5)
    tolman("train", "ppo", ENV, *flags, "--eval.every", 0, "--out", out)
    return steady_speed(out)


def measure(scratch: Path) -> None:
    alone, shared = [], []
    for repeat in range(REPEATS):  # in turns, so that a slow spell of the machine hits both
        alone.append(speed(0, scratch / f"alone-{repeat}"))
        shared.append(speed(WORKERS, scratch / f"shared-{repeat}"))
    save(
        "workers",
        {
            "needed": NEEDED,
            "ratio": round(statistics.median(shared) / statistics.median(alone), 2),
            "no_workers": [round(value, 1) for value in alone],
            "two_workers": [round(value, 1) for value in shared],
            "copies": COPIES,
            "step_seconds": STEP_SECONDS,
        },
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
