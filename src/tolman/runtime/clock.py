"""A run's counters, and the scheduled values that follow from them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from tolman.core.schedules import Shape, interpolate
from tolman.core.spaces import Array
from tolman.runtime.staging import Staging


class Clock:
    """Scheduled values are tensors, so a compiled function reads them afresh on each call."""

    def __init__(self, planned_steps: int, device: torch.device) -> None:
        self.steps = 0
        self.episodes = 0
        self._planned = planned_steps
        self._device = device
        self._formulas: dict[str, Callable[[], float]] = {}
        self._tensors: list[Tensor] = []
        self._moving: list[tuple[Callable[[], float], Array, Staging]] = []

    @property
    def progress(self) -> float:
        return min(self.steps / self._planned, 1.0)

    @property
    def tensors(self) -> list[Tensor]:
        return self._tensors

    def schedule(
        self, name: str, shape: Shape, start: float, end: float, over: float = 1, episodes: int = 0
    ) -> Tensor:
        """A scalar that goes from `start` to `end` in `episodes`, or else in `over` of the run."""

        def formula() -> float:
            progress = self.episodes / episodes if episodes else self.progress / over
            return interpolate(shape, start, end, progress)

        staging = Staging({name: ((), np.dtype(np.float32))}, self._device)
        staging.tensors[name].fill_(formula())
        self._formulas[name] = formula
        self._tensors.append(staging.tensors[name])
        if shape != "constant" and start != end:
            self._moving.append((formula, staging.arrays[name], staging))
        return staging.tensors[name]

    def tick(self) -> None:
        """Bring the scheduled tensors up to date with the counters."""
        for formula, array, staging in self._moving:
            array[()] = formula()
            staging.upload()

    def scheduled(self) -> dict[str, float]:
        return {name: formula() for name, formula in self._formulas.items()}
