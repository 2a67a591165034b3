"""Start or resume a run. Every refusal comes before anything is written."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tolman.assembly import weights
from tolman.assembly.env_fit import check_fit
from tolman.assembly.environment import make_factory
from tolman.assembly.held_out import identity_of_tasks
from tolman.assembly.model import Model
from tolman.assembly.recipes import Recipe
from tolman.checkpoint import storage
from tolman.config import merging
from tolman.config.algo import AlgoConfig
from tolman.config.sections import Config
from tolman.core.errors import CapacityError, UsageError, shown, warn
from tolman.core.global_random import seeded_globals
from tolman.datasets.minari_format import require_minari
from tolman.envs.factory import EnvFactory
from tolman.envs.vector.slot import construct
from tolman.envs.watchdog import Watchdog
from tolman.envs.wrappers.render import RenderFrames
from tolman.evaluation import opponents
from tolman.extensions.lookup import info_columns_of
from tolman.logs import video, wandb_mirror
from tolman.logs.writer import LogWriter
from tolman.runs import folder as run_folder
from tolman.training import signals, summary
from tolman.training.create_session import open_session
from tolman.training.data_saver import DataSaver
from tolman.training.display import ProgressDisplay
from tolman.training.env_trial import fit_recipe
from tolman.training.evaluations import Evaluations, scoring_factory
from tolman.training.growth import Outgrown, outgrowing, with_room
from tolman.training.hooks import Hooks
from tolman.training.preflight import check_cost, check_stages
from tolman.training.reporter import Reporter
from tolman.training.saver import CheckpointSaver, Resumed
from tolman.training.scorer import Scorer
from tolman.training.session import Session
from tolman.training.trainer import Trainer

FIRST_WEIGHTS = "imported"  # among the checkpoints of a run that `start_trained` has made
DATASET = "dataset"  # the folder of `data.save`


@dataclass(frozen=True)
class TrainingResult:
    """What a finished training leaves: its model, environment factory, folder and wall time."""

    model: Model
    factory: EnvFactory
    folder: Path
    seconds: float


def _check_extras(config: Config[AlgoConfig], factory: EnvFactory) -> None:
    if config.data.save:
        require_minari()
    if config.log.wandb:
        wandb_mirror.require()
    if config.eval.video_from is not None:
        if config.eval.every == 0:
            raise UsageError("eval.video_from films evaluations, and eval.every is 0.")
        video.require(f".{config.eval.video_format}")
        with seeded_globals(0):
            env = construct(lambda: factory.single("rgb_array"), 0)
            with closing(RenderFrames(env, "rgb_array", factory.name)) as rendering:
                rendering.start(lambda frame, rate: None)


@contextmanager
def _opened(
    recipe: Recipe,
    live: Any,
    hooks: Hooks,
    trained: Model | None,
    new: bool,
    trusted: bool = False,
    introduces: bool = True,
) -> Iterator[tuple[Session, EnvFactory, ProgressDisplay, Watchdog]]:
    """Try out the environment and open a session on it, under a watchdog for hangs."""
    run = recipe.config.run
    factory = make_factory(recipe.config, live, info_columns_of(recipe.config))
    display = ProgressDisplay(run.quiet, run.verbose)
    with signals.orderly_exit(), Watchdog(recipe.config.env.timeout) as watchdog:
        recipe = fit_recipe(recipe, factory, bool(hooks.callbacks), new)
        _check_extras(recipe.config, factory)
        if new:
            check_stages(recipe.config, factory)
            check_cost(recipe.config, factory)
        with open_session(recipe, factory, display, trained, trusted) as session:
            if trained is not None:
                check_fit(trained, session.env, factory.name)
            if introduces:
                display.say(summary.headline(recipe, session.model, factory))
            if (obstacle := session.obstacle_to_tensors) is not None:
                display.say(f"The simulator's steps pass through NumPy, which {obstacle} needs")
            yield session, factory, display, watchdog


def start(recipe: Recipe, live: Any, hooks: Hooks, trusted: bool = False) -> TrainingResult:
    """Train in a new run folder. With `trusted`, an opponent's or teacher's run may name code."""
    while True:
        try:
            return _start(recipe, live, hooks, trusted)
        except CapacityError as error:  # from its data or its first episodes, so nothing is written
            recipe = with_room(recipe, error)
        except Outgrown as outgrown:
            with run_folder.locked(outgrown.folder, new=False):
                return _go_on(outgrown, live, hooks, trusted)


def _start(recipe: Recipe, live: Any, hooks: Hooks, trusted: bool) -> TrainingResult:
    run = recipe.config.run
    planned = run_folder.plan(recipe.config, recipe.entry.name)
    place = planned.absolute()  # the user's code may change the working directory
    with _opened(recipe, live, hooks, None, True, trusted) as (session, factory, display, watchdog):
        scoring = scoring_factory(session)
        if not scoring.can_evaluate and recipe.config.eval.every != 0 and not recipe.config.offline:
            warn("This environment cannot be played for evaluation, so training picks `best`.")
        opponents.for_evaluation(session.model, session.env, recipe.config.eval.opponent, trusted)
        begin(session)
        folder = run_folder.claim(place, named=bool(run.out or run.name))
        with run_folder.locked(folder, new=True):
            saver = create_run_files(session, factory, folder, recipe)
            display.say(f"Run folder: {shown(folder)}")
            opening = open_trainer(session, scoring, saver, folder, Resumed(), display, hooks)
            return _train(opening, watchdog)


def start_trained(
    recipe: Recipe, live: Any, hooks: Hooks, fill: Callable[[Session], None]
) -> TrainingResult:
    """Make a run at step 0 whose weights `fill` sets, and score it, without training it.

    The run keeps those weights as its `init_from`, as any run that starts from weights does.
    """
    run = recipe.config.run
    place = run_folder.plan(recipe.config, recipe.entry.name).absolute()
    with _opened(recipe, live, hooks, None, new=True) as (session, factory, display, _):
        scoring = scoring_factory(session)
        fill(session)
        session.start_episodes()
        folder = run_folder.claim(place, named=bool(run.out or run.name))
        kept = folder / "checkpoints" / FIRST_WEIGHTS
        session.adopt(merging.replace(session.config, {"init_from": str(kept)}))
        with run_folder.locked(folder, new=True):
            saver = create_run_files(session, factory, folder, recipe)
            with open_trainer(
                session, scoring, saver, folder, Resumed(), display, hooks
            ) as trainer:
                with closing(trainer.scorer.evaluations):
                    trainer.finish()
                trainer.save()
            shutil.copytree(storage.find_checkpoints(folder, "best")[0], kept)
        if saver.best is not None:
            display.say(f"Evaluation {saver.criterion.describe(saver.best)}")
        display.say(f"Saved in {shown(folder)}")
        return TrainingResult(session.model, factory, folder, session.progress.seconds)


def resume(
    folder: Path,
    recipe: Recipe,
    trained: Model | None,
    live: Any,
    hooks: Hooks,
    trusted: bool = False,
) -> TrainingResult:
    """Restore a run from its folder and train on. The caller holds the folder's lock.

    `trained` is a model with the specs of the run's checkpoints.
    """
    try:
        return _resume(folder, recipe, trained, live, hooks, trusted)
    except Outgrown as outgrown:
        return _go_on(outgrown, live, hooks, trusted)


def _go_on(outgrown: Outgrown, live: Any, hooks: Hooks, trusted: bool) -> TrainingResult:
    """Go on with a run that was saved for want of room, and enlarge it as often as it needs."""
    while True:
        recipe = with_room(outgrown.recipe, outgrown.error)
        try:
            return _resume(
                outgrown.folder, recipe, outgrown.trained, live, hooks, trusted, outgrown.seconds
            )
        except Outgrown as again:
            outgrown = again


def _resume(
    folder: Path,
    recipe: Recipe,
    trained: Model | None,
    live: Any,
    hooks: Hooks,
    trusted: bool,
    seconds: float = 0.0,
) -> TrainingResult:
    """Resume once. If `seconds` of this same call have passed already, it does so silently."""
    with (
        outgrowing(lambda error: Outgrown(error, folder, recipe, trained, seconds)),
        _opened(recipe, live, hooks, trained, False, trusted, introduces=not seconds) as opened,
    ):
        session, factory, display, watchdog = opened
        opponents.for_evaluation(session.model, session.env, recipe.config.eval.opponent, trusted)
        scoring = scoring_factory(session)
        saver, resumed = restore_run(session, factory, folder)
        steps = session.clock.steps
        # A signal can cut the last evaluation short.
        scored = session.progress.marks.get("score") == steps
        if steps >= recipe.config.run.steps and scored:
            if recipe.config.data.save:  # a kill may have come before its last episodes
                DataSaver(session, factory, folder / DATASET, resumed).close()
            display.say(f"The run has done its {steps:,} steps. Give a higher --steps to go on.")
            return TrainingResult(session.model, factory, folder, session.progress.seconds)
        if not seconds:
            display.say(f"Resuming {shown(folder)} from step {steps:,}")
        opening = open_trainer(session, scoring, saver, folder, resumed, display, hooks)
        return _train(opening, watchdog, seconds)


def begin(session: Session) -> None:
    """Prepare a session for step 0: load any `init_from` weights, and start its episodes."""
    if (other := session.model.config.run.init_from) is not None:
        weights.load_matching(session.model, other, warn)
        if session.pool is not None:
            session.pool.begin()
    session.start_episodes()


def create_run_files(
    session: Session, factory: EnvFactory, folder: Path, recipe: Recipe
) -> CheckpointSaver:
    """Make an empty, locked folder into a run."""
    model = session.model
    task = identity_of_tasks(session.config, factory.live)
    run_folder.write_config(folder, model.config)
    run_folder.write_description(folder, model.config, model.device, task, sorted(recipe.given))
    return CheckpointSaver(session, folder, task, warn)


def restore_run(
    session: Session, factory: EnvFactory, folder: Path
) -> tuple[CheckpointSaver, Resumed]:
    """Restore a new session from a locked run's newest checkpoint, or start it from step 0."""
    saver = CheckpointSaver(session, folder, identity_of_tasks(session.config, factory.live), warn)
    if (resumed := saver.resume()) is None:
        warn("The run has no checkpoint to go on from, so it starts again from step 0.")
        begin(session)
    run_folder.write_config(folder, session.model.config)
    return saver, resumed or Resumed()


