"""Build a run's environments for training and for evaluation, from its `env` settings."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from tolman.config import arguments, references
from tolman.config.algo import AlgoConfig
from tolman.config.curriculum import Parameters
from tolman.config.sections import Config, EnvConfig
from tolman.core.errors import CapacityError, UsageError
from tolman.envs import capacity, catalog
from tolman.envs.atari.native import HANDLED, NativeAtari, unsupported_arguments
from tolman.envs.base import Call, Env
from tolman.envs.episode_info import InfoKeys
from tolman.envs.instances import Instances
from tolman.envs.multi_agent.game import Game
from tolman.envs.multi_agent.game_maker import GameMaker, with_agent_streams
from tolman.envs.vector import simulators
from tolman.envs.vector.gym_adapter import GymVectorAdapter
from tolman.envs.vector.slot import construct, describe
from tolman.envs.vector.step_buffers import StepBuffers
from tolman.envs.vector.subproc import SubprocVectorEnv
from tolman.envs.vector.sync import SyncVectorEnv
from tolman.envs.wrappers import applying
from tolman.envs.wrappers.applying import PER_COPY
from tolman.envs.wrappers.borrowing import BorrowedEnv, BorrowedStreams
from tolman.envs.wrappers.legacy import OldGymAdapter, modernize
from tolman.specs.agent_groups import AgentGroups

Single = gym.Env[Any, Any]
MAX_EPISODE_STEPS = 100_000  # in an evaluation, where nothing else limits an episode


@dataclass(frozen=True)
class _Training:
    """The environment that training is using, and its first copy.

    `first` is None for a vector environment that steps its own copies.
    """

    env: Env
    first: Single | None = None
    in_workers: bool = False  # then `first` is closed, and only describes them


class EnvFactory:
    """Builds single instances and vector environments of what the `env` settings describe.

    `live` is an environment that the user built. It is played itself, and never closed. With
    `joint`, training gets the rows of whole teams, and not a stream for each agent.

    Attributes:
        parameters: The environment's parameters in the last stage of a curriculum, under which it
            is evaluated.
        stage: Those under which the copies for training are built.
        calls: The calls that the run has made on its training copies, which a new copy repeats.
        loans: How often training's own copies have been lent to something else.
    """

    needs_trial: ClassVar[bool] = True  # whether a short trial can show anything about it
    unused_settings: ClassVar[Mapping[str, str]] = {}  # each with the reason

    def __init__(
        self, config: EnvConfig, info_keys: InfoKeys, live: Any = None, joint: bool = False
    ) -> None:
        self.config = config
        self.info_keys = info_keys
        self.live = live
        self.name = config.id or ""
        self.refuses_normalizers = False  # a stored run plays as it was trained
        self.finds_capacities = True  # a resumed run has them already
        self.parameters: Parameters = {}
        self.stage: Parameters = {}
        self.calls: list[Call] = []
        self.loans = 0
        self.compiles = True  # whether a `TensorEnv` is compiled where it is only played
        self._has_sole_simulator = False
        self._joint = joint
        self._games = GameMaker(config, joint, info_keys.stored)
        self._in_training: _Training | None = None
        names = (self.name, *config.wrappers)  # a spawned worker cannot look these up by itself
        self._given = {name: references.given[name] for name in names if name in references.given}
        self._check()
        self._instances = Instances(self.name, live)
        for wrapper in config.wrappers:
            references.resolve(wrapper)

    @classmethod
    def handles(cls, env_id: str | None) -> bool:
        """Whether this class builds the environment of this name."""
        return True

    @classmethod
    def from_config(cls, config: Config[AlgoConfig], info_keys: InfoKeys, live: Any) -> EnvFactory:
        """The factory for a run's settings."""
        return cls(config.env, info_keys, live, config.algo.joint)

    @classmethod
    def check_settings(cls, config: Config[AlgoConfig]) -> None:
        """Refuse a run's settings if they misuse those that belong to this class."""

    @property
    def real_time(self) -> bool:
        """Whether it runs in real time, so that it must not wait while the agent learns."""
        return False

    def self_rendering(self) -> EnvFactory | None:
        """A factory whose environment draws its own window; None if it needs `render` calls."""
        return None

    def keep_logs(self, run: Path) -> None:
        """Keep any logs that the environment writes in a run's folder, until `release`."""

    def describe_agents(self, agent_groups: AgentGroups) -> list[str]:
        """The lines in which a run tells its user the roles and the teams."""
        return agent_groups.lines()

    def _info_keys_of(self, env: Single) -> InfoKeys:
        """The `info` keys for an instance. A game stores keys itself, from each agent's `info`."""
        if isinstance(env.unwrapped, Game):
            return dataclasses.replace(self.info_keys, stored={})
        return self.info_keys

    def _check(self) -> None:
        if self.live is None:
            catalog.check_arguments(self.name, self.config.kwargs)
        elif self.config.kwargs or self.config.native:
            raise UsageError("env.kwargs and env.native cannot apply to a ready-made environment.")

    def __getstate__(self) -> dict[str, Any]:
        spec = None if self.live is not None else catalog.find_spec(self.name)
        return vars(self) | {"live": None, "_in_training": None, "_spec": spec}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (spec := state.pop("_spec")) is not None:
            gym.registry.setdefault(spec.id, spec)  # the parent may have registered it by hand
        vars(self).update(state)
        references.given.update(self._given)

    def configure(self, config: EnvConfig) -> None:
        """Adopt the settings that the environment's trial has decided, such as `env.exclusive`."""
        self.config = config
        self._games = GameMaker(config, self._joint, self.info_keys.stored)

    def make_room(self, error: CapacityError) -> None:
        """Give the environments that it builds from now on room for what has overflowed."""
        self.configure(capacity.with_room(self.config, error))

    def _with_capacities(self, build: Callable[[], Env]) -> Env:
        """Build an environment; the first time, with the capacities that a short trial needs."""
        env = build()
        while self.finds_capacities and not isinstance(self.live, Env):
            if (error := capacity.overflow_in_trial(env, plays=not self.exclusive)) is None:
                break
            env.close()
            self.release()
            self.make_room(error)
            env = build()
        self.finds_capacities = False
        return env

    def allow_copies(self) -> None:
        """Allow deep copies of the live environment, or refuse if they might differ from it."""
        self._instances.allow_copies()

    @property
    def can_evaluate(self) -> bool:
        """Whether a run can play episodes of evaluation while it trains."""
        return not isinstance(self.live, Env)

    @property
    def exclusive(self) -> bool:
        """Whether no instance may be played beside the one that is in use."""
        is_sole = self._has_sole_simulator or self._instances.are_all_one
        return bool(self.config.exclusive) or is_sole

    def _build(
        self,
        parameters: Parameters,
        render_mode: str | None = None,
        copies: int | None = None,
        trains: bool = False,
    ) -> Any:
        """Build an environment without Tolman's wrappers. With `copies`, it may be a batch."""
        env = self._instances.build(self.config, parameters, render_mode, copies or 1, trains)
        if simulators.adapter_of(env) is None:
            return env
        config = self.config
        wraps = any(
            getattr(config, x) != getattr(EnvConfig, x) for x in PER_COPY if x != "time_limit"
        )
        if simulators.is_stateless(env) and (copies is None or wraps):
            return simulators.as_single(env, config.time_limit)
        vector = simulators.as_vector(env, copies or 1, config.time_limit, self.compiles)
        self._has_sole_simulator = vector.simulator.exists_once
        return vector

    def _wrap(self, built: Any) -> Single:
        """Put the run's wrappers around an instance, or make a `Game` of a multi-agent one."""
        env: Single
        if self._games.has_agents(built):
            applying.refuse_atari_settings(self.config)
            env = self._games.wrap(built)
        else:
            env = modernize(built, self.name)
            env = applying.apply_wrappers(
                env, self.config, self._instances.is_atari, self.info_keys.summed
            )
        if self.refuses_normalizers:
            applying.refuse_normalizers(env)
        return BorrowedEnv(env) if built is self.live else env

    def single(self, render_mode: str | None = None) -> Single:
        """Return one wrapped Gymnasium environment. Closing it leaves a borrowed one open."""
        held = self._in_training if self.exclusive else None
        if held is not None and held.first is not None and not held.in_workers:
            env: Single = BorrowedEnv(held.first)
            self.loans += 1
        else:
            env = self._wrap(self._unbundled(self._build(self.parameters, render_mode)))
        if render_mode is not None and env.render_mode is None:
            modes = env.metadata.get("render_modes", ())
            if isinstance(env.unwrapped, OldGymAdapter) or render_mode in modes:
                env.unwrapped.render_mode = render_mode
        return env

    def _training_copy(self) -> Single:
        """Build one more copy for training, or one in place of a closed one."""
        env = self._wrap(self._build(self.stage))
        if self.exclusive and self._in_training is not None:
            self._in_training = dataclasses.replace(self._in_training, first=env)
        return env

    def _unbundled(self, built: Any) -> Any:
        """`built` itself, or the first copy of a vector environment that bundles single ones."""
        if not isinstance(built, VectorEnv | Env):
            return built
        if built is not self.live:
            built.close()
        if not hasattr(built, "env_fns"):
            raise UsageError(f"{self.name} does not come as a single Gymnasium environment.")
        return built.env_fns[0]()

    def for_training(
        self, copies: int, workers: int, seed: int, warn: Callable[[str], None]
    ) -> Env:
        """Build the vector environment to train on. Call `release` once it is closed.

        Its `copies` are spread over `workers` processes, or run in this one if `workers` is 0.
        """
        return self._with_capacities(lambda: self._for_training(copies, workers, seed, warn))

    def _for_training(
        self, copies: int, workers: int, seed: int, warn: Callable[[str], None]
    ) -> Env:
        build = functools.partial(self._first_for_training, copies, workers, warn)
        built = construct(build, 0)
        if isinstance(built, VectorEnv | Env):
            if workers:
                raise UsageError(f"{self.name} steps its own copies, so workers must be 0.")
            self._in_training = _Training(self._adapt(built, build))
            return self._in_training.env
        first = construct(lambda: self._wrap(built), 0)
        spec = describe(first, self.config)
        info_keys = self._info_keys_of(first)
        env: Env
        if workers:
            first.close()
            env = SubprocVectorEnv(
                self._training_copy,
                spec,
                copies,
                workers,
                info_keys,
                self.config,
                seed,
                warn,
                self.calls,
            )
        else:
            buffers = StepBuffers(spec, copies, info_keys)
            env = SyncVectorEnv(first, self._training_copy, buffers, self.config, self.calls)
        self._in_training = _Training(env, first, in_workers=workers > 0)
        return with_agent_streams(first, env, self._joint)

    def release(self) -> None:
        """Forget the training environment, so that evaluations stop borrowing it."""
        self._in_training = None

    def _first_for_training(self, copies: int, workers: int, warn: Callable[[str], None]) -> Any:
        if self.live is not None and simulators.adapter_of(self.live) is None:
            return self._instances.with_attributes(self.live, self.stage)
        if not self.config.native:
            return self._build(self.stage, copies=None if workers else copies, trains=True)
        spec = catalog.find_spec(self.name)
        if spec is not None and self._instances.is_atari:
            if not (lacking := [*unsupported_arguments(spec, self.config), *self.parameters]):
                return NativeAtari(spec, self.config, copies)
            warn(f"ale-py's vector class takes no {lacking[0]}, so single copies are played.")
            return self._build(self.stage)
        if spec is None or spec.vector_entry_point is None:
            raise UsageError(f"{self.name} has no vector class of its own. Leave env.native off.")
        kwargs, attributes = self._instances.divided(self.config, self.stage)
        built = gym.make_vec(spec, copies, "vector_entry_point", **kwargs)
        return self._instances.with_attributes(built, attributes)

    @property
    def lends(self) -> bool:
        """Whether an evaluation has to borrow training's copies, which ends their episodes."""
        return self.exclusive and self._in_training is not None

    def for_evaluation(self, copies: int, max_steps: int | None, seed: int = 0) -> Env:
        """Build, or borrow, a vector environment in which every episode is sure to end.

        `max_steps` truncates episodes. `seed` is for an environment that takes one only at its
        start.
        """
        return self._with_capacities(lambda: self._for_evaluation(copies, max_steps))

    def _for_evaluation(self, copies: int, max_steps: int | None) -> Env:
        first: Single | None = None
        env: Env
        if self.lends:
            assert self._in_training is not None
            self.loans += 1
            env = BorrowedStreams(self._in_training.env)
            first = self._in_training.first
            env = env if first is None else with_agent_streams(first, env, joint=False)
        else:
            copies = 1 if self.exclusive else copies
            built = construct(lambda: self._build(self.parameters, copies=copies), 0)
            if isinstance(built, VectorEnv | Env):
                env = self._adapt(built)
            else:
                first = construct(lambda: self._wrap(built), 0)
                env = self.copies_of(first, copies)
        env.limit_episodes(self.episode_limit(first, max_steps))
        return env

    @property
    def has_time_limit(self) -> bool:
        """Whether the episodes of training are known to be limited."""
        first = self._in_training.first if self._in_training else None
        return self._instances.is_atari or self.episode_limit(first, None) is None

    def episode_limit(self, env: Single | None, max_steps: int | None) -> int | None:
        """The length at which an evaluation truncates episodes; None if a time limit does so."""
        limited = self.config.time_limit or applying.time_limit(env)
        return max_steps or (None if limited else MAX_EPISODE_STEPS)

    def copies_of(self, first: Single, copies: int = 1) -> Env:
        """Build a vector environment of `first` and further copies, with a stream per agent."""
        buffers = StepBuffers(describe(first, self.config), copies, self._info_keys_of(first))
        return with_agent_streams(
            first, SyncVectorEnv(first, self.single, buffers, self.config), joint=False
        )

    def _adapt(
        self, built: VectorEnv[Any, Any, Any] | Env, rebuild: Callable[[], Any] | None = None
    ) -> Env:
        """Adapt an environment that steps its own copies, and refuse per-copy settings for it.

        One that is for training comes with the function that builds it again.
        """
        is_native_atari = isinstance(built, NativeAtari)
        is_simulator = simulators.simulator_of(built) is not None
        for name in PER_COPY:
            handled = (is_native_atari and name in HANDLED) or (
                is_simulator and name == "time_limit"
            )
            if not handled and getattr(self.config, name) != getattr(EnvConfig(), name):
                raise UsageError(
                    f"env.{name} wraps single copies, and {self.name} steps all of its copies "
                    "itself. Give a single environment, without env.native."
                )
        if not is_native_atari:
            applying.refuse_atari_settings(self.config)
        if isinstance(built, Env):
            return built
        if self._joint or self.config.multi_agent:
            raise UsageError("Several agents need a single environment, not a vector one.")
        if self.refuses_normalizers:
            applying.refuse_normalizers(built)
        calls = self.calls if rebuild else ()
        borrowed = built is self.live
        return GymVectorAdapter(built, self.config, self.info_keys, borrowed, rebuild, calls)

    def registered_spec(self) -> EnvSpec | None:
        """A spec from which `gymnasium.make` builds exactly this environment, or None."""
        config = self.config
        spec = catalog.find_spec(self.name) if self.live is None else None
        changed = (
            getattr(config, x) != getattr(EnvConfig, x)
            for x in ("wrappers", "repeat", "resize", "grey")
        )
        if spec is None or self._instances.is_atari or self.parameters or any(changed):
            return None
        kwargs = spec.kwargs | arguments.decode(config.kwargs)
        limit = kwargs.pop("max_episode_steps", spec.max_episode_steps)
        return dataclasses.replace(
            spec, kwargs=kwargs, max_episode_steps=config.time_limit or limit
        )
