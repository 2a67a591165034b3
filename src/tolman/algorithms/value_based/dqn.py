"""Deep Q-network. Mnih et al. 2015, "Human-level control through deep reinforcement learning"."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from tolman.acting.exploration import Explore
from tolman.acting.policy import Moment
from tolman.algorithms.base import Algorithm, Setup
from tolman.core.config import BatchSize, OffPolicyConfig
from tolman.core.schedules import Shape
from tolman.core.schema import Count, NonNegative, Whole
from tolman.data.batch import Batch
from tolman.nn.heads import QValues
from tolman.ops.losses import huber
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class DQNConfig(OffPolicyConfig):
    batch_size: BatchSize = 128
    lr: NonNegative = 1e-3
    lr_schedule: Shape = "linear"
    lr_final: NonNegative = 0.1
    clip_grad_norm: NonNegative = 10.0
    normalize_obs: bool = True
    update_every: Count = 2
    target_every: Whole = 250


class DQN(Algorithm[DQNConfig]):
    Config = DQNConfig
    defaults = {"net": {"hidden": (128, 128)}}

    def __init__(self, setup: Setup[DQNConfig]) -> None:
        super().__init__(setup)
        self.q = QValues(self.torso.size, self.actions, self.net)
        self.target_torso = self.targets.track(self.torso)
        self.target_q = self.targets.track(self.q)
        self.q_optimizer = self.optimizer("q", self.torso, self.q)
        self.policy = self.act_with(
            Explore(self.q, self.actions, setup.config.explore, setup.clock)
        )

    def update(self, batch: Batch, noise: Noise) -> None:
        features = self.torso.unroll(batch)
        q = self.actions.select(self.q(features.now), batch.action)  # [T, B]
        with torch.no_grad():
            next_q = self.target_q(self.target_torso.unroll(batch).next)
            best = self.actions.best(next_q, batch.next_mask)
            target = batch.reward + batch.discount * self.actions.select(next_q, best)
        self.q_optimizer.step(batch.weighted_mean(huber(q - target)))
        self.targets.blend()
        batch.prioritize(q - target)
        self.log(q=batch.mean(q))

    def q_values(self, moment: Moment, action: Tensor | None, target: bool) -> Tensor:
        torso, head = (self.target_torso, self.target_q) if target else (self.torso, self.q)
        q = head(moment.features(torso))
        return q if action is None else self.actions.select(q, action)

    def values(self, moment: Moment, target: bool) -> Tensor:
        q = self.q_values(moment, None, target)
        return self.actions.select(q, self.actions.best(q, moment.mask))
