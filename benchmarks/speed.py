"""Speed beside Stable-Baselines3, on an idle machine: python -m benchmarks.speed [NAME ...]."""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import uuid
from pathlib import Path

from benchmarks.records import HERE, save, steady_speed, timed, tolman
from tolman.core.yaml_text import read_file

REPEATS = 3
# Per workload: the ratio needed, steps that the slower peer runs, steps up to the first update.
WORKLOADS = {
    "dqn-cartpole": (4.0, 6000, 1008),
    "ppo-cartpole": (4.0, 30_720, 1024),
    "sac-pendulum": (1.8, 500, 102),
    "dqn-breakout": (1.5, 1000, 208),
}


def measure(name: str, scratch: Path) -> None:
    needed, peer_steps, first_update = WORKLOADS[name]
    workload = HERE / "workloads" / f"{name}.yaml"
    caches = ("TOLMAN_CACHE", "TORCHINDUCTOR_CACHE_DIR", "NUMBA_CACHE_DIR", "TMPDIR")
    empty = dict.fromkeys(caches, str(scratch))

    def ours(*flags: object) -> tuple[float, Path]:
        out = scratch / uuid.uuid4().hex
        return tolman("train", "--config", workload, "--out", out, *flags, env=empty)["wall"], out

    def peer(threads: int, steps: int) -> dict[str, float]:
        words = (workload, threads, steps)
        return timed([sys.executable, "-m", "benchmarks.peer", *map(str, words)])

    cold, warm = (ours("--steps", first_update)[0] for _ in range(2))
    counts = sorted({1, *(n for n in (2, 4, 8) if n <= (os.cpu_count() or 1))})
    tried = {threads: peer(threads, peer_steps)["speed"] for threads in counts}
    best = max(tried, key=tried.__getitem__)
    speeds, peer_speeds = [], [tried[best]]
    for repeat in range(REPEATS):  # in turns, so that a slow spell of the machine hits both
        speeds.append(steady_speed(run := ours()[1]))
        if repeat:
            peer_speeds.append(peer(best, peer_steps)["speed"])
    eager = steady_speed(ours("--compile", "off", "--steps", peer_steps)[1])
    save(
        f"speed/{name}",
        {
            "needed": needed,
            "ratio": round(statistics.median(speeds) / statistics.median(peer_speeds), 2),
            "tolman": [round(speed, 1) for speed in speeds],
            "tolman_eager": round(eager, 1),
            "tolman_threads": read_file(run / "config.yaml")["threads"],
            "peer": [round(speed, 1) for speed in peer_speeds],
            "peer_threads": best,
            "cold_start": round(cold, 1),
            "warm_start": round(warm, 1),
            "peer_start": round(peer(best, first_update)["wall"], 1),
        },
    )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            measure(chosen, Path(folder))
