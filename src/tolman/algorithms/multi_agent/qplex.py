"""QPLEX: duplex dueling value factorisation. Wang et al. 2021, arXiv:2008.01062."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from tolman.algorithms.member import Setup
from tolman.algorithms.multi_agent import mixers
from tolman.algorithms.multi_agent.agent_q import AgentQ, MixtureConfig
from tolman.algorithms.multi_agent.team import Q_DEFAULTS, TeamAlgorithm
from tolman.algorithms.multi_agent.team_features import TeamFeatures
from tolman.buffers.batch import Batch
from tolman.config.schema import Range
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class QPLEXConfig(MixtureConfig):
    """Settings of QPLEX."""

    heads: Annotated[int, Range(1, 256)] = 4
    """Attention heads that weight the agents' advantages."""
    head_layers: Annotated[int, Range(0, 8)] = 1
    """Hidden layers in each network of those attention heads."""
    mixer_norm: bool = True
    """Normalise the layers of the mixer that read the state, unlike the paper."""


class QPLEX(TeamAlgorithm[QPLEXConfig]):
    """QPLEX (Wang et al. 2021): value factorisation with a duplex dueling mixer."""

    Config = QPLEXConfig
    defaults = Q_DEFAULTS | {"net.layer_norm": True}

    def __init__(self, setup: Setup[QPLEXConfig]) -> None:
        super().__init__(setup)
        self.q = AgentQ(self)
        agents, joint = self.owns.shape
        self.mixer = mixers.Duplex(
            agents,
            self.team_encoder.state_size,
            joint,
            self.config.mixer_hidden,
            self.config.heads,
            self.config.head_layers,
            self.config.mixer_norm,
        )
        self.target_team_encoder = self.targets.track(self.team_encoder)
        self.target_q = self.targets.track(self.q)
        self.target_mixer = self.targets.track(self.mixer)
        self.q_optimizer = self.optimizer("q", self.team_encoder, self.q, self.mixer)

    def total(
        self,
        mixer: mixers.Duplex,
        scores: list[Tensor],
        chosen: list[Tensor],
        team_features: TeamFeatures,
    ) -> Tensor:
        """Compute the team's Q value of the joint action `chosen`, from the agents' `scores`."""
        best = self.best(scores, team_features)
        q = self.select(scores, chosen, team_features)
        highest = self.select(scores, best, team_features)
        return mixer(q, highest, team_features, self.encode(chosen, team_features))

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the mixed Q value of the joint action to a double Q-learning target."""
        transition = self.team_encoder.unroll(batch)
        q = self.total(self.mixer, self.q(transition.now), self.taken(batch), transition.now)
        with torch.no_grad():  # the online networks choose, as in the authors' code
            following = self.target_team_encoder.unroll(batch).next
            best = self.best(self.q(transition.next), transition.next)
            next_q = self.total(self.target_mixer, self.target_q(following), best, following)
            target = self.config.targets(batch, next_q)
        self.q_optimizer.step(batch.weighted_mean((q - target).square()))
        self.targets.blend()
        batch.prioritize(q - target)
        self.log(q=batch.mean(q))

    def value(self, team_features: TeamFeatures) -> Tensor:
        """Compute the team's Q value of the greedy joint action, as `[1, ...]`."""
        scores = self.q(team_features)
        best = self.best(scores, team_features)
        return self.total(self.mixer, scores, best, team_features).unsqueeze(0)
