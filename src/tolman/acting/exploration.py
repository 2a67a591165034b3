"""Acting on Q values."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tolman.acting.choosers import Choice, Chooser, Tensors
from tolman.core.config import ExploreConfig
from tolman.nn.actions import Actions
from tolman.runtime.clock import Clock
from tolman.runtime.noise import Noise


class Explore(Chooser):
    """Epsilon-greedy on `q`, a module from features to `[..., branches, choices]`."""

    def __init__(self, q: nn.Module, actions: Actions, config: ExploreConfig, clock: Clock) -> None:
        super().__init__()
        self.q, self.actions = q, actions
        self.epsilon = clock.schedule(
            "epsilon", config.schedule, config.epsilon_start, config.epsilon_end, config.fraction
        )

    def forward(
        self, features: Tensor, mask: Tensor | None, memory: Tensors, noise: Noise | None
    ) -> Choice:
        scores = self.q(features)
        if noise is not None:
            explores = noise.uniform((*features.shape[:-1], 1, 1)) < self.epsilon
            scores = torch.where(explores, noise.uniform(scores.shape), scores)
        return Choice(self.actions.best(scores, mask))
