"""Heads: from features to a policy, a value or Q values."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from tolman.core.config import NetConfig
from tolman.nn.actions import Actions
from tolman.nn.distributions import ActionDistribution, Categorical, Gaussian
from tolman.nn.layers import MLP

LOG_STD_RANGE = (-10.0, 2.0)


class Actor(nn.Module):
    """A stochastic policy over any action vector.

    A squashed actor's spread depends on the state. An unsquashed one learns one spread per
    component, starting at `std`, and its samples are clipped only on their way to the environment.
    """

    def __init__(
        self, features: int, actions: Actions, net: NetConfig, squashed: bool, std: float = 1.0
    ) -> None:
        super().__init__()
        self.actions, self.squashed = actions, squashed
        size = actions.continuous
        self.sizes = [size, size if squashed else 0, actions.scores]
        self.mlp = MLP(features, sum(self.sizes), net, gain=0.01)
        if size and not squashed:
            self.log_std = nn.Parameter(torch.full((size,), math.log(std)))

    def forward(self, features: Tensor, mask: Tensor | None) -> ActionDistribution:
        out, (size, _, scores) = self.mlp(features), self.sizes
        continuous = discrete = None
        if size:
            spread = (
                out[..., size : 2 * size].clamp(*LOG_STD_RANGE) if self.squashed else self.log_std
            )
            continuous = Gaussian(out[..., :size], spread, self.squashed)
        if scores:
            logits = self.actions.by_branch(out[..., -scores:] if size else out)
            discrete = Categorical(logits, self.actions, mask)
        return ActionDistribution(continuous, discrete)


class Value(nn.Module):
    def __init__(self, features: int, net: NetConfig) -> None:
        super().__init__()
        self.mlp = MLP(features, 1, net)

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features).squeeze(-1)


class Temperature(nn.Module):
    """The weight of entropy against reward, for each of `parts` parts of an action."""

    def __init__(self, alpha: float, learned: bool, parts: int = 1) -> None:
        super().__init__()
        self.log_alpha = nn.Parameter(torch.full((parts,), math.log(alpha)), requires_grad=learned)

    def forward(self) -> Tensor:
        return self.log_alpha.detach().exp()


class Critics(nn.Module):
    """An ensemble of Q functions. The continuous part goes in; each choice has an output."""

    def __init__(self, features: int, actions: Actions, net: NetConfig, members: int) -> None:
        super().__init__()
        self.actions = actions
        self.mlp = MLP(features + actions.continuous, actions.scores or 1, net, members=members)

    def forward(self, features: Tensor, continuous: Tensor | None) -> Tensor:
        """`[members, ...]`, with `[branches, choices]` after it if there is a discrete part."""
        out = self.mlp(features if continuous is None else torch.cat([features, continuous], -1))
        return self.actions.by_branch(out) if self.actions.branches else out.squeeze(-1)

    def taken(self, features: Tensor, action: Tensor) -> Tensor:
        """Each member's value of a whole action, as `[members, ...]`."""
        size = self.actions.continuous
        q = self(features, action[..., :size] if size else None)
        return self.actions.select(q, action) if self.actions.branches else q
