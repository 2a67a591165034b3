"""Q-learning on a mixture of the agents' Q values: VDN, QMIX or Qatten, by the mixer.

Departure: the online networks choose the actions that the targets value, as in double DQN.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from tolman.algorithms.member import Setup
from tolman.algorithms.multi_agent import mixers
from tolman.algorithms.multi_agent.agent_q import AgentQ, MixtureConfig
from tolman.algorithms.multi_agent.team import Q_DEFAULTS, TeamAlgorithm
from tolman.algorithms.multi_agent.team_features import TeamFeatures
from tolman.buffers.batch import Batch
from tolman.config.schema import Needs
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class MixedQConfig(MixtureConfig):
    """Settings of VDN, QMIX and Qatten."""

    mixer: Literal["monotonic", "sum", "attention"] = "monotonic"
    """How the agents' Q values make the team's: monotonic (QMIX), sum (VDN), attention (Qatten)."""
    mixer_norm: Annotated[bool, Needs("mixer", ("monotonic",))] = True
    """Normalise the layers of the mixer that read the state, unlike the paper."""


class MixedQ(TeamAlgorithm[MixedQConfig]):
    """VDN (Sunehag et al. 2018), QMIX (Rashid et al. 2018) or Qatten (Yang et al. 2020)."""

    Config = MixedQConfig
    defaults = Q_DEFAULTS | {"net.layer_norm": True}

    def __init__(self, setup: Setup[MixedQConfig]) -> None:
        super().__init__(setup)
        self.q = AgentQ(self)
        self.mixer = self._mixer()
        online = self.team_encoder, self.q, self.mixer
        self.target_team_encoder = self.targets.track(self.team_encoder)
        self.target_q = self.targets.track(self.q)
        self.target_mixer = self.targets.track(self.mixer)
        self.q_optimizer = self.optimizer("q", *online)

    def _mixer(self) -> nn.Module:
        state = self.team_encoder.state_size
        hidden = self.config.mixer_hidden
        if self.config.mixer == "attention":
            return mixers.Attention([x.torso.size for x in self.members.values()], state, hidden)
        if self.config.mixer == "monotonic":
            return mixers.Monotonic(len(self.owns), state, hidden, self.config.mixer_norm)
        return mixers.Sum()

    def update(self, batch: Batch, noise: Noise) -> None:
        """Fit the mixed Q value of the joint action to a double Q-learning target."""
        transition = self.team_encoder.unroll(batch)
        now = transition.now
        q = self.mixer(self.select(self.q(now), self.taken(batch), now), now)
        with torch.no_grad():
            following = self.target_team_encoder.unroll(batch).next
            best = self.best(self.q(transition.next), transition.next)
            each = self.select(self.target_q(following), best, following)
            target = self.config.targets(batch, self.target_mixer(each, following))
        self.q_optimizer.step(batch.weighted_mean((q - target).square()))
        self.targets.blend()
        batch.prioritize(q - target)
        self.log(q=batch.mean(q))

    def value(self, team_features: TeamFeatures) -> Tensor:
        """Mix the agents' highest Q values into the team's, as `[1, ...]`."""
        scores = self.q(team_features)
        highest = self.select(scores, self.best(scores, team_features), team_features)
        return self.mixer(highest, team_features).unsqueeze(0)
