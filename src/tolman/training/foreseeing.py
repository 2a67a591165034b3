"""Test a model against replay: its error by horizon, and a picture of what it imagines."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tolman.algorithms.base import Algorithm
from tolman.algorithms.foresight import Foresight
from tolman.data.uniform import Uniform
from tolman.storage.imagined import draw_imagined
from tolman.training.learner import Learner, training_window

STEPS, WINDOWS = 18, 64
HORIZONS = (1, 2, 4, 8, 16)


class Foreseer:
    """It draws from a stream of its own, so training is the same with and without it."""

    def __init__(self, algorithm: Algorithm[Any], learner: Learner) -> None:
        self._algorithm, self._store = algorithm, learner.store
        window = dataclasses.replace(training_window(algorithm), length=STEPS)
        self._view = learner.new_view(WINDOWS, window)

    @torch.no_grad()
    def _look(self) -> tuple[Foresight, Tensor]:
        """Also gives `[rows, B]` flags for the rows in their window's first episode."""
        algorithm, view, anchors = self._algorithm, self._view, np.zeros(WINDOWS, np.int64)
        Uniform(self._store, view.window.history, algorithm.setup.clock.steps).draw(anchors)
        view.read(anchors, algorithm.reward_factor)
        batch = algorithm.perceive(view.batch())
        foresight = algorithm.foresee(batch)
        assert foresight is not None
        return foresight, torch.cat([batch.valid[:1], batch.valid]).cumprod(0) > 0

    def errors(self) -> dict[str, float]:
        """Root mean squares, in the units that the networks read."""
        if not self._algorithm.updates:
            return {}
        foresight, within = self._look()
        gaps = [(x - foresight.real[name]).flatten(2) for name, x in foresight.imagined.items()]
        squares = torch.cat(gaps, 2).square().mean(2)
        rows = {ahead: foresight.shown - 1 + ahead for ahead in HORIZONS}
        return {
            f"prediction_error.{ahead}": float(squares[row][within[row]].mean().sqrt())
            for ahead, row in rows.items()
            if within[row].any()
        }

    def draw(self, path: Path) -> None:
        if self._algorithm.updates:
            foresight, within = self._look()
            lengths = within.sum(0)
            longest = lengths.argsort(descending=True, stable=True)[:3].tolist()
            name = max(foresight.real, key=lambda name: foresight.real[name].dim())
            both = foresight.real[name], foresight.imagined[name]
            pairs = [[x[: lengths[b], b].cpu().numpy() for x in both] for b in longest]
            draw_imagined(path, name, pairs, foresight.shown)
