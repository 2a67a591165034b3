"""Muesli. Hessel et al. 2021, arXiv:2104.06159. "Prior" is the target network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.policy_gradient.advantages import MAX_LOG_RATIO, log_ratio
from tolman.algorithms.search.model import LatentModel
from tolman.algorithms.search.model_unroll import anchor_mean, unroll
from tolman.algorithms.search.settings import DEFAULTS, LatentConfig
from tolman.buffers.batch import Batch
from tolman.config.algo import Tau
from tolman.config.schema import (
    Coefficient,
    Count,
    Fraction,
    Needs,
    NonNegative,
    Positive,
    Range,
    Span,
)
from tolman.ops.cmpo import cmpo_target, cmpo_weights
from tolman.ops.losses import clipped_surrogate
from tolman.ops.returns import even_reward, retrace
from tolman.policies.choosers import Sample
from tolman.policies.policy import Moment
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class MuesliConfig(LatentConfig):
    """Settings of Muesli."""

    lr: NonNegative = 1e-3
    update_every: Count = 16
    tau: Tau = 0.1
    value_coef: Coefficient = 5.0
    """Weight of the value loss. With the paper's 0.25, the policy losses shape the small latent
    state, and the model cannot tell the values of nearby actions apart."""
    n_step: Span = 8
    """Steps of the Retrace return from each sampled position; at least unroll + 1 are read."""
    retrace_lambda: Fraction = 0.95
    """Lambda of Retrace."""
    clip: Positive = 1.0
    """Largest size of a normalised advantage in the CMPO target."""
    depth: Annotated[int, Range(1, 64)] = 1
    """Steps that the model looks ahead for a Q value, the later ones by its greedy policy."""
    samples: Span = 16
    """Actions sampled for the CMPO target. A Discrete space no larger is summed exactly."""
    cmpo_coef: Coefficient = 1.0
    """Weight of the policy's KL divergence from the CMPO target policy."""
    entropy_coef: Coefficient = 0.0
    """Weight of an entropy bonus, which the paper does without."""
    clip_ratio: bool = False
    """Use PPO's clipped objective, in place of an importance weight truncated at 1."""
    ratio_clip: Annotated[Positive, Needs("clip_ratio")] = 0.1
    """How far the probability ratio may move from 1 when clip_ratio is set."""
    variance_decay: Annotated[float, Range(0, 0.99999)] = 0.99
    """Decay of the moving mean of squared advantages."""

    @property
    def lookahead(self) -> int:
        """The steps to read from each sampled row, to cover the unroll and the Retrace return."""
        return max(self.unroll + 1, self.n_step)


