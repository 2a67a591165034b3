"""Instances of the user's environment as its own code makes them, without Tolman's wrappers."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from tolman.config import arguments
from tolman.config.curriculum import Parameters
from tolman.config.sections import EnvConfig
from tolman.envs import catalog
from tolman.envs.atari.ids import is_atari
from tolman.envs.atari.wrapper import emulator_arguments
from tolman.envs.attributes import set_attribute
from tolman.envs.vector import simulators
from tolman.envs.vector.sb3_adapter import as_gymnasium
from tolman.envs.wrappers.borrowing import copier


class Instances:
    """The source of an environment's instances: its name, or a live object and its copies."""

    def __init__(self, name: str, live: Any) -> None:
        self.is_atari = live is None and bool(name) and is_atari(catalog.find_spec(name))
        self._name = name
        self._live = live
        self._copier: Callable[[], Any] | None = None
        self._live_attributes: dict[str, Any] = {}  # as they were before any was set

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_live": None}

    def allow_copies(self) -> None:
        """Allow deep copies of the live environment, or refuse if they might differ from it."""
        self._copier = copier(self._live)

    @property
    def are_all_one(self) -> bool:
        """Whether every instance is the live object itself, which has a state of its own."""
        has_state = self._live is not None and not simulators.is_stateless(self._live)
        return has_state and self._copier is None

    def build(
        self,
        config: EnvConfig,
        parameters: Parameters,
        render_mode: str | None,
        copies: int,
        trains: bool,
    ) -> Any:
        """Build the user's object, or return the live one or a copy of it."""
        if self._copier is not None:
            return self.with_attributes(self._copier(), parameters)
        if parameters and simulators.is_stateless(self._live):
            return self.with_attributes(copy.deepcopy(self._live), parameters)
        if self._live is not None:
            return self.with_attributes(self._live, parameters)
        kwargs, attributes = self.divided(config, parameters)
        build = catalog.builder(self._name)
        if self.is_atari:
            kwargs |= emulator_arguments(config)
        if render_mode is not None and catalog.accepts(build, "render_mode"):
            kwargs["render_mode"] = render_mode
        own = getattr(build, "keywords", {})  # those of a partial
        if catalog.accepts(build, "num_envs", through_kwargs=False) and "num_envs" not in own:
            kwargs.setdefault("num_envs", copies)
        make = functools.partial(catalog.build, self._name, kwargs, config.time_limit is None)
        built = simulators.build_once(self._name, kwargs, not trains, make)
        return self.with_attributes(as_gymnasium(built), attributes)

    def divided(
        self, config: EnvConfig, parameters: Parameters
    ) -> tuple[dict[str, Any], Parameters]:
        """The constructor's arguments, with the parameters that it takes; and the other ones."""
        taken = {k: x for k, x in parameters.items() if catalog.takes(self._name, k)}
        others = {name: value for name, value in parameters.items() if name not in taken}
        return arguments.decode(config.kwargs | taken), others

    def with_attributes(self, env: Any, parameters: Parameters) -> Any:
        """Set parameters as attributes. The live environment gets back those that are not named."""
        originals = self._live_attributes if env is self._live else {}
        for name, value in (originals | arguments.decode(parameters)).items():
            originals.setdefault(name, set_attribute(env, name, value))
        return env
