"""The training loop of every algorithm: collect, update, evaluate, log, save."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from tolman.assembly import weights
from tolman.core.errors import EnvError, Interrupted, quoted, shown, warn
from tolman.envs.watchdog import Watchdog
from tolman.evaluation.criterion import Score
from tolman.runtime import devices
from tolman.training import signals
from tolman.training.callbacks import Run
from tolman.training.data_saver import DataSaver
from tolman.training.hooks import Hooks
from tolman.training.reporter import Reporter
from tolman.training.saver import CheckpointSaver
from tolman.training.scorer import Scorer
from tolman.training.session import Session

REFRESH_SECONDS = 0.25  # between display refreshes, time-limit checks and log flushes
OVERTIME_SECONDS = 10.0  # past max_seconds, or a fifth of it if that is more, for a last evaluation


class _EvaluationCut(Exception):
    """The run had to stop during an evaluation, which the resumed run will repeat."""


class Trainer:
    """Runs a session's training loop, and evaluates, logs and saves when each falls due."""

    def __init__(
        self,
        session: Session,
        scorer: Scorer,
        run: Run,
        saver: CheckpointSaver,
        reporter: Reporter,
        hooks: Hooks,
    ) -> None:
        self.session = session
        self.factory = session.factory
        self.scorer = scorer
        self.run = run
        self.saver = saver
        self.reporter = reporter
        self.display = reporter.display
        self.hooks = hooks
        self.callbacks = list(hooks.callbacks.values())
        self.config = session.config
        self.clock = session.clock
        self.progress = session.progress
        self.curriculum = session.curriculum
        self.in_last_stage = self.curriculum.is_in_last_stage
        self.episodes = session.source.episodes
        self.warming_up = True
        self.learners = list(session.learners.values())
        # Tolman's own algorithms and extensions change no value that their compiled functions read.
        shipped = all(type(x).__module__.startswith("tolman.") for x in session.model.trainables)
        session.runtime.sealed = shipped and not self.callbacks
        self.interrupted = False
        self.failure: BaseException | None = None  # from a callback; raised once the run is saved
        self.data_saver: DataSaver | None = None
        self._set_aside: dict[str, Any] = {}  # training's environment, while evaluation plays in it
        self._was_lent = False  # whether a callback has played in training's environment
        self._has_checkpoint = saver.has_checkpoint
        self.started = self.saved_at = self.refresh_at = time.monotonic()

    def train(self, watchdog: Watchdog) -> None:
        """Learn until the run is over, and save it."""
        watchdog.stopping = lambda: self.interrupted or self._seconds_over() > 0
        watchdog.times_constructors = True
        watchdog.rescue = self._save_after_fault
        showing = self.display.showing(self.clock.steps, self.config.run.steps)
        with signals.deferred(self._interrupt), closing(self.scorer.evaluations), showing:
            self._loop()
        self.raise_failure()
        if self.interrupted:
            raise Interrupted(
                f"Interrupted and saved at step {self.clock.steps:,}. "
                f"Go on with `tolman resume {quoted(self.run.folder)}`."
            )

    def _loop(self) -> None:
        try:
            while not self.run_periodic_tasks():
                self._take_env_back()
                self._advance(self._next_stop())
            if not self.interrupted and self.failure is None:
                self.finish()
        except _EvaluationCut:
            pass
        except EnvError as error:
            error.args = (f"{error}\n{self._save_after_fault()}",)
            raise
        self.save()
        self._refresh_display()
        self.session.write_diagnostics(self.run.folder)

    def _save_after_fault(self) -> str:
        weights.state_dict(self.session.model)  # if learning diverged, it is to blame
        self.save(with_env=False)
        return f"Saved at step {self.clock.steps:,} in {shown(self.run.folder)}."

    def raise_failure(self) -> None:
        """Raise what a callback has raised, if one has."""
        failure = self.failure
        self.failure = None
        if failure is not None:
            raise failure

    def _interrupt(self, number: int) -> None:
        self.interrupted = True
        self.refresh_at = 0.0

    def _next_stop(self) -> int:
        """The step up to which nothing but collecting and learning can fall due."""
        config = self.config
        steps = self.clock.steps
        checkpoint = config.checkpoint
        if (
            self.callbacks
            or self.scorer.is_due()
            or config.run.max_episodes
            or checkpoint.every_updates
            or checkpoint.every_episodes
        ):
            return steps + 1
        periods = (config.log_every, self.scorer.every, checkpoint.every_steps)
        return min(config.run.steps, *((steps // every + 1) * every for every in periods if every))

    def _advance(self, until: int) -> None:
        clock = self.clock
        step = self.session.source.step
        now = time.monotonic
        while True:
            self.on_transitions(step())
            if clock.steps >= until or now() >= self.refresh_at:
                return

    def on_transitions(self, transitions: int) -> None:
        """Count what the collector has just written, and learn if that is due."""
        self.clock.steps += transitions
        if self.episodes:
            self._count_episodes()
        self.clock.tick()
        if self.warming_up:
            self.warming_up = self.session.follow_warmup()
        for learner in self.learners:
            while learner.is_due():
                if self.session.runtime.sealed or devices.has_usual_defaults():
                    learner.learn(self._after_update)
                else:  # for the user's own code in `learn`
                    with devices.usual_defaults():
                        learner.learn(self._after_update)
        if self.session.pool is not None:
            self.session.pool.refresh()
        if not self.in_last_stage and self.curriculum.stage_is_over(self.clock.steps):
            self._next_stage()

    def _next_stage(self) -> None:
        curriculum = self.curriculum
        self.session.next_stage()
        self._was_lent = False
        self.in_last_stage = curriculum.is_in_last_stage
        values = ", ".join(f"{name} {value}" for name, value in curriculum.parameters.items())
        stage = f"Stage {curriculum.index + 1} of {len(curriculum.stages)}"
        self.display.say(f"{stage} begins at step {self.clock.steps:,}: {values:.200}")

    def _take_env_back(self) -> None:
        """Start new episodes, if a callback's evaluation has ended those of training."""
        if self._was_lent:
            self._was_lent = False
            self.session.start_episodes()

    def _after_update(self) -> None:
        if self.callbacks:
            with devices.usual_defaults():  # which the rest of the round needs back
                self._notify("on_update")

    def _notify(self, hook: str, *arguments: Any) -> None:
        """Call a hook. If it raises, the run stops at the next point where it can be saved."""
        if self.failure is not None:
            return
        loans = self.factory.loans
        for callback in self.callbacks:
            try:
                getattr(callback, hook)(self.run, *arguments)
            except BaseException as error:
                if self.interrupted and isinstance(error, KeyboardInterrupt):
                    raise  # a second Ctrl-C
                self.failure = error
                break
        self._was_lent |= self.factory.loans != loans

    def _count_episodes(self) -> None:
        for algorithm in self.session.algorithms.values():
            algorithm.after_episodes(self.episodes)
        if self.session.pool is not None:
            self.session.pool.rate(self.episodes)
        for episode in self.episodes:
            self.clock.episodes += 1
            if not self.in_last_stage:
                self.curriculum.observe(episode)
            self.progress.remember(episode)
            self.reporter.write_episode(episode)
            self._notify("on_episode", episode)
        self.episodes.clear()

    def _seconds_over(self) -> float:
        """How far the run is past `max_seconds`; negative while there is time left."""
        return time.monotonic() - self.started - (self.config.run.max_seconds or math.inf)

    def over(self) -> bool:
        """Whether the run has reached one of its limits, or has been told to stop."""
        run = self.config.run
        clock = self.clock
        return (
            self.interrupted
            or self.failure is not None
            or self.run.stopping
            or clock.steps >= run.steps
            or clock.episodes >= (run.max_episodes or math.inf)
            or self._seconds_over() >= 0
        )

    def run_periodic_tasks(self, endless: bool = False) -> bool:
        """Do whatever is due, and return whether the run should stop."""
        config = self.config
        clock = self.clock
        progress = self.progress
        if progress.due("log", clock.steps, config.log_every):
            self._log()
        new_best = self.scorer.is_due() and self._score_within_budget()
        now = time.monotonic()
        checkpoint = config.checkpoint
        if now >= self.refresh_at:
            self._refresh_display()
        if not endless and self.over():
            return True
        if (
            (new_best and checkpoint.on_best)
            or progress.due("save steps", clock.steps, checkpoint.every_steps)
            or progress.due("save updates", self.run.updates, checkpoint.every_updates)
            or progress.due("save episodes", clock.episodes, checkpoint.every_episodes)
            or now - self.saved_at >= (checkpoint.every_seconds or math.inf)
        ):
            self.save()
        return self.run.stopping or self.failure is not None

    def finish(self) -> None:
        """Log and score the run as it ends."""
        if not self.reporter.has_logged_this_step:
            self._log()
        if self.progress.marks.get("score") != self.clock.steps:
            if self.config.eval.every:
                self._save_provisionally()
            self._score()
        self.reporter.write_late_values()

    def _refresh_display(self) -> None:
        self.refresh_at = time.monotonic() + REFRESH_SECONDS
        self.reporter.refresh(self.saver.best)

    def _log(self) -> None:
        self._notify("on_metrics", self.reporter.write_metrics(self.scorer.data_metrics()))

    def _score_within_budget(self) -> bool:
        """Call `_score` and return its result, unless this evaluation has to wait or is skipped."""
        self._save_provisionally()
        budget = self.scorer.budget()
        if not budget.allows_another():
            self.progress.marks["skip"] = self.clock.steps
            return False
        if self.failure is not None or self.scorer.waits_for_episodes():
            return False
        new_best = self._score(budget.spend)
        if self._set_aside:
            self._set_aside = {}
            self.session.start_episodes()
        return new_best

    def _save_provisionally(self) -> None:
        """See that there is a checkpoint to resume from, before there is a `best` to lose."""
        if not self._has_checkpoint:
            self._write_checkpoint(with_env=True, provisional=True)

    def _score(self, count_steps: Callable[[int], None] = lambda steps: None) -> bool:
        """Score the present weights, and return whether they are the new best."""
        steps = self.clock.steps
        if self.scorer.evaluations.shares_env:
            self._take_env_back()
            self._set_aside = {"env": self.session.local_source.detached_snapshot()}
        measured = self.scorer.measure(self._cut_if_stopped)
        evaluation = measured.evaluation
        if evaluation is not None:
            self.reporter.write_evaluation(evaluation)
            count_steps(sum(evaluation.lengths))
        elif self.scorer.data_metrics() and not self.reporter.has_logged_this_step:
            self._log()
        self.progress.marks["score"] = steps
        new_best = self.saver.offer_best(measured.score)
        if measured.is_reliable and measured.score is not None:
            self._stop_at_target(measured.score)
        if evaluation is not None:
            self._notify("on_evaluation", evaluation)
        return new_best

    def _stop_at_target(self, score: Score) -> None:
        target = self.config.run.target_score
        if target is not None and self.saver.criterion.reaches(score, target):
            steps = self.clock.steps
            self.display.say(f"Reached the target score: {score.value:.6g} at step {steps:,}.")
            self.run.stop()

    def _cut_if_stopped(self) -> None:
        if self.interrupted:
            raise _EvaluationCut
        if self._seconds_over() > max(OVERTIME_SECONDS, (self.config.run.max_seconds or 0) / 5):
            warn(
                "The evaluation's episodes have not ended, and max_seconds is over, so it has no "
                "score. If they never end, set env.time_limit or eval.max_steps."
            )
            raise _EvaluationCut

    def _write_checkpoint(self, with_env: bool, provisional: bool = False) -> Path:
        self.reporter.seconds()
        try:
            self.hooks.collect_states()
        except Exception as error:  # as with a hook, the run is saved before it is raised
            self.failure = self.failure or error
        extras: dict[str, Any] = {"callbacks": self.hooks.get_state()}
        if with_env:
            self._take_env_back()
            extras |= self._set_aside or {"env": self.session.source.snapshot()}
        if self.data_saver is not None:
            extras["recording"] = self.data_saver.checkpoint()
        folder = self.saver.save(self.reporter.logs.lengths(), extras, provisional)
        self._has_checkpoint = True
        return folder

    def save(self, with_env: bool = True) -> None:
        """Write a checkpoint; without the environment's state, if that has failed."""
        clock = self.clock
        marks = self.progress.marks
        marks["save steps"] = clock.steps
        marks["save episodes"] = clock.episodes
        marks["save updates"] = self.run.updates
        folder = self._write_checkpoint(with_env)
        self.saved_at = time.monotonic()
        self.display.detail(f"Saved {folder}")
        self._notify("on_checkpoint", folder)
