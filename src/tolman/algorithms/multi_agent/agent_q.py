"""The parts that value factorisation shares: its settings, and each agent's own Q values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from tolman.algorithms.multi_agent.team import TeamAlgorithm
from tolman.algorithms.multi_agent.team_features import TeamFeatures
from tolman.algorithms.value_based.settings import QLearningConfig
from tolman.buffers.batch import Batch
from tolman.config.algo import BatchSize
from tolman.config.schema import Count, Fraction, NonNegative, Whole, Width
from tolman.config.task_size import TaskSize
from tolman.nn.q_heads import QValues
from tolman.ops.returns import lambda_return
from tolman.policies.exploration import Explore


@dataclass(frozen=True, kw_only=True)
class FactorisedConfig(QLearningConfig):
    """Settings of the algorithms that factorise a team's Q value into its agents'."""

    joint = True

    batch_size: BatchSize = 256
    update_every: Count = 16
    target_every: Whole = 800
    td_lambda: Fraction = 0.0
    """Lambda of the targets, over sequences of net.sequence steps; 0: one-step targets."""
    mixer_hidden: Width = 64
    """Width of the hidden layer in each network that a mixer has."""

    @property
    def sequential(self) -> bool:
        """Whether minibatches must hold sequences, as TD(lambda) targets need."""
        return self.td_lambda > 0

    def targets(self, batch: Batch, next_value: Tensor) -> Tensor:
        """Compute the team's `[T, B]` TD(lambda) targets from the next states' values."""
        return lambda_return(batch.reward, batch.discount, batch.trace, next_value, self.td_lambda)


@dataclass(frozen=True, kw_only=True)
class MixtureConfig(FactorisedConfig):
    """Settings of the algorithms that fit a mixture of the agents' Q values to its targets."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """Q-learning's sizes and rates, and five-step targets where TD(lambda) is not asked for.

        Those count the team's exploration against an action. A tiny task learns fast enough from
        the papers' one-step targets, which do not.
        """
        suited = super().task_defaults(task)
        return suited if task.is_tiny or self.td_lambda else suited | {"algo.n_step": 5}


@dataclass(frozen=True, kw_only=True)
class QTRANConfig(FactorisedConfig):
    """Settings of QTRAN-base and QTRAN-alt."""

    optimal_coef: NonNegative = 1.0
    """Weight of the loss that ties the summed agents' Q to the joint Q at the greedy action."""
    other_coef: NonNegative = 1.0
    """Weight of the loss that keeps the summed agents' Q above the joint Q at other actions."""


class AgentQ(nn.Module):
    """A Q head for each role. Building it gives every role its epsilon-greedy policy."""

    def __init__(self, team: TeamAlgorithm[Any]) -> None:
        super().__init__()
        self.heads = team.for_each_role(lambda x: QValues(x.torso.size, x.actions, team.net))
        explore = team.setup.config.explore
        clock = team.setup.clock
        team.act_by(self.heads, lambda head, actions: Explore(head, actions, explore, clock))

    def forward(self, team_features: TeamFeatures) -> list[Tensor]:
        """Compute each role's Q values, as `[..., its agents, branches, choices]`."""
        return [head(x) for head, x in zip(self.heads, team_features.features, strict=True)]
