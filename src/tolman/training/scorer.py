"""When and how a run in progress is scored: by evaluation, by its data or by recent training."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tolman.core.seeds import derive_seed
from tolman.envs.factory import MAX_EPISODE_STEPS
from tolman.evaluation.budget import EvaluationBudget
from tolman.evaluation.criterion import Criterion, Score
from tolman.evaluation.result import Evaluation
from tolman.training.data_score import DataScore
from tolman.training.evaluations import Evaluations
from tolman.training.session import Session

MIN_SCORED_EPISODES = 10  # of training, before their mean can meet target_score


@dataclass(frozen=True)
class Measurement:
    """A score of the present weights, which is None if there is nothing to score them by yet."""

    score: Score | None
    is_reliable: bool  # enough to stop the run at its target_score
    evaluation: Evaluation | None = None


class Scorer:
    """Decides when a run is scored, and measures its score.

    Attributes:
        data_score: What scores an offline run that has no environment.
        every: The steps between two scores.
    """

    def __init__(self, session: Session, evaluations: Evaluations, criterion: Criterion) -> None:
        self.evaluations = evaluations
        self._session = session
        self._criterion = criterion
        self._config = config = session.config
        self._clock = session.clock
        self._progress = session.progress
        self.data_score: DataScore | None = None
        self.every = config.eval_every or max(config.run.steps // 20, 1000)
        if config.offline and config.env.id is None:
            self.data_score = DataScore(session)
            self.every = self.data_score.every

    def is_due(self) -> bool:
        """Whether a period has passed since the run was last scored, or a score was skipped."""
        steps = self._clock.steps
        due = self._progress.due
        return due("score", steps, self.every) and due("skip", steps, self.every)

    def budget(self) -> EvaluationBudget:
        """The share of the run's work that its evaluations may take."""
        return EvaluationBudget(self._session.model, self._progress.marks)

    def waits_for_episodes(self) -> bool:
        """Whether an evaluation in training's own environment waits for episodes to end."""
        if not self.evaluations.shares_env:
            return False
        last = max(self._progress.marks.get(name, 0) for name in ("score", "skip"))
        since_due = self._clock.steps - (last // self.every + 1) * self.every
        oldest = self._session.local_source.longest_episode()
        endless = oldest >= (self._config.eval.max_steps or MAX_EPISODE_STEPS)
        return oldest * self._session.env.streams > since_due and not endless

    def data_metrics(self) -> dict[str, float]:
        """The metrics that come with a score from the data, if one is due or the run is ending."""
        is_last = self._clock.steps >= self._config.run.steps
        if self.data_score is None or not (self.is_due() or is_last):
            return {}
        return self.data_score.measure()[1]

    def measure(self, after_step: Callable[[], None]) -> Measurement:
        """Score the present weights. An evaluation calls `after_step` after each of its steps."""
        if self._config.eval.every:
            return self._evaluate(after_step)
        if self.data_score is not None:
            value = self.data_score.measure()[0]
            return Measurement(None if value is None or math.isnan(value) else Score(value), False)
        has_episodes = len(self._progress.returns) >= MIN_SCORED_EPISODES
        is_reliable = has_episodes and self._session.curriculum.is_in_last_stage
        return Measurement(self._session.training_score(self._criterion), is_reliable)

    def _evaluate(self, after_step: Callable[[], None]) -> Measurement:
        seed = derive_seed(self._config.run.seed, "evaluation", self._clock.steps)
        evaluation = self.evaluations.play(seed, after_step)
        score = self._criterion.score(evaluation.means())
        if score is None:
            needs = self._criterion.needs
            self._session.runtime.warn(
                f"An evaluation has no score, as its episodes' `info` lacks {needs}."
            )
        return Measurement(score, True, evaluation)
