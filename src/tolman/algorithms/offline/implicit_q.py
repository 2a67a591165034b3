"""Implicit Q-learning. Kostrikov, Nair and Levine 2021, arXiv:2110.06169."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import torch

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.offline.settings import Q_DEFAULTS
from tolman.algorithms.offline.weights import WeightedConfig, advantage_weights
from tolman.buffers.batch import Batch
from tolman.config.schema import CONTINUOUS, Coefficient, Needs, Positive, Range
from tolman.nn.actors import Actor
from tolman.nn.heads import Critics, Value
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class ImplicitQConfig(WeightedConfig):
    """Settings of implicit Q-learning."""

    expectile: Annotated[float, Range(0.5, 1)] = 0.7
    """The expectile of Q that V estimates; near 1, V is the Q of the data's best action."""
    beta: Coefficient = 3.0
    """Inverse temperature of the advantage weights."""
    bounded_mean: Annotated[bool, Needs(CONTINUOUS)] = True
    """Pass the mean of continuous actions through tanh."""
    max_weight: Positive = 100.0
    """Largest advantage weight that one action can have in the actor's loss."""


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

        weight = advantage_weights(advantage, batch, config.beta, config.max_weight, config)
        likelihood = self.actor(now, batch.mask).log_prob(batch.action)
        self.actor_optimizer.step(-batch.mean(weight * likelihood))  # eq. 7
        self.targets.blend()
        self.log(q=batch.mean(q.mean(0)), weight=batch.mean(weight))
