"""What a run in progress writes to its logs and shows on its display."""

from __future__ import annotations

import math
import time

from tolman.assembly import weights
from tolman.evaluation.criterion import Score
from tolman.evaluation.result import Evaluation
from tolman.logs.writer import LogWriter
from tolman.specs.episode import Episode
from tolman.training.display import ProgressDisplay
from tolman.training.hooks import Hooks
from tolman.training.session import Session

SPEED_WINDOW = 40  # refreshes, over which the display's speed is measured


class Reporter:
    """Writes a run's episodes, evaluations and rows of metrics, and keeps its time and speed."""

    def __init__(
        self, session: Session, logs: LogWriter, display: ProgressDisplay, hooks: Hooks
    ) -> None:
        self.logs = logs
        self.display = display
        self._session = session
        self._hooks = hooks
        self._clock = session.clock
        self._progress = session.progress
        now = time.monotonic()
        self._origin = now - self._progress.seconds
        self._refreshes = [(now, self._clock.steps)]
        self._last_row = (now, self._clock.steps)

    def seconds(self) -> float:
        """Bring the run's elapsed time up to date, and return it."""
        self._progress.seconds = time.monotonic() - self._origin
        return self._progress.seconds

    @property
    def has_logged_this_step(self) -> bool:
        """Whether a row of metrics has been written at the present step."""
        return self._progress.marks.get("log") == self._clock.steps

    def refresh(self, best: Score | None) -> None:
        """Show the run's progress, and flush its logs."""
        now = time.monotonic()
        steps = self._clock.steps
        self._refreshes = [*self._refreshes[-SPEED_WINDOW:], (now, steps)]
        speed = _speed(self._refreshes[0], self._refreshes[-1])
        recent = self._progress.recent().get("return")
        self.display.progress(steps, speed, recent, None if best is None else best.value)
        self.logs.flush()

    def write_episode(self, episode: Episode) -> None:
        """Log a training episode that has just ended."""
        self.logs.episode(self._clock.steps, self._clock.episodes, self.seconds(), episode)

    def write_evaluation(self, evaluation: Evaluation) -> None:
        """Log an evaluation of the present weights."""
        steps = self._clock.steps
        updates = self._session.model.updates
        self.logs.evaluation(steps, updates, self.seconds(), evaluation.as_dict())
        self.display.detail(f"Evaluation at step {steps:,}: {evaluation.mean_return:.6g}")

    def write_metrics(self, further: dict[str, float]) -> dict[str, float]:
        """Log a row of metrics that has the `further` ones too, and return it."""
        clock = self._clock
        now = (time.monotonic(), clock.steps)
        speed = _speed(self._last_row, now)
        self._last_row = now
        self._progress.marks["log"] = clock.steps
        row: dict[str, float] = {
            "step": clock.steps,
            "updates": self._session.model.updates,
            "episodes": clock.episodes,
            "frames": self._progress.frames,
            "seconds": round(self.seconds(), 4),
            "steps_per_second": round(speed, 1),
        }
        row |= self._progress.recent() | clock.scheduled() | self._session.take_metrics() | further
        for name, value in self._hooks.take_logged().items():
            row[f"callback.{name}" if name in row else name] = value
        self.logs.metrics(row)
        self.display.detail("  ".join(f"{name} {value:.6g}" for name, value in row.items()))
        if not all(map(math.isfinite, row.values())):
            weights.state_dict(self._session.model)  # it raises if learning has diverged
        return row

    def write_late_values(self) -> None:
        """Log what callbacks have given to `Run.log` since the last row."""
        if self._hooks.has_logged:
            self.logs.metrics({"step": self._clock.steps} | self._hooks.take_logged())


def _speed(earlier: tuple[float, int], later: tuple[float, int]) -> float:
    """The steps a second between two moments, each given by its time and its step."""
    return (later[1] - earlier[1]) / max(later[0] - earlier[0], 1e-9)
