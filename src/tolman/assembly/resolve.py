"""Give every open setting of a new session its value, and build the model that goes with them."""

from __future__ import annotations

import dataclasses

import torch

from tolman.assembly.held_out import is_scored_elsewhere
from tolman.assembly.model import Model, build_model, trained_weights
from tolman.assembly.recipes import Recipe
from tolman.assembly.role_recipes import recipe_of, with_role
from tolman.assembly.scaled_defaults import scale_to_run
from tolman.assembly.task_defaults import fit_to_task
from tolman.assembly.unused_settings import refuse_unused
from tolman.assembly.validation import check_settings
from tolman.buffers.buffer import row_bytes
from tolman.buffers.prioritized_sampler import PRIORITY_BYTES
from tolman.config import merging
from tolman.config.merging import Settings
from tolman.config.resolved import ResolvedConfig
from tolman.core.errors import UsageError, warn
from tolman.envs.base import Env
from tolman.learners.lookup import learner_class
from tolman.runtime import devices
from tolman.runtime.functions import COMPILED_DEVICES
from tolman.specs.inputs import IMAGES, LAYERS

LARGE_UPDATE = 3e7  # trained weights times batch size, from which threads or a GPU pay


def resolve(
    recipe: Recipe, env: Env, can_evaluate: bool, recorded: int
) -> tuple[ResolvedConfig, Model]:
    """The resolved config of a run in this environment, and its untrained model.

    `recorded` is the number of rows of its data set. Nothing here depends on a clock, so the same
    settings always resolve alike.
    """
    if recipe.config.explore.pool and len(env.teams) < 2:
        raise UsageError(
            "Self-play (explore.pool) needs two teams or more, and this environment has no second."
        )
    roles = _role_recipes(recipe, env)
    present = {role: recipe.config.run.by_role[role] for role in roles}
    recipe = dataclasses.replace(
        recipe, config=merging.replace(recipe.config, {"by_role": present})
    )
    for role, own in roles.items():
        recipe = with_role(recipe, role, own.config)
    recipe = fit_to_task(recipe, env.specs, recorded, env.streams)
    scaled = dataclasses.replace(recipe, config=scale_to_run(recipe.config, env.streams))
    model = build_model(scaled, env.specs, torch.device("cpu"))
    settings = _placement(model, env) | {"env.capacity": _capacities(model)}
    if together := model.algorithms.keys() - roles.keys():
        shared = model.only([name for name in model.algorithms if name in together])
        refuse_unused(recipe, shared)
        settings |= _sizes(shared, env, recorded)
    for role, own in roles.items():
        alone = dataclasses.replace(model.only([role]), config=own.config)
        refuse_unused(own, alone)
        recipe = with_role(recipe, role, merging.replace(own.config, _sizes(alone, env, 0)))
        settings["by_role"] = recipe.config.run.by_role
    is_sole = env.simulator is not None and env.simulator.exists_once
    if is_sole and "envs" in recipe.changed and recipe.config.run.envs != env.streams:
        warn(
            f"envs is {recipe.config.run.envs}, but the simulator has {env.streams} copies of its "
            "own, and the run uses those. To have it set, name a function that takes `num_envs`."
        )
    # An evaluation in a sole simulator would cut the episodes of all its copies, and step them all.
    is_unasked = recipe.config.eval.every is None and not is_scored_elsewhere(recipe.config)
    if not can_evaluate or (is_sole and is_unasked):
        settings["eval.every"] = 0
    config = ResolvedConfig.of(merging.replace(model.config, settings))
    if config.run.device == "cpu" and not roles:
        return config, model.with_config(config)
    resolved = dataclasses.replace(recipe, config=config)
    return config, build_model(resolved, env.specs, torch.device(config.run.device))


def _role_recipes(recipe: Recipe, env: Env) -> dict[str, Recipe]:
    """The recipe of each role that has settings of its own, with its defaults filled in."""
    recipes = {}
    for role in recipe.config.run.by_role:
        if role not in env.specs:
            problem = f"There are settings for {role}, and the roles are {', '.join(env.specs)}."
            if "by_role" in recipe.changed:
                raise UsageError(f"by_role: {problem}")
            warn(f"{problem} They are ignored, and a role without any learns by the run's own.")
            continue
        own = fit_to_task(recipe_of(recipe, role), {role: env.specs[role]}, 0, env.width(role))
        check_settings(own.config)
        recipes[role] = dataclasses.replace(own, config=scale_to_run(own.config, env.width(role)))
    return recipes


def _capacities(model: Model) -> dict[str, int]:
    """The value of `env.capacity` under which an environment gets the model's capacities."""
    found = dict(model.config.env.capacity)
    for leaf in (x for spec in model.specs.values() for x in spec.observations.leaves):
        if leaf.padded is not None and not leaf.padded.picked:
            found[leaf.name] = max(leaf.padded.capacity, found.get(leaf.name, 0))
    return found


def _placement(model: Model, env: Env) -> Settings:
    """Choose `threads`, `device` and `compile` by the work in an update, and by the simulator."""
    run = model.config.run
    large = False
    for algorithm in model.algorithms.values():
        layouts = {x for m in algorithm.members.values() for x in m.preprocessor.layouts.values()}
        pixels = not layouts.isdisjoint((*IMAGES, *LAYERS))
        work = trained_weights(algorithm) * algorithm.setup.config.algo.update_size(run.envs)
        large |= work * (4 if pixels else 1) >= LARGE_UPDATE
    is_on_gpu = env.simulator is not None and env.simulator.device.type == "cuda"
    device = devices.choose_device(run.device, large or is_on_gpu)
    automatic = "on" if device.type in COMPILED_DEVICES else "off"
    return {
        "threads": run.threads or devices.choose_threads(large),
        "compile": automatic if run.compile == "auto" else run.compile,
        "device": device.type,
    }


def _sizes(model: Model, env: Env, recorded: int) -> Settings:
    """The settings that the learners derive from the size of a row."""
    size = sum(map(row_bytes, model.columns.values()))
    if model.config.replay.prioritized:
        size += len(model.algorithms) * PRIORITY_BYTES
    first = next(iter(model.algorithms.values()))
    streams = max(map(env.width, env.specs))
    return learner_class(model.config).sized_settings(first, size, streams, recorded)
