"""A whole file of `mlagents-learn` as Tolman's settings."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tolman.config.merging import Settings
from tolman.config.mlagents import trainer
from tolman.config.mlagents.parameters import parameters
from tolman.config.mlagents.section import Section
from tolman.config.references import UNITY, UNITY_EDITOR, is_reference
from tolman.config.schema import Count
from tolman.core.errors import UsageError

SECTIONS = (
    *("behaviors", "default_settings", "environment_parameters", "env_settings"),
    *("engine_settings", "checkpoint_settings", "torch_settings"),
)
MAX_BEHAVIOURS = 64
USUAL_PORT = 5005
_ENGINE = {
    "quality_level": ("unity.quality", int),
    "time_scale": ("unity.time_scale", float),
    "target_frame_rate": ("unity.frame_rate", int),
    "capture_frame_rate": ("unity.capture_rate", int),
    "no_graphics": ("unity.headless", bool),
}


def is_mlagents_file(values: dict[str, Any]) -> bool:
    """Whether a YAML file's content is for `mlagents-learn`."""
    return any(section in values for section in SECTIONS)


def read(path: Path, values: dict[str, Any], given: Settings) -> tuple[Settings, list[str]]:
    """The file's settings, which `given` will override, and what the user should be told."""
    left_out: list[str] = []
    file = Section(values, "", left_out)
    try:
        settings = _for_algorithm(_behaviours(file), given.get("algorithm"))
        settings |= _environment(file.part("env_settings"), given)
        settings |= _engine(file.part("engine_settings")) | _process(file, given)
        settings["unity.parameters"] = parameters(file.part("environment_parameters"))
        file.finish()
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    names = ", ".join(dict.fromkeys(left_out))
    return settings, [f"{path}: these have no equivalent, and are left out: {names}."][: len(names)]


def _for_algorithm(settings: Settings, named: Any) -> Settings:
    """The settings for an algorithm that is named beside the file, if they can be its own."""
    own = settings["algorithm"]
    if not isinstance(named, str) or is_reference(named) or named.lower() == own:
        return settings
    if {named.lower(), own} != {"ppo", "poca"}:
        raise UsageError(f"Its trainer_type is {own}, whose settings {named} does not have.")
    return {name: value for name, value in settings.items() if name != "algo.adaptive_lr"}


def _overlaid(defaults: Any, own: Any) -> Any:
    """A behaviour's settings over those of `default_settings`, key by key at every depth."""
    if not (isinstance(defaults, Mapping) and isinstance(own, Mapping)):
        return own
    return {**defaults} | {key: _overlaid(defaults.get(key), x) for key, x in own.items()}


def _behaviours(file: Section) -> Settings:
    """The run learns as `default_settings` says, or else as the first behaviour does.

    A behaviour that learns otherwise gets an entry in `by_role`.
    """
    listed = file.part("behaviors")
    if len(listed.values) > MAX_BEHAVIOURS:
        raise UsageError(f"There are more than the limit of {MAX_BEHAVIOURS} behaviors.")
    defaults = file.values.get("default_settings")
    trainers = {}
    for name, own in listed.values.items():
        listed.has(name)
        trainers[str(name)] = listed.adopt(_overlaid(defaults, own or {}), listed.path(name))
    learning = {name: trainer.learning_settings(section) for name, section in trainers.items()}
    settings = next(iter(learning.values()), {})
    if file.has("default_settings") or not trainers:
        # What it leaves out has been named with each behaviour that takes it over.
        general = Section(defaults, "default_settings", [] if trainers else file.left_out)
        settings = trainer.learning_settings(general)
        trainer.run_settings(general, trainer.max_steps(general))
        general.finish()
        trainers = trainers or {"": general}
    by_role = {name: own for name, own in learning.items() if own != settings}
    return settings | {"by_role": by_role} | _shared(list(trainers.values()))


def _shared(trainers: list[Section]) -> Settings:
    """The settings of the whole run, each from the first behaviour that has a value for it."""
    steps = sum(map(trainer.max_steps, trainers))
    chosen: dict[str, Settings] = {}
    for section in trainers:
        for key, values in trainer.run_settings(section, steps).items():
            chosen[key] = chosen.get(key) or values
            if values != chosen[key] and section.has(key):
                section.left_out.append(f"{section.path(key)} (a run has one)")
    return {"steps": steps} | {name: x for own in chosen.values() for name, x in own.items()}


def _environment(section: Section, given: Settings) -> Settings:
    build = section.get("env_path", str)
    settings: Settings = {"env.id": UNITY + build if build else UNITY_EDITOR}
    is_editor = given.get("env.id", settings["env.id"]) == UNITY_EDITOR
    players = section.get("num_envs", Count, 1)
    seed = section.get("seed", int, -1)
    port = section.get("base_port", int)
    values = {
        "unity.args": shlex.join(section.get("env_args", tuple[str, ...], ())) or None,
        # The editor has a port of its own, and runs side by side must not all want the usual one.
        "unity.port": None if is_editor or port == USUAL_PORT else port,
        "unity.areas": section.get("num_areas", Count),
        "unity.wait": section.get("timeout_wait", float),
        "workers": players if players > 1 else None,
        "seed": seed if seed >= 0 else None,
    }
    for key in ("max_lifetime_restarts", "restarts_rate_limit_n", "restarts_rate_limit_period_s"):
        section.leave_out(key, 0)
    return settings | {name: value for name, value in values.items() if value is not None}


def _engine(section: Section) -> Settings:
    section.leave_out("no_graphics_monitor", False)
    settings = {x: section.get(key, hint) for key, (x, hint) in _ENGINE.items() if section.has(key)}
    window = section.get("width", Count, 84), section.get("height", Count, 84)
    has_window = section.has("width") or section.has("height")
    return settings | ({"unity.window": window} if has_window else {})


def _process(file: Section, given: Settings) -> Settings:
    """The run's folder, the weights that it starts from, its device and how much it prints."""
    section = file.part("checkpoint_settings")
    results = Path(section.get("results_dir", str, "results"))
    settings: Settings = {}
    if section.has("run_id") and not given.keys() & {"group", "name"}:
        settings["out"] = str(results / section.get("run_id", str))
    if section.has("initialize_from"):
        settings["init_from"] = str(results / section.get("initialize_from", str))
    for key in ("load_model", "resume", "force", "inference"):
        section.leave_out(key, False)
    section.has("train_model")  # which ML-Agents ignores too
    torch = file.part("torch_settings")
    if torch.has("device"):
        settings["device"], _, index = torch.get("device", str).partition(":")
        if index not in ("", "0"):
            file.left_out.append(f"the index in {torch.path('device')}")
    if file.get("debug", bool, False) and not given.get("quiet"):
        settings["verbose"] = True
    return settings
