"""Speed on a CUDA device beside its machine's processor: python -m benchmarks.gpu [NAME ...].

A speed is steps for each second of wall time, at the defaults, over whole rounds of learning.
"""

from __future__ import annotations

import sys
import time
from typing import Any

import torch

from benchmarks.records import save
from benchmarks.stopwatch import time_training
from tolman.core.process import tune_allocator

SHORT_WARMUP = {"steps": 1_000_000, "replay.warmup": 300}
WORKLOADS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "dqn-cartpole": ("dqn", "CartPole-v1", SHORT_WARMUP),
    "ppo-halfcheetah": ("ppo", "HalfCheetah-v4", {"steps": 1_000_000}),
    "sac-halfcheetah": ("sac", "HalfCheetah-v4", SHORT_WARMUP),
    "crossq-halfcheetah": ("crossq", "HalfCheetah-v4", SHORT_WARMUP),
    "dreamerv3-pendulum": ("dreamerv3", "Pendulum-v1", SHORT_WARMUP),
    "dqn-breakout": ("dqn", "ALE/Breakout-v5", SHORT_WARMUP | {"replay.capacity": 20_000}),
    "ppo-4096-quadcopters": ("ppo", "tolman/TensorQuadcopter-v0", {"envs": 4096, "steps": 10**9}),
    "sac-4096-pendulums": ("sac", "tolman/TensorPendulum-v0", {"envs": 4096, "steps": 10**9}),
}
MODES = {
    "graphs": {"device": "cuda"},
    "eager": {"device": "cuda", "compile": "off"},
    "processor": {"device": "cpu"},
}


def measure(name: str) -> None:
    algorithm, task, settings = WORKLOADS[name]
    speeds = {
        mode: time_training(algorithm, task, time.perf_counter, settings | choice)["speed"]
        for mode, choice in MODES.items()
    }
    save(f"gpu/{name}", speeds | {"gpu": torch.cuda.get_device_name()})


if __name__ == "__main__":
    tune_allocator()
    for chosen in sys.argv[1:] or WORKLOADS:
        measure(chosen)
