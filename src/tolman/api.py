"""`train`, `resume` and `load`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tolman.agent import Agent
from tolman.core import layers, references, yaml_text
from tolman.core.errors import UsageError
from tolman.core.layers import Settings
from tolman.envs.naming import name_env
from tolman.game_agent import agent_for
from tolman.runtime import devices
from tolman.storage import folder as run_folder
from tolman.storage.checkpoint import MANIFEST
from tolman.training import launch, reopening
from tolman.training import settings as recipes
from tolman.training.callbacks import Callback, checked

PathLike = str | os.PathLike[str]


def _given(algorithm: Any, env: Any, keywords: dict[str, Any]) -> tuple[Settings, Any]:
    """One layer from a call's arguments, and the environment if it is a live one."""
    if references.loading:
        raise UsageError(
            f"{references.loading[-1]} starts training when it is imported. "
            'Put that call under `if __name__ == "__main__":`.'
        )
    positional = {"algo": algorithm, "env": env}
    for key, value in positional.items():  # as a keyword, each is its section or the thing itself
        other = keywords.get(key)
        is_section = isinstance(other, Mapping) or (
            dataclasses.is_dataclass(other) and not hasattr(other, "step") and not callable(other)
        )
        if other is not None and not is_section:
            if value is not None:
                raise UsageError(f"{key} is given twice; as a keyword it takes a dict of settings.")
            positional[key] = keywords.pop(key)
    given, live = layers.flatten(keywords), None
    if isinstance(given.get("dataset"), Mapping | list | tuple):
        given["dataset"] = references.refer_to(given["dataset"])
    if positional["algo"] is not None:
        given["algorithm"] = positional["algo"]
    if positional["env"] is not None:
        given["env.id"], live = name_env(positional["env"])
    return given, live


def _agent(outcome: launch.Outcome) -> Agent:
    model = outcome.model
    return agent_for(model, outcome.folder, model.updates, outcome.seconds, outcome.source)


def train(
    algorithm: Any = None,
    environment: Any = None,
    /,
    *,
    config: PathLike | None = None,
    callbacks: Iterable[Callback] = (),
    **settings: Any,
) -> Agent:
    """Train in a new run folder, and return the agent as it is at the end.

    `environment` is a name, a class, a function or a live (vector) environment. Every setting of
    the command line is a keyword; a section, such as `algo` or `env`, is a dict or its dataclass.
    """
    given, live = _given(algorithm, environment, settings)
    file = {} if config is None else layers.flatten(yaml_text.read_file(Path(config).expanduser()))
    try:
        recipe = recipes.gather(file, given, None if live is None else {"envs": 1})
        return _agent(launch.start(recipe, live, checked(callbacks)))
    finally:
        references.given.pop(str(given.get("dataset")), None)


def resume(
    run: PathLike,
    environment: Any = None,
    /,
    *,
    callbacks: Iterable[Callback] = (),
    **settings: Any,
) -> Agent:
    """Go on from a run's newest sound checkpoint. `steps` is the new total.

    `environment` is needed only if the run's own cannot be imported by name.
    """
    given, live = _given(None, environment, settings)
    folder = Path(run).expanduser()
    run_folder.read_description(folder)
    with run_folder.locked(folder, new=False):
        recipe, trained = reopening.recipe_to_resume(folder, given)
        return _agent(launch.resume(folder, recipe, trained, live, checked(callbacks)))


def load(
    run: PathLike, checkpoint: str | int = "latest", *, device: str = "cpu", trust: bool = False
) -> Agent:
    """The agent of a run's `latest` or `best` checkpoint, or of one step. Needs no environment.

    A run that uses a user's own algorithm or encoder loads only with `trust`, as that runs code.
    """
    folder = Path(run).expanduser()
    model, saved = reopening.load(folder, checkpoint, devices.choose_device(device), trust)
    root = folder.resolve().parent.parent if (folder / MANIFEST).exists() else folder
    return agent_for(model, root, saved.facts["updates"], saved.facts["seconds"])
