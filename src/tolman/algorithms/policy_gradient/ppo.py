"""PPO with a clipped objective. Schulman et al. 2017, arXiv:1707.06347."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from tolman.acting.choosers import Sample
from tolman.acting.policy import Moment
from tolman.algorithms.base import Algorithm, Setup
from tolman.core.config import OnPolicyConfig
from tolman.core.errors import UsageError
from tolman.core.schedules import Shape
from tolman.core.schema import Count, Fraction, NonNegative, Positive
from tolman.data.batch import Batch
from tolman.nn.heads import Actor, Value
from tolman.ops.returns import gae
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OnPolicyConfig):
    lr: NonNegative = 1e-3
    lr_schedule: Shape = "linear"
    lr_final: NonNegative = 0.1
    optimizer_eps: Positive = 1e-5
    clip_grad_norm: NonNegative = 0.5
    normalize_obs: bool = True
    normalize_reward: bool = True
    epochs: Count = 10
    gae_lambda: Fraction = 0.95
    """Lambda of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 before it stops paying."""
    value_coef: NonNegative = 0.5
    """Weight of the squared value error."""
    entropy_coef: NonNegative = 0.0
    """Weight of the entropy bonus."""
    normalize_advantage: bool = True
    """Standardise the advantages of each minibatch."""
    init_std: Positive = 1.0
    """Starting spread of continuous actions, whose bounds count as -1 and 1."""


class PPO(Algorithm[PPOConfig]):
    Config = PPOConfig
    defaults = {"envs": 8, "net": {"hidden": (64, 64), "activation": "tanh", "init": "orthogonal"}}

    def __init__(self, setup: Setup[PPOConfig]) -> None:
        super().__init__(setup)
        self.actor = Actor(self.torso.size, self.actions, self.net, False, self.config.init_std)
        self.critic = Value(self.torso.size, self.net)
        self.joint_optimizer = self.optimizer("total", self.torso, self.actor, self.critic)
        self.policy = self.act_with(Sample(self.actor, keep_log_prob=True))

    def prepare(self, rollout: Batch) -> dict[str, Tensor]:
        values = self.critic(self.torso.window(rollout))
        value, next_value = rollout.now(values), rollout.next(values)
        advantage = gae(
            rollout.reward,
            rollout.discount,
            rollout.trace,
            value,
            next_value,
            self.config.gae_lambda,
        )
        target = value + advantage
        unexplained = rollout.variance(advantage) / (rollout.variance(target) + 1e-8)
        self.log(explained_variance=1 - unexplained)
        return {"advantage": advantage, "target": target}

    def update(self, batch: Batch, noise: Noise) -> None:
        config, features = self.config, self.torso.unroll(batch).now
        policy = self.actor(features, batch.mask)
        advantage = batch.extras["advantage"]
        if config.normalize_advantage:
            advantage = (advantage - batch.mean(advantage)) / (
                batch.variance(advantage).sqrt() + 1e-8
            )
        log_ratio = (policy.log_prob(batch.action) - batch.extras["log_prob"]) * batch.valid
        ratio = log_ratio.clamp(max=20).exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        policy_loss = -batch.mean(torch.minimum(ratio * advantage, clipped * advantage))  # eq. 7
        value_loss = batch.mean((self.critic(features) - batch.extras["target"]).square())
        entropy = batch.mean(policy.entropy())
        self.joint_optimizer.step(  # eq. 9
            policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy
        )
        self.log(
            policy_loss=policy_loss,
            value_loss=value_loss,
            entropy=entropy,
            kl=batch.mean(ratio - 1 - log_ratio),
            clip_fraction=batch.mean((ratio != clipped).float()),
        )

    def values(self, moment: Moment, target: bool) -> Tensor:
        if target:
            raise UsageError("PPO has no target network.")
        return self.critic(moment.features(self.torso))
