"""Updates a second of a Dreamer, eager and compiled: python -m benchmarks.recurrence [DEVICE]."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.records import save, steady_speed, tolman

WORDS = (
    "--steps 150 --replay.warmup 50 --algo.update-every 1 --log.every 10 --eval.every 0 --threads 1"
)


def measure(device: str, scratch: Path) -> None:
    found: dict[str, Any] = {}
    for mode in ("off", "on"):
        flags = "--device", device, "--compile", mode, "--out", scratch / mode
        run = tolman("train", "dreamerv3", "CartPole-v1", *WORDS.split(), *flags)
        found[mode] = {
            "updates": round(steady_speed(scratch / mode, 0.5), 1),
            "cpu": round(run["cpu"]),
        }
    name = json.loads((scratch / "on" / "run.json").read_text())["hardware"]["device"]
    save(f"recurrence/{device}", found | {"device": name})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure([*sys.argv[1:], "cpu"][0], Path(folder))
