"""The session: all that a run needs in order to go on, and so all that a checkpoint holds."""

from __future__ import annotations

import copy
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tolman.algorithms.diagnostics import Diagnostics
from tolman.assembly.model import Model
from tolman.collect.collector import Collector
from tolman.collect.offline import OfflineSource
from tolman.collect.ray.collector import RayCollector
from tolman.collect.source import ExperienceSource
from tolman.collect.tensor_collector import TensorCollector
from tolman.collect.threaded import ThreadedCollector
from tolman.config.curriculum import Parameters
from tolman.config.resolved import ResolvedConfig
from tolman.core import files
from tolman.core.errors import UsageError
from tolman.core.seeds import derive_seed
from tolman.datasets.dataset import Dataset
from tolman.envs import calls
from tolman.envs.base import Call, Env
from tolman.envs.factory import EnvFactory
from tolman.envs.vector.snapshots import is_plain
from tolman.evaluation.criterion import Criterion, Score
from tolman.learners.base import Learner, LearnerSetup
from tolman.learners.lookup import learner_class
from tolman.learners.tensor.base import TensorLearner
from tolman.learners.tensor.eligibility import obstacle_to_tensors
from tolman.learners.tensor.replay import TensorReplayLearner
from tolman.learners.tensor.rollout import TensorRolloutLearner
from tolman.runtime.devices import usual_defaults
from tolman.specs.spec import AGENT
from tolman.training.curriculum import Curriculum
from tolman.training.opponent_pool import OpponentPool
from tolman.training.progress import TrainingProgress
from tolman.training.teacher import teachers_of


