"""What runs in each Ray actor: a remote collector with its own environment copies and networks."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, TypeVar

from tolman.assembly import recipes
from tolman.assembly.environment import training_env
from tolman.assembly.model import build_model
from tolman.collect.remote import CollectRequest, CollectResult, RemoteCollector
from tolman.config import merging, references
from tolman.core.errors import CapacityError, TolmanError
from tolman.core.global_random import seed_globals
from tolman.core.seeds import derive_seed
from tolman.envs.base import Call
from tolman.envs.factory import EnvFactory
from tolman.runtime import devices
from tolman.runtime.clock import Clock

T = TypeVar("T")


@dataclass(frozen=True)
class ActorSetup:
    """All that a Ray actor needs to build its environment and its policies."""

    config: dict[str, Any]  # as in config.yaml, with this actor's copies, seed and exploration
    factory: EnvFactory
    given: dict[str, Any]  # the objects that the config names, and that cannot be imported
    environment: dict[str, str]


class RayActor:
    """The object that Ray runs as an actor. It builds its collector at the first request."""

    def __init__(self, setup: ActorSetup) -> None:
        self._setup = setup
        self._stack = ExitStack()
        self._parts: tuple[RemoteCollector, Clock] | None = None

    def _open(self) -> tuple[RemoteCollector, Clock]:
        setup = self._setup
        os.environ.update(setup.environment)
        references.given.update(setup.given)
        recipe = recipes.stored(merging.flatten(setup.config))
        config = recipe.config
        run = recipe.config.run
        device = devices.choose_device(config.ray.device)
        self._stack.enter_context(devices.torch_settings(1))
        seed_globals(derive_seed(run.seed, "globals"))
        env = self._stack.enter_context(closing(training_env(config, setup.factory)))
        model = build_model(recipe, env.specs, device)
        remote = RemoteCollector(env, model.policies, model.columns, model.new_runtime(), run.seed)
        remote.collector.reset(derive_seed(run.seed, "env"))
        return remote, model.clock

    def _answer(self, work: Callable[[RemoteCollector, Clock], T]) -> T | TolmanError:
        """Do some work. An error is returned, so that it keeps its plain message."""
        try:
            if self._parts is None:
                self._parts = self._open()
            return work(*self._parts)
        except CapacityError as error:
            return error
        except TolmanError as error:
            cause = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
            return type(error)(f"{error}\n{cause}".strip())

    def collect(self, request: CollectRequest, transitions: int) -> CollectResult | TolmanError:
        """Follow a request and collect."""

        def work(remote: RemoteCollector, clock: Clock) -> CollectResult:
            clock.set_counts(request.steps, request.episodes)
            remote.follow(request)
            return remote.collect(transitions)

        return self._answer(work)

    def call_envs(self, call: Call) -> list[Any] | TolmanError:
        """Call a method of each of its copies of the environment."""
        return self._answer(lambda remote, clock: remote.collector.call_envs(call))

    def close(self) -> None:
        """Close the actor's environment."""
        self._stack.close()