@contextmanager
def open_trainer(
    session: Session,
    scoring: EnvFactory,
    saver: CheckpointSaver,
    folder: Path,
    resumed: Resumed,
    display: ProgressDisplay,
    hooks: Hooks,
) -> Iterator[Trainer]:
    """A trainer, with the logs and the data set that it writes. It evaluates in `scoring`."""
    factory = session.factory
    config = session.model.config
    factory.keep_logs(folder)
    scoring.keep_logs(folder)
    session.env.say = display.say
    with ExitStack() as stack:
        info_names = [*factory.info_keys.names, *session.env.score_names]
        logs = stack.enter_context(closing(LogWriter(folder, info_names, config.log.tensorboard)))
        if config.log.wandb:
            run_id = run_folder.read_description(folder)["id"]
            mirror = wandb_mirror.WandbMirror(
                config.log.wandb, folder, run_id, merging.nested(config)
            )
            logs.mirrors.append(stack.enter_context(closing(mirror)))
        if resumed.callbacks is not None:
            hooks.set_state(resumed.callbacks)
        scorer = Scorer(session, Evaluations(session, scoring, folder), saver.criterion)
        reporter = Reporter(session, logs, display, hooks)
        run = hooks.new_run(session, folder)
        trainer = Trainer(session, scorer, run, saver, reporter, hooks)
        if config.data.save:
            data_saver = DataSaver(session, factory, folder / DATASET, resumed)
            trainer.data_saver = stack.enter_context(closing(data_saver))
        yield trainer


def _train(
    opening: AbstractContextManager[Trainer], watchdog: Watchdog, seconds: float = 0.0
) -> TrainingResult:
    """Train to the end. `seconds` have passed already, and count towards `max_seconds`."""
    with opening as trainer, outgrowing(lambda error: Outgrown.of(trainer, error)):
        trainer.started -= seconds
        trainer.train(watchdog)
    summary.conclude(trainer)
    session = trainer.session
    return TrainingResult(
        session.model, trainer.factory, trainer.run.folder, session.progress.seconds
    )
