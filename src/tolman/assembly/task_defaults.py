"""The defaults that follow the size of the task."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from tolman.assembly.recipes import Recipe
from tolman.config import merging
from tolman.config.algo import AlgoConfig
from tolman.config.sections import Config
from tolman.config.task_size import TaskSize
from tolman.specs.actions import ActionLayout
from tolman.specs.inputs import IMAGES, LAYERS, plan_inputs
from tolman.specs.spec import Spec

STEPS_PER_COPY = 5000  # of a run with many copies
TRANSFORMER_SEQUENCE = 32  # steps, which share the reading of one cache
BATCH_ROWS = 2**18  # elements and edges in a minibatch, which take about 2 GB to learn from
PAIRS_IN_A_ROW = 40  # pairs under attention that take as much memory as one of those
SIMBA_HIDDEN = (128,)  # one block, which has twice the weights of two plain layers of 256
# A policy that still moves at the end of a run would end wherever its cost happened to swing.
UNDER_A_LIMIT = {"algo.lr_schedule": "linear", "algo.lr_final": 0.02}
# An off-policy actor follows the multiplier at once, so PPO's gains would throw it to and fro.
OFF_POLICY_GAINS = {"constraint.kp": 0.2, "constraint.ki": 15.0, "constraint.kd": 0.0}


def fit_to_task(
    recipe: Recipe, specs: Mapping[str, Spec], recorded: int, copies: int = 1
) -> Recipe:
    """Give the settings that nothing has set the values that suit a task of this size.

    `recorded` is the number of rows in the run's data set. The largest role counts.
    """
    config = recipe.config
    sizes = [_measure(spec, config, recorded, copies) for spec in specs.values()]
    task = max(sizes, key=lambda size: (size.has_images, size.inputs + size.outputs))
    suited = config.algo.task_defaults(task)
    if task.has_many_copies:
        suited["steps"] = STEPS_PER_COPY * copies
    if config.net.architecture == "simba":
        suited["net.hidden"] = SIMBA_HIDDEN
    if config.net.memory == "transformer":
        suited["net.sequence"] = TRANSFORMER_SEQUENCE
    if config.constraint.limit is not None:
        suited |= UNDER_A_LIMIT | (OFF_POLICY_GAINS if config.algo.off_policy else {})
    batch_size = suited.get("algo.batch_size", config.algo.batch_size)
    if (most := min(map(_largest_batch, specs.values()))) < batch_size:
        suited |= {"algo.batch_size": most, "algo.round_steps": 4 * most}
    changes = {name: value for name, value in suited.items() if name in recipe.open}
    return dataclasses.replace(recipe, config=merging.replace(config, changes))


def _largest_batch(spec: Spec) -> float:
    """The power of two at which a minibatch of these sequences and graphs still fits the memory."""
    rows = 0.0
    for leaf in spec.observations.leaves:
        if leaf.padded is not None:
            is_attended = leaf.padded.layout in ("sequence", "set")
            rows += leaf.shape[0] * (1 + is_attended * leaf.shape[0] / PAIRS_IN_A_ROW)
    return max(2 ** math.floor(math.log2(BATCH_ROWS / rows)), 8) if rows else math.inf


def _measure(spec: Spec, config: Config[AlgoConfig], recorded: int, copies: int) -> TaskSize:
    env = config.env
    layout = ActionLayout(spec.actions, env.control, env.fixed)
    parts = plan_inputs(spec.observations, env, layout.grids.values())
    return TaskSize(
        inputs=sum(math.prod(part.shape(1)[bool(part.leaf.padded) :]) for part in parts),
        outputs=layout.continuous + sum(layout.components),
        has_images=any(part.layout in (*IMAGES, *LAYERS) for part in parts),
        recorded=recorded,
        copies=copies,
        is_discrete=not layout.continuous,
        is_recurrent=config.net.memory in ("gru", "lstm"),
    )
