"""From what the user gave to a complete `Config`: presets, and defaults that scale with the run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from tolman.algorithms.base import Algorithm
from tolman.core import layers, references, registry, schema
from tolman.core.config import (
    AlgoConfig,
    Config,
    OffPolicyConfig,
    OnPolicyConfig,
    UnityConfig,
    read_opponent,
)
from tolman.core.errors import UsageError
from tolman.core.layers import Settings
from tolman.core.references import UNITY
from tolman.envs import catalog
from tolman.envs.presets import read_presets


@dataclass(frozen=True)
class Recipe:
    """A config, with the algorithm that it names and the preset that went into it."""

    config: Config[AlgoConfig]
    entry: registry.Entry
    algorithm: type[Algorithm[Any]]
    preset: str | None = None


def find_algorithm(name: str) -> tuple[registry.Entry, type[Algorithm[Any]]]:
    entry = registry.find(name)
    found = references.resolve(entry.reference)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UsageError(f"{name} is not a subclass of tolman.parts.Algorithm.")
    if not issubclass(getattr(found, "Config", object), OnPolicyConfig | OffPolicyConfig):
        raise UsageError(f"{name}.Config must be an OnPolicyConfig or an OffPolicyConfig.")
    return entry, found


def default_layers(entry: registry.Entry, algorithm: type[Algorithm[Any]]) -> list[Settings]:
    return [layers.flatten(algorithm.defaults), layers.flatten(entry.settings)]


def gather(file: Settings, given: Settings, fallback: Settings | None = None) -> Recipe:
    """Defaults, then the preset, the file and what was given. `fallback` joins the defaults."""
    chosen = file | given
    if chosen.get("algorithm") is None:
        raise UsageError("Name an algorithm, as in `tolman train ppo CartPole-v1`.")
    name = schema.read(chosen["algorithm"], schema.Reference, "algorithm")
    entry, algorithm = find_algorithm(name)
    name = name if references.is_reference(name) else entry.name
    stack = [*default_layers(entry, algorithm), fallback or {}]
    config = layers.merge(algorithm.Config, [*stack, file, given, {"algorithm": name}])
    if config.env.id is None:
        raise UsageError(f"Name an environment, as in `tolman train {entry.name} CartPole-v1`.")
    spec = catalog.find_spec(config.env.id)
    presets = read_presets(
        spec, config.env.kwargs, entry.name, isinstance(config.algo, OffPolicyConfig)
    )
    stack += presets.values()
    preset = (
        " + ".join(
            dict.fromkeys(
                x if x.startswith(entry.name + "/") else x.partition("/")[0] for x in presets
            )
        )
        or None
    )
    exact = {
        "algorithm": name,
        "env.id": spec.id if spec and ":" not in config.env.id else config.env.id,
    }
    exact["eval.opponent"] = read_opponent(config.eval.opponent)
    config = layers.merge(algorithm.Config, [*stack, file, given, exact])
    if config.run.workers > config.run.envs and "envs" not in chosen:
        config = layers.replace(config, {"envs": config.run.workers})
    check(config)
    return Recipe(config, entry, algorithm, preset)


def stored(values: dict[str, Any]) -> Recipe:
    """The recipe of a saved run. No preset applies; settings newer than the run take defaults."""
    entry, algorithm = find_algorithm(str(values.get("algorithm")))
    return Recipe(layers.merge(algorithm.Config, [layers.flatten(values)]), entry, algorithm)


def check(config: Config[AlgoConfig]) -> None:
    run = config.run
    if run.workers > run.envs:
        raise UsageError(f"workers is {run.workers}, but there are only {run.envs} copies (envs).")
    if config.unity != UnityConfig() and not str(config.env.id).startswith(UNITY):
        raise UsageError("The unity settings are for unity:editor and unity:path/to/build.")
    if run.out is not None and (run.group or run.name):
        raise UsageError("Give either out, or group and name.")
    if run.quiet and run.verbose:
        raise UsageError("Give either quiet or verbose.")
    for name in ("prioritized", "hindsight"):
        if isinstance(config.algo, OnPolicyConfig) and getattr(config.replay, name):
            raise UsageError(f"{run.algorithm} learns on-policy, so replay.{name} cannot apply.")
    if isinstance(config.algo, OnPolicyConfig) and config.net.burn_in:
        raise UsageError(
            f"{run.algorithm} learns on-policy from exact stored states, so net.burn_in must be 0."
        )
    if config.algo.sequential and getattr(config.algo, "n_step", 1) > 1:
        raise UsageError("Give either algo.td_lambda or algo.n_step.")
    for name in ("switch_cost", "reversal_cost"):
        if getattr(config.algo, name) and not config.env.previous_action:
            raise UsageError(f"algo.{name} needs env.previous_action, or it cannot be avoided.")


def scale_to_run(config: Config[AlgoConfig], streams: int) -> Config[AlgoConfig]:
    """Fill in the settings whose default depends on the length of the run."""
    algo, steps = config.algo, config.run.schedule_steps or config.run.steps
    defaults: Settings = {
        "schedule_steps": steps,
        "eval.every": max(steps // 20, 1000),
        "log.every": min(max(steps // 100, 100), 10_000),
        "explore.pool_every": max(steps // 20, 1),
        "net.burn_in": 0 if isinstance(algo, OnPolicyConfig) else 4,
    }
    if isinstance(algo, OnPolicyConfig):  # about a hundred rounds of learning
        total = min(max(2 ** round(math.log2(steps / 100)), algo.batch_size), 2048)
        defaults["algo.rollout"] = max(total // streams, 16)
    else:
        defaults["replay.warmup"] = min(steps // 20, 5000)
    current = layers.flatten(layers.nested(config))
    unset = {name: value for name, value in defaults.items() if current[name] is None}
    return layers.replace(config, unset | {"envs": streams})
