"""Build each role's algorithm from a recipe, and decide where and how it will run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from tolman.acting.choosers import Sample
from tolman.acting.exploration import Explore
from tolman.acting.perturbation import Perturb
from tolman.acting.policy import Policy
from tolman.algorithms.base import Algorithm, Setup
from tolman.algorithms.curiosity import Curiosity
from tolman.core import layers, registry
from tolman.core.actions import ActionLayout
from tolman.core.config import (
    AlgoConfig,
    Config,
    EpisodicConfig,
    ExploreConfig,
    OffPolicyConfig,
    OnPolicyConfig,
)
from tolman.core.errors import UsageError
from tolman.core.inputs import IMAGES, LAYERS
from tolman.core.seeds import derive_seed
from tolman.core.spec import Spec
from tolman.runtime import devices, state
from tolman.runtime.clock import Clock
from tolman.training.settings import Recipe

LARGE_UPDATE = 3e7  # trained weights times batch size, from which threads or a GPU pay
COMPILE_FROM_UPDATES = 30_000  # eager overhead then costs about as much as a first compilation
STEPS_PER_UPDATE = 12  # policy calls whose overhead equals that of one update


@dataclass(frozen=True)
class Model:
    """The algorithms of a run, by role."""

    config: Config[AlgoConfig]
    algorithms: dict[str, Algorithm[Any]]
    clock: Clock
    device: torch.device

    @property
    def specs(self) -> dict[str, Spec]:
        return {role: algorithm.setup.spec for role, algorithm in self.algorithms.items()}

    @property
    def updates(self) -> int:
        return sum(algorithm.updates for algorithm in self.algorithms.values())

    @property
    def policies(self) -> dict[str, Policy]:
        return {role: algorithm.policy for role, algorithm in self.algorithms.items()}


def check_support(recipe: Recipe, spec: Spec, layout: ActionLayout) -> None:
    needs = layout.kinds()
    lacking = needs - set(recipe.entry.actions or recipe.algorithm.action_kinds)
    if not lacking:
        return
    if lacking == {"unbounded"}:
        problem = f"needs finite action bounds, and {', '.join(layout.unbounded()[:8])} has none"
    else:
        problem = f"cannot take the {min(lacking)} actions of {spec.action_space}"
    fits = ", ".join(registry.fitting(needs))
    raise UsageError(f"{recipe.entry.name} {problem}. Algorithms that fit: {fits}.")


def _check_parts(recipe: Recipe, algorithm: Algorithm[Any]) -> None:
    """Refuse settings that this algorithm would silently ignore."""
    config, name = recipe.config, recipe.entry.name
    if (config.algo.switch_cost or config.algo.reversal_cost) and algorithm.actions.continuous:
        raise UsageError("algo.switch_cost and algo.reversal_cost are for discrete actions.")
    for field in (*Explore.settings, *Perturb.settings, *Sample.settings):
        changed = getattr(config.explore, field) != getattr(ExploreConfig, field)
        if changed and field not in algorithm.policy.chooser.settings:
            raise UsageError(f"{name} explores in another way, so explore.{field} cannot apply.")
    if config.net.noisy and "log_prob" in algorithm.policy.stored_columns:
        raise UsageError(f"{name} compares action probabilities, which net.noisy would falsify.")


def build(recipe: Recipe, specs: Mapping[str, Spec], device: torch.device) -> Model:
    config = recipe.config
    clock = Clock(config.run.schedule_steps or config.run.steps, device)
    algorithms = {}
    for role, spec in specs.items():
        layout = ActionLayout(spec.actions, config.env.control, config.env.fixed)
        check_support(recipe, spec, layout)
        # One thread, since a threaded QR decomposition rounds differently.
        with torch.random.fork_rng(devices=[]), devices.torch_settings(1):
            torch.default_generator.manual_seed(derive_seed(config.run.seed, "weights", role))
            algorithms[role] = recipe.algorithm(Setup(config, spec, layout, clock, device))
            if config.explore.curiosity:
                algorithms[role].curiosity = Curiosity(algorithms[role])
        _check_parts(recipe, algorithms[role])
        for module in state.modules(algorithms[role]):
            module.to(device).eval()  # acting and learning must compute the same function
    return Model(config, algorithms, clock, device)


def place(draft: Model) -> Config[AlgoConfig]:
    """Settle `threads`, `device` and `compile` from the config and spaces, never from a clock."""
    config = draft.config
    run, algo = config.run, config.algo
    large, batch = False, algo.batch_size
    if isinstance(algo, OnPolicyConfig) and not isinstance(algo, EpisodicConfig):
        batch = min(batch, (algo.rollout or batch) * run.envs)
    for algorithm in draft.algorithms.values():
        size = sum(p.numel() for part in algorithm.optimizers.values() for p in part.parameters)
        pixels = any(x in (*IMAGES, *LAYERS) for x in algorithm.perception.layouts.values())
        large |= size * batch * (4 if pixels else 1) >= LARGE_UPDATE
    if isinstance(algo, OffPolicyConfig):
        updates = run.steps * algo.updates_per_round / algo.update_every
    else:
        assert isinstance(algo, OnPolicyConfig)
        updates = run.steps * algo.epochs / batch
    long = updates + run.steps / run.envs / STEPS_PER_UPDATE >= COMPILE_FROM_UPDATES
    device = devices.choose_device(run.device, large)
    worthwhile = device.type == "cuda" or (long and device.type == "cpu")
    return layers.replace(
        config,
        {
            "threads": run.threads or devices.choose_threads(large),
            "compile": ("on" if worthwhile else "off") if run.compile == "auto" else run.compile,
            "device": device.type,
        },
    )
