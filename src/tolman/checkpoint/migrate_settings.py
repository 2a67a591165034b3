"""Migrate the settings of an earlier checkpoint format, so that they keep their meaning."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gymnasium import spaces

from tolman.config import merging, schema, yaml_text
from tolman.config.merging import Settings
from tolman.config.references import UNITY
from tolman.config.sections import ConstraintConfig, CurriculumConfig
from tolman.core.errors import UsageError
from tolman.specs.inputs import SETS, layouts
from tolman.specs.selection import leaves_named
from tolman.specs.spec import MASK_KEY, Spec

# In format 1, a Box of two axes with such a name was read as a set.
_SET_NAMES = re.compile(
    r"(^|[._])(set|entit(y|ies)|objects|units|items|agents|others|enemies|allies|neighbou?rs)($|_)"
)
# Each setting that format 1 lacks, with the value that gives the behaviour of that format.
ADDED_SETTINGS: Settings = {
    "extensions": [],
    "by_role": {},
    "net.window": 128,
    "net.goals": "none",
    "explore.pool_swap": None,
    "unity.host": None,
    "unity.side_channels": [],
    "data.image_order": "hwc",
    "net.hops": 3,
    "net.node_size": 32,
    "env.capacity": {},
    "env.max_capacity": 50_000,
    "env.pointers": {},
    "env.privileged": [],
    "env.respawn": None,
    "env.exclusive": None,
    "eval.share": 1.0,
    "eval.env": None,
    "eval.kwargs": {},
    "eval.metric": "return",
    "eval.minimize": False,
    "schedule.shape": {},
    "schedule.final": {},
    "curriculum.stages": [],
    "curriculum.episodes": CurriculumConfig.episodes,
    **{f"constraint.{name}": value for name, value in vars(ConstraintConfig()).items()},
    "data.actions": [],
    "data.decimal": "auto",
    "data.encoding": None,
    "data.clip_actions": False,
    "algo.normalize_images": False,
    "algo.normalize_eps": 1e-8,
    "algo.reward_norm": "return",
    "algo.bound_returns": False,
    "net.architecture": "mlp",
    "net.critic_hidden": [],
    "net.conv_norm": False,
    "net.joint_actions": 0,
    "net.dependent_branches": False,
}
# The same for the `algo` settings that only the algorithms named in the key have gained.
ADDED_ALGO_SETTINGS: dict[str, Settings] = {
    "sql": {"learn_alpha": False, "entropy_fraction": 0.4},
    "sac-v tac": {"learn_alpha": False, "entropy_per_dimension": -1.0, "entropy_fraction": 0.3},
    "ppo pg ac a2c impala npg trpo cem pqn ippo mappo coma oc aoc ppoc ioc msgi msgi-meta": {
        "round_steps": None
    },
    "ppo ippo": {"adaptive_lr": False},
    "bc": {"holdout": 0.0},
    "cql": {"penalty_temperature": 1.0, "actor_lr_scale": 1.0, "cloning_updates": 0},
    "awr implicit-q": {"normalize_advantage": True, "advantage_floor": 0.0},
    "implicit-q": {"bounded_mean": False},
    "vdn qmix qatten qplex": {"mixer_norm": False},
    "qplex": {"heads": 4, "head_layers": 1},
    "mve steve": {"model_warmup": 0},
    "mve": {"td_k": True},
    "mbpo": {"horizon_from": 0.0, "horizon_until": 1.0},
    "planet dreamer dreamerv2 dreamerv3": {
        "gru_norm": False,
        "decoder_channels": 32,
        "reward_weight": 1.0,
    },
    "dreamer dreamerv2 dreamerv3": {"critic_lr_scale": 1.0, "min_std": 0.0},
}
_MAX_STEPS_IN_FORMAT_1 = 10_000  # the default, which gave way to a time limit


def added_settings(algorithm: str) -> Settings:
    """Each setting of an algorithm that format 1 lacks, with the value that behaves alike."""
    added = dict(ADDED_SETTINGS)
    for names, settings in ADDED_ALGO_SETTINGS.items():
        if algorithm in names.split():
            added |= {f"algo.{name}": value for name, value in settings.items()}
    return added


def migrate_settings(metadata: Mapping[str, Any], run: Path) -> Settings:
    """Return the settings to override, so that an older checkpoint behaves as its run did."""
    if metadata["format"] > 1:
        return {}
    settings = merging.flatten(metadata["config"])
    specs = [Spec.from_json(spec) for spec in metadata["specs"].values()]
    added = added_settings(settings["algorithm"])
    changes = {name: x for name, x in added.items() if name not in settings} | {
        "env.layout": _layout(settings, specs),
        "env.kwargs": _kwargs(settings, run),
    }
    if settings.get("eval.max_steps") == _MAX_STEPS_IN_FORMAT_1:
        changes["eval.max_steps"] = None
    if not settings.get("env.id", UNITY).startswith(UNITY):
        if any(spec.names for spec in specs):
            changes["env.respawn"] = False
        if settings["envs"] > 1:
            changes["env.exclusive"] = False
        in_observation = any(x.path == (MASK_KEY,) for s in specs for x in s.observations.leaves)
        could_be_masked = any(spec.mask_size for spec in specs) and not in_observation
        if could_be_masked and not any(spec.masked for spec in specs):
            changes["env.masks"] = False  # one that came only from `step` was ignored
    return changes


def _layout(settings: Settings, specs: list[Spec]) -> dict[str, str]:
    """Return the `env.layout` that reads sets as format 1 did: by name, and not normalised."""
    stated = dict(settings.get("env.layout") or {})
    found = {}
    for spec in specs:
        grids = getattr(spec.action_space, "grids", {}).values()
        now = layouts(spec.observations, stated, grids)
        for leaf in spec.observations.leaves:
            is_stated = any(leaf in leaves_named(spec.observations, name) for name in stated)
            has_name = isinstance(leaf.space, spaces.Box) and _SET_NAMES.search(leaf.name.lower())
            guessed = has_name and len(leaf.shape) == 2 and leaf.shape not in grids
            if now[leaf.name] in SETS or (guessed and not is_stated):
                found[leaf.name] = "raw_set"
    return {name: layout for name, layout in stated.items() if name not in found} | found


def _kwargs(settings: Settings, run: Path) -> dict[str, Any]:
    """Return `env.kwargs` with its integer keys, taken from the run's config.yaml if that agrees.

    A checkpoint of format 1 has such keys as strings.
    """
    saved = settings.get("env.kwargs") or {}
    with suppress(UsageError, TypeError):
        written = merging.flatten(yaml_text.read_file(run / "config.yaml")).get("env.kwargs")
        if json.loads(json.dumps(written)) == saved:
            return schema.plain(written, "env.kwargs")
    return saved
