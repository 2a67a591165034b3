"""Soft actor-critic with a learned temperature. Haarnoja et al. 2018, arXiv:1812.05905.

Expectations over discrete choices are exact sums (Christodoulou 2019, arXiv:1910.07207). The
continuous and the discrete part of an action each have a temperature and an entropy target.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from tolman.acting.choosers import Sample
from tolman.acting.policy import Moment
from tolman.algorithms.base import Algorithm, Setup
from tolman.core.config import OffPolicyConfig
from tolman.core.errors import UsageError
from tolman.core.schema import Fraction, NonNegative, Positive
from tolman.data.batch import Batch
from tolman.nn.distributions import ActionDistribution
from tolman.nn.heads import Actor, Critics, Temperature
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    lr: NonNegative = 1e-3
    normalize_obs: bool = True
    alpha: Positive = 0.2
    """Temperature at the start: the weight of entropy against reward."""
    learn_alpha: bool = True
    """Tune the temperature towards the entropy targets."""
    entropy_per_dimension: float = -1.0
    """Target entropy of each continuous component, whose bounds count as -1 and 1."""
    entropy_fraction: Fraction = 0.3
    """Target entropy of discrete actions, as a share of the most that the legal ones allow."""


class SAC(Algorithm[SACConfig]):
    Config = SACConfig

    def __init__(self, setup: Setup[SACConfig]) -> None:
        super().__init__(setup)
        self.actor = Actor(self.torso.size, self.actions, self.net, squashed=True)
        self.critic = Critics(self.torso.size, self.actions, self.net, members=2)
        self.target_torso = self.targets.track(self.torso)
        self.target_critic = self.targets.track(self.critic)
        parts = bool(self.actions.continuous) + bool(self.actions.branches)
        self.temperature = Temperature(self.config.alpha, self.config.learn_alpha, parts)
        self.critic_optimizer = self.optimizer("critic", self.torso, self.critic)
        self.actor_optimizer = self.optimizer("actor", self.actor)
        if self.config.learn_alpha:
            self.alpha_optimizer = self.optimizer("alpha", self.temperature)
        self.policy = self.act_with(Sample(self.actor))

    def expectation(
        self, policy: ActionDistribution, critic: Critics, features: Tensor, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """The lower critic's value of following the policy, and the entropy of each part."""
        continuous, entropies = None, []
        if policy.continuous:
            continuous, log_prob = policy.continuous.rsample(noise)
            entropies.append(-log_prob)
        q = critic(features, continuous).amin(0)
        if policy.discrete:
            q = self.actions.expect(q, policy.discrete.log_probs.exp())
            entropies.append(policy.discrete.entropy())
        return q, torch.stack(entropies, -1)

    def entropy_targets(self, batch: Batch) -> Tensor:
        actions, ones, targets = self.actions, torch.ones_like(batch.valid), []
        if actions.continuous:
            targets.append(ones * (self.config.entropy_per_dimension * actions.continuous))
        if actions.branches:
            targets.append(ones * self.config.entropy_fraction * actions.most_entropy(batch.mask))
        return torch.stack(targets, -1)

    def update(self, batch: Batch, noise: Noise) -> None:
        features = self.torso.unroll(batch)
        alpha = self.temperature()
        with torch.no_grad():  # eq. 3 and 5
            policy = self.actor(features.next, batch.next_mask)
            target_features = self.target_torso.unroll(batch).next
            next_q, entropy = self.expectation(policy, self.target_critic, target_features, noise)
            target = batch.reward + batch.discount * (next_q + (alpha * entropy).sum(-1))
        q = self.critic.taken(features.now, batch.action)  # [2, T, B]
        self.critic_optimizer.step(batch.weighted_mean(0.5 * (q - target).square().sum(0)))
        batch.prioritize((q - target).abs().mean(0))

        now = features.now.detach()  # only the critics train the torso
        new_q, entropy = self.expectation(self.actor(now, batch.mask), self.critic, now, noise)
        self.actor_optimizer.step(-batch.mean(new_q + (alpha * entropy).sum(-1)))  # eq. 7

        if self.config.learn_alpha:  # eq. 18, descended in the logarithm of alpha
            surplus = entropy.detach() - self.entropy_targets(batch)
            self.alpha_optimizer.step(batch.mean((self.temperature.log_alpha * surplus).sum(-1)))
        self.targets.blend()
        self.log(q=batch.mean(q.mean(0)), entropy=batch.mean(entropy.sum(-1)), alpha=alpha.mean())

    def q_values(self, moment: Moment, action: Tensor | None, target: bool) -> Tensor:
        torso, critic = (
            (self.target_torso, self.target_critic) if target else (self.torso, self.critic)
        )
        if action is not None:
            return critic.taken(moment.features(torso), action).amin(0)
        if self.actions.continuous:
            raise UsageError("With continuous actions, Q values need an action.")
        return critic(moment.features(torso), None).amin(0)

    def values(self, moment: Moment, target: bool) -> Tensor:
        greedy = self.actor(moment.features(self.torso), moment.mask).mode()
        return self.q_values(moment, greedy, target)
