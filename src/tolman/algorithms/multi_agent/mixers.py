"""Mixers: from the agents' Q values `[..., agents]` to the team's, which rises with each."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tolman.algorithms.multi_agent.team_features import TeamFeatures
from tolman.config.sections import NetConfig
from tolman.nn.layers import MLP, Dense

EMBEDDING = 32
HEADS = 4


def small(inputs: int, outputs: int, hidden: int, norm: bool = False) -> MLP:
    """Build an MLP with one hidden layer of width `hidden`, whatever the run's `net` settings.

    With `norm`, that layer is normalised, so its outputs are bounded however large its input is.
    """
    return MLP(inputs, outputs, NetConfig(hidden=(hidden,), layer_norm=norm))


class Sum(nn.Module):
    """VDN's mixer, which has no weights. Sunehag et al. 2018, arXiv:1706.05296."""

    def forward(self, q: Tensor, team_features: TeamFeatures) -> Tensor:
        """Add up the agents' Q values."""
        return q.sum(-1)


class Monotonic(nn.Module):
    """QMIX: two layers whose weights the state sets. Rashid et al. 2018, arXiv:1803.11485.

    The paper's mixer values a state more the further it lies from those it knows, and targets that
    bootstrap from such states grow without limit. With `norm`, all that the state sets is bounded,
    and the hidden units are averaged.
    """

    def __init__(self, agents: int, state: int, hidden: int, norm: bool) -> None:
        super().__init__()
        self.first = small(state, agents * EMBEDDING, hidden, norm)
        self.first_bias: nn.Module = (
            small(state, EMBEDDING, hidden, norm) if norm else Dense(state, EMBEDDING, "default")
        )
        self.second = small(state, EMBEDDING, hidden, norm)
        self.second_bias = small(state, 1, hidden, norm)
        self.scale = 1 / EMBEDDING if norm else 1.0

    def forward(self, q: Tensor, team_features: TeamFeatures) -> Tensor:
        """Pass the agents' Q values through two layers with non-negative weights."""
        state = team_features.state
        weights = self.first(state).abs().unflatten(-1, (-1, EMBEDDING))
        hidden = nn.functional.elu((q.unsqueeze(-1) * weights).sum(-2) + self.first_bias(state))
        mixed = self.scale * (hidden * self.second(state).abs()).sum(-1)
        return mixed + self.second_bias(state).squeeze(-1)


class Attention(nn.Module):
    """Qatten's mixer, with weighted attention heads. Yang et al. 2020, arXiv:2002.03939."""

    def __init__(self, features: Sequence[int], state: int, hidden: int) -> None:
        super().__init__()
        self.query = small(state, HEADS * EMBEDDING, hidden)
        self.keys = nn.ModuleList(Dense(size, HEADS * EMBEDDING, "default") for size in features)
        self.weights = small(state, HEADS, hidden)
        self.constant = small(state, 1, hidden)

    def forward(self, q: Tensor, team_features: TeamFeatures) -> Tensor:
        """Weight the Q values of the agents in play by the state's attention to their features."""
        pairs = zip(self.keys, team_features.features, strict=True)
        keys = torch.cat([key(own.detach()) for key, own in pairs], -2)  # [..., agents, size]
        products = (keys * self.query(team_features.state).unsqueeze(-2)).unflatten(-1, (HEADS, -1))
        scores = (
            products.sum(-1) / math.sqrt(EMBEDDING) + (team_features.alive.unsqueeze(-1) - 1) * 1e9
        )
        heads = (scores.softmax(-2) * q.unsqueeze(-1)).sum(-2)
        mixed = (self.weights(team_features.state).abs() * heads).sum(-1)
        return mixed + self.constant(team_features.state).squeeze(-1)


class Duplex(nn.Module):
    """QPLEX's duplex dueling mixer. Wang et al. 2021, arXiv:2008.01062, equations 7 to 11.

    `highest` is each agent's best Q value. As in the authors' code, the weighted advantages pass no
    gradient to the agents.
    """

    def __init__(
        self, agents: int, state: int, joint: int, hidden: int, heads: int, layers: int, norm: bool
    ) -> None:
        super().__init__()
        self.weights = small(state, agents, hidden, norm)
        self.biases = small(state, agents, hidden, norm)
        self.heads = heads
        net = NetConfig(hidden=(hidden,) * layers, layer_norm=norm)
        self.by_action = MLP(state + joint, agents * heads, net)
        self.by_state = MLP(state, agents * heads, net)
        self.by_head = MLP(state, heads, net)

    def forward(
        self, q: Tensor, highest: Tensor, team_features: TeamFeatures, joint: Tensor
    ) -> Tensor:
        """Sum the agents' transformed values, and their advantages weighted by the joint action."""
        state = team_features.state
        weights = self.weights(state).abs() + 1e-10
        gates = (
            self.by_action(torch.cat([state, joint], -1)).sigmoid() * self.by_state(state).sigmoid()
        )
        importance = (
            gates.unflatten(-1, (-1, self.heads)) * self.by_head(state).abs().unsqueeze(-2)
        ).sum(-1)
        advantage = (weights * (q - highest)).detach()
        return (weights * q + self.biases(state) + (importance - 1) * advantage).sum(-1)
