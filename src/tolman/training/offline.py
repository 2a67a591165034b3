"""What stands in for the environment and the collector when a run learns from data alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tolman.core.config import AlgoConfig, Config, EnvConfig
from tolman.core.errors import UsageError
from tolman.core.spec import AGENT, Spec
from tolman.core.streams import Actions, Env, Step
from tolman.datasets.dataset import Dataset
from tolman.datasets.reading import read_dataset
from tolman.envs.source import PER_COPY, Source
from tolman.training.display import Display, warn
from tolman.training.relay import Relay


class NoSource(Source):
    """The source of a run that names no environment."""

    def _check(self) -> None:
        for name in ("kwargs", "native", *PER_COPY):
            if getattr(self.config, name) != getattr(EnvConfig(), name):
                raise UsageError(f"env.{name} needs an environment, and this run names none.")

    @property
    def repeatable(self) -> bool:
        return False

    def _build(self, render_mode: str | None = None, copies: int = 1) -> Any:
        raise UsageError(
            "This run learned from data alone. Name an environment to play in (--env)."
        )


class Spaces(Env):
    """An environment's specs, and nothing else of it."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self.specs, self.streams = specs, 1

    def reset(self, seed: int) -> Mapping[str, Step]:
        return {}

    def step(self, actions: Actions) -> Mapping[str, Step]:
        return {}

    def snapshot(self) -> Any:
        return {}

    def restore(self, snapshot: Any) -> str | None:
        return None


class Metronome(Relay):
    """Collects nothing, and counts a step each time, at which the learner updates once."""

    def reset(self, seed: int) -> None:
        """There is no episode to start."""

    def step(self) -> int:
        for store in self._stores.values():
            store.transitions += 1
        return 1

    def close(self) -> None:
        """It holds nothing."""


def only_spec(env: Env) -> Spec:
    if list(env.specs) != [AGENT] or env.specs[AGENT].names:
        raise UsageError("A data set holds one agent's episodes, and this environment has several.")
    return env.specs[AGENT]


def open_dataset(config: Config[AlgoConfig], env: Spec | None, display: Display) -> Dataset:
    assert config.run.dataset is not None
    dataset = read_dataset(config.run.dataset, config.data, env)
    for note in dataset.notes:
        warn(note)
    display.say(
        f"Data: {len(dataset.rewards):,} steps in {len(dataset.lengths):,} episodes, "
        f"mean return {dataset.mean_return:.6g}"
    )
    return dataset
