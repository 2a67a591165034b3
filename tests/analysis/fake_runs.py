"""Run folders with made-up scores."""

import json
from pathlib import Path

import yaml


def fake_run(folder, scores, algorithm="ppo", env="CartPole-v1", every=1000, **settings):
    """Evaluations give `scores`, and the training return is one less."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    (folder / "run.json").write_text('{"format": 1}')
    config = {"algorithm": algorithm, "env": {"id": env}, "seed": 0} | settings
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    points = [(every * (index + 1), float(score)) for index, score in enumerate(scores)]
    lines = ["step,mean_return", *(f"{step},{score}" for step, score in points)]
    (folder / "evaluations.csv").write_text("".join(f"{line}\n" for line in lines))
    rows = [{"step": step, "return": score - 1, "entropy": 0.5} for step, score in points]
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return folder