class Session:
    """A model with its learners, its source of experience and its progress, at step 0 when new.

    With `trusted`, a teacher's run may name code.
    """

    SAVED_ATTRIBUTES = (
        "clock",
        "algorithms",
        "extensions",
        "learners",
        "pool",
        "source",
        "progress",
    )

    def __init__(
        self,
        config: ResolvedConfig,
        model: Model,
        env: Env,
        factory: EnvFactory,
        trusted: bool = False,
    ) -> None:
        self.config = config
        self.model = model
        self.env = env
        self.clock = model.clock
        self.algorithms = model.algorithms
        self.extensions = model.extensions
        self.runtime = model.new_runtime()
        self.progress = TrainingProgress()
        self.factory = factory
        self.curriculum = Curriculum(config.curriculum, env.streams)
        self.obstacle_to_tensors: str | None = None  # of a simulator whose rows pass through NumPy
        if env.simulator is not None:
            self.obstacle_to_tensors = obstacle_to_tensors(
                model.algorithms[AGENT], model.extensions[AGENT]
            )
        self.stays_in_tensors = env.simulator is not None and self.obstacle_to_tensors is None
        self.learners = {name: self._new_learner(name) for name in model.algorithms}
        self.pool: OpponentPool | None = None
        env.trained = lambda: model.clock.steps
        self.diagnostics: dict[str, Diagnostics] = {}
        with ExitStack() as stack:
            for name, learner in self.learners.items():
                self.diagnostics[name] = learner.start(factory.single, stack)
            self.source = self._new_source(factory, trusted)
            stack.callback(self.source.close)
            self._closing = stack.pop_all()

    def _new_learner(self, name: str) -> Learner:
        algorithm = self.algorithms[name]
        config = ResolvedConfig.of(algorithm.setup.config)
        setup = LearnerSetup(
            name=name,
            config=config,
            algorithm=algorithm,
            extensions=self.extensions,
            columns=self.model.columns,
            runtime=self.runtime,
            streams=self.env.width(algorithm.setup.role),
            streams_move_together=self.env.pausable or self.stays_in_tensors,
        )
        if self.stays_in_tensors:
            off_policy = config.algo.off_policy
            return TensorReplayLearner(setup) if off_policy else TensorRolloutLearner(setup)
        return learner_class(config)(setup)

    def _new_source(self, factory: EnvFactory, trusted: bool) -> ExperienceSource:
        """This is the one place that chooses where a run's experience comes from."""
        config = self.config
        buffers = {role: x for own in self.learners.values() for role, x in own.buffers.items()}
        if config.offline:
            return OfflineSource()
        if config.run.actors:
            return RayCollector(self.model, buffers, factory)
        if factory.real_time:
            return ThreadedCollector(self.model, buffers, self.env)
        policies = self.model.policies
        if isinstance(learner := self.learners.get(AGENT), TensorLearner):
            return TensorCollector(
                self.env,
                policies[AGENT],
                learner,
                self.runtime,
                factory.info_keys,
                derive_seed(config.run.seed, "acting"),
                lambda steps: steps >= self.config.run.steps,
            )
        if config.explore.pool:
            self.pool = OpponentPool(self.model, len(self.env.teams), config.pool_every)
            self.env.team_assignment = self.pool.team_assignment
            self.env.seating_steps = self.pool.swap_steps
            policies = policies | self.pool.policies
        teachers = teachers_of(self.model, self.env, trusted)
        return Collector(self.env, policies, self.runtime, config.run.seed, buffers, teachers)

    @property
    def collector(self) -> Collector:
        """The source of experience of a run that steps its environment in this thread."""
        assert isinstance(self.source, Collector)
        return self.source

    @property
    def local_source(self) -> Collector | TensorCollector:
        """The same, which may also be that of a batched simulator."""
        assert isinstance(self.source, Collector | TensorCollector)
        return self.source

    def adopt(self, config: ResolvedConfig) -> None:
        """Switch to a config that differs in no setting that shapes what has been built."""
        self.config = config
        self.model = self.model.with_config(config)

    def fill(self, dataset: Dataset) -> None:
        """Put a data set's episodes into the replay."""
        algorithm = self.algorithms[AGENT]
        dataset.fill(self.learners[AGENT].buffers[AGENT], algorithm.setup.layout)
        algorithm.after_data(dataset.rows)

    def start_episodes(self) -> None:
        """Reset every stream, with seeds that the run has not used yet."""
        self.source.reset(derive_seed(self.config.run.seed, "env", self.clock.steps))
        self.follow_warmup()

    def rebuild_envs(self, parameters: Parameters) -> None:
        """Replace the environment's copies by ones with these parameters, which await a reset."""
        self.factory.stage = parameters
        self.source.rebuild_envs()

    def next_stage(self) -> None:
        """Cut the episodes in progress, and start new ones in the curriculum's next stage."""
        self.curriculum.advance()
        self.progress.forget_scores()
        self.rebuild_envs(self.curriculum.parameters)
        self.start_episodes()

    def call_envs(self, name: str, arguments: tuple[Any, ...]) -> list[Any]:
        """Call a method of every training copy, and remember that for the copies of later on."""
        if not is_plain(arguments):
            raise UsageError(
                "The arguments of call_envs are saved with the run, so they must be numbers, text, "
                f"NumPy arrays, or lists and dicts of those; got {arguments!r:.80}."
            )
        made = self.factory.calls
        call = Call(made[-1].number + 1 if made else 0, name, copy.deepcopy(arguments))
        results = self.source.call_envs(call)
        calls.remember(made, call)
        return results

    def steering(self) -> dict[str, Any]:
        """What has been done to the environment: the state of the curricula, and the calls."""
        return {
            "curriculum": self.curriculum.get_state(),
            "calls": self.factory.calls,
            "env": self.env.get_progress(),
        }

    def restore_steering(self, saved: dict[str, Any]) -> None:
        """Take over what `steering` returned, and build copies that match it."""
        self.curriculum.set_state(saved["curriculum"])
        if saved.get("env") is not None:
            self.env.set_progress(saved["env"])
        self.factory.calls[:] = [Call(*call) for call in saved["calls"]]
        if self.factory.calls or self.curriculum.parameters != self.factory.stage:
            self.rebuild_envs(self.curriculum.parameters)

    def training_score(self, criterion: Criterion) -> Score | None:
        """Score the recent episodes of training, for a run that plays no evaluations.

        The mean return of opposing teams says nothing of their skill. There the highest Elo rating
        ranks first, or without a pool the newest weights.
        """
        stage: float = self.curriculum.index + self.env.stage
        if self.ranks_by_rating(criterion):
            stage = self.pool.metrics()["elo"] if self.pool else self.clock.steps
        return criterion.score(self.progress.recent(), stage)

    def ranks_by_rating(self, criterion: Criterion) -> bool:
        """Whether the episodes of training are a contest, whose mean return cannot be ranked."""
        return len(self.env.teams) > 1 and criterion.name == "return"

    def follow_warmup(self) -> bool:
        """Let the roles that are warming up act at random, and return whether there are any."""
        for name, learner in self.learners.items():
            for role in self.algorithms[name].members:
                self.source.act_uniformly(role, learner.warming_up)
        return any(learner.warming_up for learner in self.learners.values())

    @usual_defaults()
    def take_metrics(self) -> dict[str, float]:
        """The metrics since the last call. With several learners, a name starts with its role."""
        metrics = self.source.take_metrics() | self.curriculum.metrics()
        if self.pool is not None:
            metrics |= self.pool.metrics()
        for name, learner in self.learners.items():
            roles = "+".join(self.algorithms[name].members)
            prefix = f"{roles}." if len(self.learners) > 1 else ""
            own = learner.metrics.take() | self.diagnostics[name].metrics()
            metrics |= {prefix + metric: value for metric, value in own.items()}
        return metrics

    @usual_defaults()
    def write_diagnostics(self, folder: Path) -> None:
        """Write the algorithms' pictures and files into the run folder."""
        for name, diagnostics in self.diagnostics.items():
            diagnostics.write(folder, f".{files.safe_name(name)}" if len(self.learners) > 1 else "")

    def close(self) -> None:
        """Close the source of experience and the extensions."""
        self._closing.close()
