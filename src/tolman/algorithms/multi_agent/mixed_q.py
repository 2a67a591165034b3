"""Q-learning on a mixture of the agents' Q values: VDN, QMIX or Qatten, by the mixer.

Departure: the online networks choose the actions that the targets value, as in double DQN.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from tolman.algorithms.base import Setup
from tolman.algorithms.multi_agent import mixers
from tolman.algorithms.multi_agent.scenes import Scene
from tolman.algorithms.multi_agent.team import DEFAULTS, TeamAlgorithm
from tolman.algorithms.multi_agent.utilities import FactorisedConfig, Utilities
from tolman.data.batch import Batch
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class MixedQConfig(FactorisedConfig):
    mixer: Literal["monotonic", "sum", "attention"] = "monotonic"
    """How the agents' Q values make the team's: as in QMIX, VDN or Qatten."""


class MixedQ(TeamAlgorithm[MixedQConfig]):
    Config = MixedQConfig
    defaults = DEFAULTS

    def __init__(self, setup: Setup[MixedQConfig]) -> None:
        super().__init__(setup)
        self.q = Utilities(self)
        self.mixer = self._mixer()
        online = self.senses, self.q, self.mixer
        self.target_senses = self.targets.track(self.senses)
        self.target_q, self.target_mixer = (
            self.targets.track(self.q),
            self.targets.track(self.mixer),
        )
        self.q_optimizer = self.optimizer("q", *online)

    def _mixer(self) -> nn.Module:
        state, hidden = self.senses.state_size, self.config.mixer_hidden
        if self.config.mixer == "attention":
            return mixers.Attention([x.torso.size for x in self.members.values()], state, hidden)
        if self.config.mixer == "monotonic":
            return mixers.Monotonic(len(self.owns), state, hidden)
        return mixers.Sum()

    def update(self, batch: Batch, noise: Noise) -> None:
        scenes = self.senses.unroll(batch)
        q = self.mixer(self.select(self.q(scenes.now), self.taken(batch), scenes.now), scenes.now)
        with torch.no_grad():
            following = self.target_senses.unroll(batch).next
            best = self.best(self.q(scenes.next), scenes.next)
            each = self.select(self.target_q(following), best, following)
            target = self.config.targets(batch, self.target_mixer(each, following))
        self.q_optimizer.step(batch.weighted_mean((q - target).square()))
        self.targets.blend()
        batch.prioritize(q - target)
        self.log(q=batch.mean(q))

    def value(self, scene: Scene) -> Tensor:
        scores = self.q(scene)
        return self.mixer(self.select(scores, self.best(scores, scene), scene), scene).unsqueeze(0)
