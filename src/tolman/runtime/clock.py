"""A run's counters, and the scheduled values that follow from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from tolman.core.schedules import Shape, interpolate
from tolman.runtime.staging import Staging


class _Schedule:
    """A scalar tensor that moves from `start` to `end`.

    That takes `episodes` episodes or, if that is 0, the part of the run from the fraction `after`
    to the fraction `over`.
    """

    def __init__(
        self,
        shape: Shape,
        start: float,
        end: float,
        over: float,
        after: float,
        episodes: int,
        device: torch.device,
    ) -> None:
        self.value_at = functools.partial(interpolate, shape, start, end)
        self.over = over
        self.after = after
        self.episodes = episodes
        self.progress = math.nan  # at which the tensor was last set
        self._staging = Staging({"value": ((), np.dtype(np.float32))}, device)
        self.tensor = self._staging.tensors["value"]

    def move_to(self, progress: float) -> None:
        """Set the tensor to its value at a progress between 0 and 1."""
        self.progress = progress
        self._staging.arrays["value"][()] = self.value_at(progress)
        self._staging.upload()


class Clock:
    """Counts a run's steps and episodes, and keeps scheduled values up to date with them.

    Scheduled values are tensors, so a compiled function reads them afresh on each call.
    """

    SAVED_ATTRIBUTES = ("steps", "episodes")

    def __init__(self, planned_steps: int, device: torch.device) -> None:
        self.steps = 0
        self.episodes = 0
        self._planned = planned_steps
        self._device = device
        self._named: dict[str, _Schedule] = {}
        self._prefix = ""
        self._tensors: list[Tensor] = []
        self._moving: list[_Schedule] = []

    def set_counts(self, steps: int, episodes: int) -> None:
        """Move the counts, and every schedule with them, to another point of the run."""
        self.steps = steps
        self.episodes = episodes
        self.tick()

    @property
    def progress(self) -> float:
        """The fraction of the planned steps that have been taken, at most 1."""
        return min(self.steps / self._planned, 1.0)

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors of all the schedules."""
        return self._tensors

    def _progress_of(self, schedule: _Schedule) -> float:
        if schedule.episodes:
            return min(self.episodes / schedule.episodes, 1.0)
        passed = min(self.steps / self._planned, 1.0, schedule.over) - schedule.after
        return max(passed, 0.0) / (schedule.over - schedule.after)

    def schedule(
        self,
        name: str,
        shape: Shape,
        start: float,
        end: float,
        over: float = 1,
        episodes: int = 0,
        after: float = 0,
    ) -> Tensor:
        """Add a schedule, and return the scalar tensor that holds its current value.

        It moves from `start` to `end` in `episodes` episodes or, if that is 0, between the
        fractions `after` and `over` of the run.
        """
        schedule = self._named[self._prefix + name] = _Schedule(
            shape, start, end, over, after, episodes, self._device
        )
        schedule.move_to(self._progress_of(schedule))
        self._tensors.append(schedule.tensor)
        if shape != "constant" and start != end:
            self._moving.append(schedule)
        return schedule.tensor

    @contextmanager
    def naming(self, prefix: str) -> Iterator[None]:
        """Return a context in which the name of each new schedule gets a prefix."""
        self._prefix = prefix
        try:
            yield
        finally:
            self._prefix = ""

    def tick(self) -> None:
        """Bring the scheduled tensors up to date with the counters."""
        for schedule in self._moving:
            if (progress := self._progress_of(schedule)) != schedule.progress:
                schedule.move_to(progress)

    def scheduled(self) -> dict[str, float]:
        """Return the current value of each schedule, by name."""
        return {name: x.value_at(self._progress_of(x)) for name, x in self._named.items()}
