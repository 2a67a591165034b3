"""QPLEX: duplex dueling value factorisation. Wang et al. 2021, arXiv:2008.01062."""

from __future__ import annotations

import torch
from torch import Tensor

from tolman.algorithms.base import Setup
from tolman.algorithms.multi_agent import mixers
from tolman.algorithms.multi_agent.scenes import Scene
from tolman.algorithms.multi_agent.team import DEFAULTS, TeamAlgorithm
from tolman.algorithms.multi_agent.utilities import FactorisedConfig, Utilities
from tolman.data.batch import Batch
from tolman.runtime.noise import Noise


class QPLEX(TeamAlgorithm[FactorisedConfig]):
    Config = FactorisedConfig
    defaults = DEFAULTS

    def __init__(self, setup: Setup[FactorisedConfig]) -> None:
        super().__init__(setup)
        self.q = Utilities(self)
        agents, joint = self.owns.shape
        self.mixer = mixers.Duplex(agents, self.senses.state_size, joint, self.config.mixer_hidden)
        self.target_senses = self.targets.track(self.senses)
        self.target_q, self.target_mixer = (
            self.targets.track(self.q),
            self.targets.track(self.mixer),
        )
        self.q_optimizer = self.optimizer("q", self.senses, self.q, self.mixer)

    def total(
        self, mixer: mixers.Duplex, scores: list[Tensor], chosen: list[Tensor], scene: Scene
    ) -> Tensor:
        q, highest = (self.select(scores, x, scene) for x in (chosen, self.best(scores, scene)))
        return mixer(q, highest, scene, self.encode(chosen, scene))

    def update(self, batch: Batch, noise: Noise) -> None:
        scenes = self.senses.unroll(batch)
        q = self.total(self.mixer, self.q(scenes.now), self.taken(batch), scenes.now)
        with torch.no_grad():  # the online networks choose, as in the authors' code
            following = self.target_senses.unroll(batch).next
            best = self.best(self.q(scenes.next), scenes.next)
            next_q = self.total(self.target_mixer, self.target_q(following), best, following)
            target = self.config.targets(batch, next_q)
        self.q_optimizer.step(batch.weighted_mean((q - target).square()))
        self.targets.blend()
        batch.prioritize(q - target)
        self.log(q=batch.mean(q))

    def value(self, scene: Scene) -> Tensor:
        scores = self.q(scene)
        return self.total(self.mixer, scores, self.best(scores, scene), scene).unsqueeze(0)
