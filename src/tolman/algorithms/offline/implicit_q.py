"""Implicit Q-learning. Kostrikov, Nair and Levine 2021, arXiv:2110.06169."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import torch

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.offline.settings import Q_DEFAULTS, BatchConfig
from tolman.algorithms.offline.weights import advantage_weights
from tolman.buffers.batch import Batch
from tolman.config.algo import RewardNorm
from tolman.config.schema import CONTINUOUS, Coefficient, Needs, NonNegative, Positive, Range
from tolman.config.task_size import TaskSize
from tolman.nn.actors import Actor
from tolman.nn.heads import Critics, Value
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class ImplicitQConfig(BatchConfig):
    """Settings of implicit Q-learning."""

    reward_norm: RewardNorm = "return"
    expectile: Annotated[float, Range(0.5, 1)] = 0.7
    """The expectile of Q that V estimates; near 1, V is the Q of the data's best action."""
    beta: Coefficient = 3.0
    """Inverse temperature of the advantage weights."""
    normalize_advantage: bool = True
    """Divide the advantages by their root mean square in each minibatch, unlike the paper."""
    advantage_floor: Annotated[NonNegative, Needs("normalize_advantage", (True,))] = 0.0
    """Least divisor of the advantages, in units of the normalised return. It keeps advantages that
    are mostly the critics' errors from being magnified."""
    bounded_mean: Annotated[bool, Needs(CONTINUOUS)] = True
    """Pass the mean of continuous actions through tanh."""
    max_weight: Positive = 100.0
    """Largest advantage weight that one action can have in the actor's loss."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """A floor for continuous control past a tiny task, where one action changes little."""
        needs_floor = self.normalize_advantage and not (task.is_tiny or task.is_discrete)
        return super().task_defaults(task) | ({"algo.advantage_floor": 0.3} if needs_floor else {})


class ImplicitQ(Algorithm[ImplicitQConfig]):
    """Implicit Q-learning (Kostrikov, Nair and Levine 2021)."""

    Config = ImplicitQConfig
    defaults = Q_DEFAULTS
    privileged_critic = True
    dependent_branches = True

    def __init__(self, setup: Setup[ImplicitQConfig]) -> None:
        super().__init__(setup)
        size = self.torso.size
        self.actor = Actor(size, self.actions, self.net, False, maps=self.torso.maps)
        self.actor.bounded_mean = self.config.bounded_mean
        self.critic = Critics(size, self.actions, self.net, members=2)
        self.value = Value(size, self.net)
        self.target_torso = self.targets.track(self.torso)
        self.target_critic = self.targets.track(self.critic)
        self.value_optimizer = self.optimizer("value", self.value)
        self.critic_optimizer = self.optimizer("critic", self.torso, self.critic)
        self.actor_optimizer = self.optimizer("actor", self.actor)
        self.policy = self.act_with(Sample(self.actor, setup.config.explore))

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit V to an expectile of Q, Q to V's TD target, and the actor by weighted cloning."""
        config = self.config
        features = self.torso.unroll(batch)
        now = features.now.detach()  # only the critics train the torso
        with torch.no_grad():
            data_q = self.target_critic.estimate(self.target_torso.unroll(batch).now, batch.action)
        advantage = data_q - self.value(now)
        side = (config.expectile - (advantage < 0).float()).abs()
        self.value_optimizer.step(batch.mean(side * advantage.square()))  # eq. 5

        with torch.no_grad():
            target = batch.reward + batch.discount * self.value(features.next)
        q = self.critic.taken(features.now, batch.action)  # [2, T, B]
        self.critic_optimizer.step(batch.weighted_mean((q - target).square().sum(0)))  # eq. 6
        batch.prioritize((q - target).abs().mean(0))

        weight = advantage_weights(
            advantage,
            batch,
            config.beta,
            config.max_weight,
            config.normalize_advantage,
            config.advantage_floor,
        )
        likelihood = self.actor(now, batch.mask).log_prob(batch.action)
        self.actor_optimizer.step(-batch.mean(weight * likelihood))  # eq. 7
        self.targets.blend()
        self.log(q=batch.mean(q.mean(0)), weight=batch.mean(weight))
