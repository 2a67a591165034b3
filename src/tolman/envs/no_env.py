"""Stand-ins for the environment in a run that learns from data, or whose actors step it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tolman.config.curriculum import Parameters
from tolman.config.sections import EnvConfig
from tolman.core.errors import UsageError
from tolman.envs.base import ActionsByRole, Env, Step
from tolman.envs.factory import EnvFactory
from tolman.envs.wrappers.applying import PER_COPY, refuse_atari_settings
from tolman.specs.spec import Spec


class NoEnvFactory(EnvFactory):
    """The factory of a run that names no environment. It refuses to build one."""

    @classmethod
    def handles(cls, env_id: str | None) -> bool:
        """Whether the run names no environment."""
        return env_id is None

    def _check(self) -> None:
        for name in ("kwargs", "native", *PER_COPY):
            if getattr(self.config, name) != getattr(EnvConfig(), name):
                raise UsageError(f"env.{name} needs an environment, and this run names none.")
        refuse_atari_settings(self.config)

    @property
    def can_evaluate(self) -> bool:
        """False, as there is nothing to play in."""
        return False

    def _build(
        self,
        parameters: Parameters,
        render_mode: str | None = None,
        copies: int | None = None,
        trains: bool = False,
    ) -> Any:
        raise UsageError(
            "This run learned from data alone. Name an environment to play in (--env)."
        )


class SpacesOnlyEnv(Env):
    """Holds an environment's specs and sizes, for a learner that does not step it.

    `like` is a one-copy instance from which the streams per copy and the score names are taken.
    """

    def __init__(
        self, specs: Mapping[str, Spec], streams: int = 1, like: Env | None = None
    ) -> None:
        self.specs = specs
        self.streams = streams
        self._widths = {role: like.width(role) if like else 1 for role in specs}  # in one copy
        if like is not None:
            self.pausable = like.pausable
            self.is_game = like.is_game
            self.score_names = like.score_names

    def width(self, role: str) -> int:
        """The number of copies times the role's streams in one copy."""
        return self.streams * self._widths[role]

    def reset(self, seed: int) -> Mapping[str, Step]:
        """Return no steps, as nothing is simulated."""
        return {}

    def step(self, actions: ActionsByRole) -> Mapping[str, Step]:
        """Ignore the actions, and return no steps."""
        return {}
