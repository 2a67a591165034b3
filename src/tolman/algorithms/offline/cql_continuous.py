"""Conservative Q-learning on SAC. Kumar et al. 2020, arXiv:2006.04779."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from tolman.algorithms.actor_critic.entropy import EntropyBonus
from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.offline.settings import DEFAULTS, CQLConfig
from tolman.algorithms.trainable import Feed
from tolman.buffers.batch import Batch
from tolman.nn.actors import Actor
from tolman.nn.heads import Critics
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


class ContinuousCQL(Algorithm[CQLConfig]):
    """Conservative Q-learning for continuous actions (Kumar et al. 2020), built on SAC."""

    Config = CQLConfig
    defaults = DEFAULTS
    privileged_critic = True
    action_kinds = ("continuous",)

    def __init__(self, setup: Setup[CQLConfig]) -> None:
        super().__init__(setup)
        self.actor = Actor(self.torso.size, self.actions, self.net, squashed=True)
        self.critic = Critics(self.torso.size, self.actions, self.net, members=2)
        self.target_torso = self.targets.track(self.torso)
        self.target_critic = self.targets.track(self.critic)
        self.critic_optimizer = self.optimizer("critic", self.torso, self.critic)
        self.actor_optimizer = self.optimizer(
            "actor", self.actor, lr=self.config.lr * self.config.actor_lr_scale
        )
        self.bonus = EntropyBonus(self)
        self.policy = self.act_with(Sample(self.actor, setup.config.explore))

    @torch.no_grad()
    def _proposals(self, now: Tensor, following: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """Draw `[T, B, 3N]` actions with their log-densities, to estimate the penalty.

        N are uniform, N come from the policy in this state, and N from the policy in the next.
        """
        shape = (*now.shape[:-1], self.config.samples, self.actions.continuous)
        uniform = 2 * noise.uniform(shape) - 1
        drawn = [(uniform, torch.full_like(uniform[..., 0], -shape[-1] * math.log(2)))]
        for features in (now, following):
            policy = self.actor(features.unsqueeze(-2), None).repeated(self.config.samples)
            drawn.append(policy.continuous.rsample(noise))
        return torch.cat([x for x, _ in drawn], -2), torch.cat([x for _, x in drawn], -1)

    def learn(self, feed: Feed) -> None:
        """Update the critics, and then the actor: by cloning at first, and later as SAC does."""
        feed.run(self.update if self.updates >= self.config.cloning_updates else self.warm_up)

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the conservative critics, and move the actor towards their soft values."""
        now = self._update_critics(batch, noise)
        draw, entropies = self.actor(now, None).draw(noise)
        self._update_actor(self.critic.lowest(now, draw), entropies, batch)

    def warm_up(self, batch: Batch, noise: Noise) -> None:
        """Fit the conservative critics, and move the actor towards the data's actions."""
        policy = self.actor(self._update_critics(batch, noise), None)
        self._update_actor(policy.log_prob(batch.action), policy.draw(noise)[1], batch)

    def _update_actor(self, gain: Tensor, entropies: Tensor, batch: Batch) -> None:
        self.actor_optimizer.step(-batch.mean(gain + self.bonus(entropies)))
        self.bonus.tune(entropies, batch)
        self.targets.blend()

    def _update_critics(self, batch: Batch, noise: Noise) -> Tensor:
        """Descend the TD error and the penalty. It returns the features, without gradient."""
        features = self.torso.unroll(batch)
        with torch.no_grad():
            draw, _ = self.actor(features.next, None).draw(noise)
            next_q = self.target_critic.lowest(self.target_torso.unroll(batch).next, draw)
            target = batch.reward + batch.discount * next_q
        q = self.critic.taken(features.now, batch.action)  # [2, T, B]
        proposed, log_density = self._proposals(features.now, features.next, noise)
        others = self.critic(features.now.unsqueeze(-2).expand(*log_density.shape, -1), proposed)
        temperature = self.config.penalty_temperature
        log_sum = (others / temperature - log_density).logsumexp(-1)  # appendix F
        gap = temperature * (log_sum - math.log(others.shape[-1])) - q
        loss = 0.5 * (q - target).square() + self.config.conservatism * gap  # eq. 4
        self.critic_optimizer.step(batch.weighted_mean(loss.sum(0)))
        batch.prioritize((q - target).abs().mean(0))
        self.log(q=batch.mean(q.mean(0)), gap=batch.mean(gap.mean(0)))
        return features.now.detach()  # only the critics train the torso
