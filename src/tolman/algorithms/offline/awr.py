"""Advantage-weighted regression. Peng et al. 2019, arXiv:1910.00177."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.offline.settings import DEFAULTS
from tolman.algorithms.offline.weights import WeightedConfig, advantage_weights
from tolman.buffers.batch import Batch
from tolman.config.schema import Fraction, Positive
from tolman.nn.actors import Actor
from tolman.nn.heads import Value
from tolman.ops.returns import lambda_return
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class AWRConfig(WeightedConfig):
    """Settings of advantage-weighted regression."""

    beta: Positive = 0.3
    """Temperature of the advantage weights."""
    max_weight: Positive = 20.0
    """Largest advantage weight that one action can have in the actor's loss."""
    td_lambda: Fraction = 0.5
    """Lambda of the returns, over sequences of net.sequence steps; 0: one step."""

    @property
    def sequential(self) -> bool:
        """Whether minibatches must hold sequences, as TD(lambda) returns need."""
        return self.td_lambda > 0


class AWR(Algorithm[AWRConfig]):
    """Advantage-weighted regression (Peng et al. 2019)."""

    Config = AWRConfig
    defaults = DEFAULTS

    privileged_critic = True

    def __init__(self, setup: Setup[AWRConfig]) -> None:
        super().__init__(setup)
        self.actor = Actor(self.torso.size, self.actions, self.net, False, maps=self.torso.maps)
        self.critic = Value(self.torso.size, self.net)
        self.target_torso = self.targets.track(self.torso)
        self.target_critic = self.targets.track(self.critic)
        self.critic_optimizer = self.optimizer("critic", self.torso, self.critic)
        self.actor_optimizer = self.optimizer("actor", self.actor)
        self.policy = self.act_with(Sample(self.actor, setup.config.explore))

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the critic to lambda-returns, and clone actions weighted by exp(advantage / beta)."""
        config = self.config
        now = self.torso.unroll(batch).now
        with torch.no_grad():
            following = self.target_critic(self.target_torso.unroll(batch).next)
            steps = batch.reward, batch.discount, batch.trace
            target = lambda_return(*steps, following, config.td_lambda)
        advantage = target - self.critic(now)
        self.critic_optimizer.step(batch.weighted_mean(advantage.square()))  # algorithm 1, line 5
        batch.prioritize(advantage)

        weight = advantage_weights(advantage, batch, 1 / config.beta, config.max_weight, config)
        likelihood = self.actor(now.detach(), batch.mask).log_prob(batch.action)
        self.actor_optimizer.step(-batch.mean(weight * likelihood))  # line 6
        self.targets.blend()
        self.log(value=batch.mean(target), weight=batch.mean(weight))
