"""Advantage weights, for the algorithms that clone the data's better actions more."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any

from torch import Tensor

from tolman.algorithms.offline.settings import BatchConfig
from tolman.buffers.batch import Batch
from tolman.config.algo import RewardNorm
from tolman.config.schema import Needs, NonNegative
from tolman.config.task_size import TaskSize


@dataclass(frozen=True, kw_only=True)
class WeightedConfig(BatchConfig):
    """Settings of the algorithms that weight the data's actions by their advantages."""

    reward_norm: RewardNorm = "return"
    normalize_advantage: bool = True
    """Divide the advantages by their root mean square in each minibatch, unlike the paper."""
    advantage_floor: Annotated[NonNegative, Needs("normalize_advantage", (True,))] = 0.0
    """Least divisor of the advantages, in units of the normalised return. It keeps advantages that
    are mostly the critics' errors from being magnified."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """A floor for continuous control past a tiny task, where one action changes little."""
        needs_floor = self.normalize_advantage and not (task.is_tiny or task.is_discrete)
        return super().task_defaults(task) | ({"algo.advantage_floor": 0.3} if needs_floor else {})


def advantage_weights(
    advantage: Tensor, batch: Batch, sharpness: float, most: float, config: WeightedConfig
) -> Tensor:
    """Compute the weights exp(sharpness * advantage), capped at `most`, without gradient.

    The advantages are first normalised as `config` says.
    """
    advantage = advantage.detach()
    if config.normalize_advantage:
        size = batch.mean(advantage.square()).sqrt()
        advantage = advantage / (size.clamp(min=config.advantage_floor) + 1e-8)
    return (sharpness * advantage).clamp(max=math.log(most)).exp()