class Muesli(Algorithm[MuesliConfig]):
    """Muesli (Hessel et al. 2021): a regularised policy gradient with MuZero's model, no search."""

    Config = MuesliConfig
    defaults = DEFAULTS | {"replay": {"capacity": 20_000}}
    warms_up_at_random = False

    def __init__(self, setup: Setup[MuesliConfig]) -> None:
        super().__init__(setup)
        actions = self.actions
        self.model = LatentModel(self.torso, actions, self.net, self.config)
        self.target_torso = self.targets.track(self.torso)
        self.prior = self.targets.track(self.model)
        self.joint_optimizer = self.optimizer("total", self.torso, self.model)
        self.variance = torch.zeros(2, device=setup.device)  # a moving mean, and that of 1
        self._exact = (
            actions.size == actions.branches == 1 and actions.choices <= self.config.samples
        )
        self.policy = self.act_with(Sample(self.model, setup.config.explore, keep_log_prob=True))

    def _q(self, latent: Tensor, action: Tensor) -> Tensor:
        """Estimate an action's Q value by looking ahead in the target model (section 4.3)."""
        prior = self.prior
        gamma = self.config.gamma
        q = torch.zeros_like(action[..., 0])
        for step in range(self.config.depth):
            latent, reward = prior.step(
                latent, prior.actor.greedy(latent, None) if step else action
            )
            q = q + gamma**step * prior.scale(reward)
        return q + gamma**self.config.depth * prior.worth(latent)

    def _candidates(
        self, latent: Tensor, mask: Tensor | None, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """List or sample `[W, B, N]` actions, with the share of the prior that each stands for."""
        if self._exact:
            probs = self.prior.actor(latent, mask).discrete.log_probs[..., 0, :].exp()
            return self.actions.choice.expand_as(probs).unsqueeze(-1), probs
        policy = self.prior.actor(latent.unsqueeze(2), None if mask is None else mask.unsqueeze(2))
        actions = policy.repeated(self.config.samples).sample(noise)
        return actions, torch.full_like(actions[..., 0], 1 / self.config.samples)

    def _spread(self, batch: Batch, advantage: Tensor) -> Tensor:
        """Track the advantages' bias-corrected root mean square, and return it (section 4.5)."""
        square = anchor_mean(batch, advantage.square(), weighted=False)
        latest = torch.stack([square, torch.ones_like(square)])
        variance = self.variance.lerp(latest, 1 - self.config.variance_decay)
        if not self.joint_optimizer.paused:
            self.variance.copy_(variance)
        return (variance[0] / variance[1] + 1e-12).sqrt()

    def update(self, batch: Batch, noise: Noise) -> None:
        """Take one step on the policy gradient, the CMPO regulariser and the model's losses."""
        config = self.config
        model = self.model
        prior = self.prior
        steps = self.config.unroll + 1
        with torch.no_grad():
            latents = prior.represent(self.target_torso.window(batch))
            values = prior.worth(latents)
            value = batch.now(values)
            now = batch.now(latents)
            actions, shares = self._candidates(latents, batch.window_mask, noise)
            q = self._q(latents.unsqueeze(2).expand(*shares.shape, -1), actions)
            taken = (
                self.actions.select(batch.now(q).unsqueeze(-2), batch.action)
                if self._exact
                else self._q(now, batch.action)
            )
            ratio = log_ratio(prior.actor(now, batch.mask), batch).exp()
            outcomes = batch.reward, batch.discount, batch.trace
            returns = retrace(
                *outcomes, taken, batch.next((shares * q).sum(-1)), ratio, config.retrace_lambda
            )
            rewards = even_reward(batch.reward, batch.discount, batch.next(values), config.gamma)
            spread = self._spread(batch, returns[0] - value[0])
            advantage = (returns[0] - value[0]) / spread
            gains = (q[:steps] - value[:steps, :, None]) / spread
            weights = (
                cmpo_target(shares[:steps], gains, config.clip)
                if self._exact
                else cmpo_weights(gains, config.clip)
            )

        unrolled = unroll(model, self.torso.anchors(batch), batch, rewards, config.unroll, noise)
        policy = model.actor(
            unrolled.latents.unsqueeze(2),
            None if batch.mask is None else batch.mask[:steps, :, None],
        )
        cmpo = -unrolled.real * (weights * policy.log_prob(actions[:steps]).clamp(min=-100)).sum(-1)
        log_prob = policy.log_prob(batch.action[:steps, :, None])[0, :, 0]
        difference = (log_prob - batch.extras["log_prob"][0]) * batch.valid[0]
        ratio = difference.clamp(max=MAX_LOG_RATIO).exp()
        if config.clip_ratio:
            gain = clipped_surrogate(ratio, advantage, config.ratio_clip)
        else:
            gain = ratio.detach().clamp(max=1) * advantage * log_prob
        entropy = policy.entropy()[0, :, 0]
        policy_loss = config.cmpo_coef * cmpo[0] - gain - config.entropy_coef * entropy  # eq. 9
        losses = {
            "policy_loss": policy_loss,
            "model_loss": cmpo[1:].mean(0),  # eq. 13
            "value_loss": config.value_coef * unrolled.total(unrolled.value_loss(model, returns)),
            "reward_loss": unrolled.total(unrolled.reward_loss),
        }
        means = {name: anchor_mean(batch, x) for name, x in losses.items()}
        self.joint_optimizer.step(torch.stack(list(means.values())).sum())
        self.targets.blend()
        batch.prioritize((returns[:1] - value[:1]).expand_as(returns))
        self.log(**means, advantage_spread=spread, entropy=anchor_mean(batch, entropy, False))

    def values(self, moment: Moment, target: bool) -> Tensor:
        """Read the model's value head on the state's latent representation."""
        return self.read(
            self.model, moment, target, lambda x, features: x.worth(x.represent(features))
        )
