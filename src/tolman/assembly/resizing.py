"""Build a model again for other capacities, on the weights that it has."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from tolman.assembly.model import Model, build_model
from tolman.core.errors import UsageError
from tolman.runtime import state
from tolman.specs.spec import Spec
from tolman.specs.varying import stated_capacity


def resized(model: Model, capacities: Mapping[str, Mapping[str, int]]) -> Model:
    """The model with each role's capacities changed. It follows the weights as they are trained.

    It is for acting and for estimating values, and not for learning.
    """
    specs = {role: spec.resized(capacities.get(role, {})) for role, spec in model.specs.items()}
    if all(specs[role] is spec for role, spec in model.specs.items()):
        return model
    recipe = dataclasses.replace(model.recipe, config=model.config)
    other = build_model(recipe, specs, model.device)
    follow_clock(other, model)
    acting = {id(x) for policy in other.policies.values() for x in policy.parameters()}
    for module, twin in zip(*(state.modules(x.algorithms) for x in (model, other)), strict=True):
        tensors = module.state_dict(keep_vars=True)
        for name, tensor in twin.state_dict(keep_vars=True).items():
            if tensor.shape == tensors[name].shape:
                tensor.data = tensors[name].data
            elif id(tensor) in acting:
                raise UsageError(
                    "This agent cannot take another number of elements, since the size of its "
                    f"weights {name} depends on that, as under env.previous_action."
                )
            else:  # such as a team's central critic, which has no value for this size
                tensor.data.fill_(math.nan)
    return other


def follow_clock(model: Model, leader: Model) -> None:
    """Bring a resized model's schedules to where those of the original are."""
    model.clock.set_counts(leader.clock.steps, leader.clock.episodes)


def fitted(model: Model, specs: Mapping[str, Spec]) -> Model:
    """The model with the capacities of an environment that has these specs."""
    return resized(model, {role: spec.capacities for role, spec in specs.items()})


def enlarged(model: Model, stated: Mapping[str, int]) -> Model:
    """The model with at least the capacities that are stated as in `env.capacity`."""
    capacities = {
        role: {x: max(size, stated_capacity(stated, x)) for x, size in spec.capacities.items()}
        for role, spec in model.specs.items()
    }
    return resized(model, capacities)
