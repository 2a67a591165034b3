"""Trust region policy optimisation. Schulman et al. 2015, arXiv:1502.05477.

Without its line search it is the natural policy gradient (Kakade 2001), with the step normalised
as in Rajeswaran et al. 2017. The torso belongs to the policy, so that fitting the critic cannot
move the policy out of its trust region.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.policy_gradient.advantages import estimate, log_ratio
from tolman.algorithms.policy_gradient.settings import DEFAULTS, AdvantageConfig
from tolman.buffers.batch import Batch
from tolman.config.schema import (
    Count,
    Fraction,
    Needs,
    NonNegative,
    Positive,
    Range,
    Scheduled,
    Span,
)
from tolman.nn.actors import Actor
from tolman.nn.heads import Value
from tolman.nn.natural import NaturalGradient
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(AdvantageConfig):
    """Settings of TRPO, and of the natural policy gradient."""

    epochs: Count = 5
    """Passes over each rollout to fit the critic, which alone uses lr and batch_size."""
    max_kl: Annotated[Positive, Scheduled()] = 0.01
    """The mean KL divergence that one step of the policy may reach."""
    cg_iterations: Span = 10
    """Conjugate gradient iterations that find the natural gradient."""
    damping: NonNegative = 0.1
    """Damping that is added to the diagonal of the Fisher matrix."""
    backtracks: Annotated[int, Range(0, 100)] = 10
    """Step sizes that the line search tries before it rolls back; 0: no line search."""
    shrink: Annotated[Fraction, Needs("backtracks")] = 0.8
    """Factor from one step size of the line search to the next."""


class TRPO(Algorithm[TRPOConfig]):
    """Trust region policy optimisation (Schulman et al. 2015)."""

    Config = TRPOConfig
    # Steps of a fixed size would carry a policy that has nothing left to learn away at random.
    defaults = DEFAULTS | {"schedule.final": {"max_kl": 0.01}}

    privileged_critic = True

    def __init__(self, setup: Setup[TRPOConfig]) -> None:
        super().__init__(setup)
        size = self.torso.size
        maps = self.torso.maps
        self.actor = Actor(size, self.actions, self.net, False, self.config.init_std, maps)
        self.critic = Value(size, self.net)
        config = self.config
        modules = (self.torso, self.actor)
        weights = [p for module in modules for p in module.to(setup.device).parameters()]
        self.natural = self.optimizers["actor"] = NaturalGradient(
            "actor", weights, self.log, config.max_kl, config.cg_iterations, config.damping
        )
        self.critic_optimizer = self.optimizer("critic", self.critic)
        self.policy = self.act_with(Sample(self.actor, setup.config.explore, keep_log_prob=True))

    def prepare(self, rollout: Batch) -> dict[str, Tensor]:
        """Compute advantages and value targets by `estimator`, by default with GAE."""
        return estimate(self, self.actor, self.critic, rollout)

    def improve(self, rollout: Batch) -> None:
        """Take one natural gradient step on the policy, and shrink it until it is acceptable."""
        config = self.config
        advantage = rollout.extras["advantage"]
        if config.normalize_advantage:
            advantage = rollout.standardize(advantage)
        with torch.no_grad():
            old = self.actor(self.torso.unroll(rollout).now, rollout.mask)
            if old.continuous:  # it is the parameter itself, which is about to move
                old.continuous.log_std = old.continuous.log_std.clone()

        def measure() -> tuple[Tensor, Tensor, Tensor]:  # eq. 14
            policy = self.actor(self.torso.unroll(rollout).now, rollout.mask)
            gain = rollout.mean(log_ratio(policy, rollout).exp() * advantage)
            entropy = rollout.mean(policy.entropy())
            return -gain - config.entropy_coef * entropy, rollout.mean(old.kl(policy)), entropy

        before, kl, _ = measure()
        self.natural.step(before, kl)
        with torch.no_grad():  # appendix C; a NaN fails both comparisons
            for share in [*(config.shrink**n for n in range(max(config.backtracks, 1))), 0.0]:
                self.natural.rescale(share)
                loss, kl, entropy = measure()
                improved = kl <= config.max_kl and loss < before
                accepted = improved if config.backtracks else kl.isfinite()
                if accepted:
                    break
        self.log(kl=kl, entropy=entropy, step_share=torch.full_like(kl, share))

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the critic alone to its targets. The policy learns in `improve`."""
        with torch.no_grad():
            features = self.torso.unroll(batch).now
        error = self.critic(features) - batch.extras["target"]
        self.critic_optimizer.step(batch.mean(0.5 * error.square()))
