"""Model-based value expansion, on DDPG. Feinberg et al. 2018, arXiv:1803.00101."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from tolman.algorithms.member import Setup
from tolman.algorithms.model_based.ensemble import (
    Ensemble,
    EnsembleAlgorithm,
    ExpansionConfig,
)
from tolman.algorithms.trainable import Feed
from tolman.buffers.batch import Batch
from tolman.nn.actors import DeterministicActor
from tolman.nn.heads import Critics
from tolman.ops.returns import discounted_sum, survival
from tolman.policies.perturbation import Perturb
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class MVEConfig(ExpansionConfig):
    """Settings of MVE."""

    td_k: bool = True
    """Also train the critic on the imagined steps, which is the paper's TD-k trick."""


class MVE(EnsembleAlgorithm[MVEConfig]):
    """Model-based value expansion (Feinberg et al. 2018): DDPG with imagined multi-step targets."""

    Config = MVEConfig

    def __init__(self, setup: Setup[MVEConfig]) -> None:
        super().__init__(setup)
        self.model = Ensemble(self)
        self.actor = DeterministicActor(self.torso.size, self.actions, self.net)
        self.critic = Critics(self.torso.size, self.actions, self.net, members=1)
        self.target_actor = self.targets.track(self.actor)
        self.target_critic = self.targets.track(self.critic)
        self.model_optimizer = self.optimizer("model", self.model, lr=self.config.model_lr)
        self.critic_optimizer = self.optimizer("critic", self.critic)
        actor_lr = self.config.lr * self.config.actor_lr_scale
        self.actor_optimizer = self.optimizer("actor", self.actor, lr=actor_lr)
        self.policy = self.act_with(Perturb(self.actor, setup.config.explore, setup.clock))

    def learn(self, feed: Feed) -> None:
        """Train the model alone for the first `model_warmup` updates."""
        feed.run(self.update if self.updates >= self.config.model_warmup else self.update_model)

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the model, the critic to the return of an imagined rollout, and then the actor."""
        config = self.config
        features = self.torso.unroll(batch)
        self.model.fit(batch, features, self.model_optimizer)
        with torch.no_grad():
            states = [features.now, features.next]
            actions = [batch.action]
            rewards = [batch.reward]
            alive = [torch.ones_like(batch.valid)]
            continue_prob = [survival(batch.discount, config.gamma)]
            for _ in range(config.horizon):
                actions.append(self.target_actor.greedy(states[-1], None))
                predicted = self.model(states[-1], actions[-1])
                states.append(predicted.mean.mean(0)[..., :-1])
                rewards.append(predicted.mean.mean(0)[..., -1])
                alive.append(alive[-1] * continue_prob[-1])
                continue_prob.append(predicted.continue_prob.mean(0))
            last = self.target_critic(states[-1], self.target_actor.greedy(states[-1], None))[0]
            rewards[-1] = rewards[-1] + config.gamma * continue_prob[-1] * last
            targets = discounted_sum(
                torch.stack(rewards), config.gamma * torch.stack(continue_prob)
            )
        fitted = config.horizon + 1 if config.td_k else 1  # steps; see section 3.1
        q = self.critic(torch.stack(states[:fitted]), torch.stack(actions[:fitted]))[0]
        errors = (torch.stack(alive[:fitted]) * (q - targets[:fitted]).square()).mean(0)
        self.critic_optimizer.step(batch.weighted_mean(errors))
        batch.prioritize(q[0] - targets[0])

        gain = self.critic(features.now, self.actor.greedy(features.now, None))[0]
        self.actor_optimizer.step(-batch.mean(gain))
        self.targets.blend()
        self.log(q=batch.mean(q[0]))
