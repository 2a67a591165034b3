"""Parallelised Q-network: Q(lambda) with layer normalisation, and no replay or target network.

Gallici et al. 2025, arXiv:2407.04811. Departure: Adam in place of RAdam.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from tolman.algorithms.base import Algorithm
from tolman.algorithms.member import Setup
from tolman.algorithms.value_based.settings import NETWORK
from tolman.buffers.batch import Batch
from tolman.config.algo import MOST_BATCH, BatchSize, OnPolicyConfig, RewardNorm
from tolman.config.schema import Count, Fraction, NonNegative
from tolman.config.task_size import TaskSize
from tolman.core.schedules import Shape
from tolman.nn.q_heads import q_network
from tolman.ops.returns import lambda_return
from tolman.policies.exploration import Explore
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class PQNConfig(OnPolicyConfig):
    """Settings of PQN."""

    batch_size: BatchSize = 128
    lr: NonNegative = 1e-3
    lr_schedule: Shape = "linear"
    clip_grad_norm: NonNegative = 10.0
    reward_norm: RewardNorm = "return"
    rollout: BatchSize | None = 32
    epochs: Count = 4
    q_lambda: Fraction = 0.65
    """Lambda of the Q(lambda) returns."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """With many copies, sixteen minibatches in a rollout.

        Otherwise a tiny task gets the exploration and lambda of the authors' CartPole. With no
        replay, a policy that has stopped failing forgets what failure looks like.
        """
        if task.has_many_copies:
            return {"algo.batch_size": min(2 * task.copies, MOST_BATCH)}
        return {"algo.q_lambda": 0.95, "explore.epsilon_end": 0.2} if task.is_tiny else {}


class PQN(Algorithm[PQNConfig]):
    """Parallelised Q-network (Gallici et al. 2025), which learns from rollouts without replay."""

    Config = PQNConfig
    defaults = {"envs": 16, "net": NETWORK["net"] | {"layer_norm": True, "conv_norm": True}}
    dependent_branches = True

    def __init__(self, setup: Setup[PQNConfig]) -> None:
        super().__init__(setup)
        self.q = q_network(self.torso.size, self.actions, self.net)
        self.q_optimizer = self.optimizer("q", self.torso, self.q)
        self.policy = self.act_with(
            Explore(self.q, self.actions, setup.config.explore, setup.clock)
        )

    def prepare(self, rollout: Batch) -> dict[str, Tensor]:
        """Compute Q(lambda) targets from the online network's highest legal Q values."""
        highest = rollout.next(self.q.highest(self.torso.window(rollout), rollout.window_mask))
        lam = self.config.q_lambda
        return {
            "target": lambda_return(rollout.reward, rollout.discount, rollout.trace, highest, lam)
        }

    def update(self, batch: Batch, noise: Noise) -> None:
        """Minimise the squared error between the taken actions' Q values and their targets."""
        q = self.q.taken(self.torso.unroll(batch).now, batch.action, batch.mask)
        self.q_optimizer.step(batch.mean(0.5 * (q - batch.extras["target"]).square()))
        self.log(q=batch.mean(q))
