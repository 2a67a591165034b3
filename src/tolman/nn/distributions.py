"""Small distributions that draw from `Noise`, and their product over an action vector."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tolman.nn.actions import Actions, join
from tolman.runtime.noise import Noise

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass
class Gaussian:
    """Independent normal components; if `squashed`, passed through tanh."""

    mean: Tensor
    log_std: Tensor
    squashed: bool

    def mode(self) -> Tensor:
        return self.mean.tanh() if self.squashed else self.mean

    def rsample(self, noise: Noise) -> tuple[Tensor, Tensor]:
        """A reparameterised sample and its log-density."""
        unit = noise.normal(self.mean.shape)
        raw = self.mean + self.log_std.exp() * unit
        return raw.tanh() if self.squashed else raw, self._log_density(unit, raw)

    def log_prob(self, value: Tensor) -> Tensor:
        raw = value.clamp(-1 + 1e-6, 1 - 1e-6).atanh() if self.squashed else value
        return self._log_density((raw - self.mean) * (-self.log_std).exp(), raw)

    def _log_density(self, unit: Tensor, raw: Tensor) -> Tensor:
        density = -0.5 * unit.square() - self.log_std - _LOG_SQRT_2PI
        if self.squashed:  # minus log(1 - tanh(raw)^2), in a form that cannot overflow
            density = density - 2 * (math.log(2) - raw - torch.nn.functional.softplus(-2 * raw))
        return density.sum(-1)

    def entropy(self) -> Tensor:
        """Of the normal components, before any squashing."""
        return (self.log_std + 0.5 + _LOG_SQRT_2PI).expand_as(self.mean).sum(-1)


class Categorical:
    """Independent choices, one per branch. Illegal ones have probability 0."""

    def __init__(self, logits: Tensor, actions: Actions, mask: Tensor | None) -> None:
        self._actions = actions
        self.logits = actions.masked(logits, mask)
        self.log_probs = self.logits.log_softmax(-1)  # [..., branches, choices]

    def mode(self) -> Tensor:
        return self.logits.argmax(-1).float()

    def sample(self, noise: Noise) -> Tensor:
        return (self.log_probs + noise.gumbel(self.logits.shape)).argmax(-1).float()

    def log_prob(self, action: Tensor) -> Tensor:
        return (self.log_probs * self._actions.one_hot(action)).sum((-2, -1))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs.clamp(min=-100)).sum((-2, -1))


@dataclass
class ActionDistribution:
    """The product of a continuous and a discrete part, either of which may be absent."""

    continuous: Gaussian | None
    discrete: Categorical | None

    def mode(self) -> Tensor:
        return join([part.mode() for part in (self.continuous, self.discrete) if part])

    def sample(self, noise: Noise) -> Tensor:
        parts = [self.continuous.rsample(noise)[0]] if self.continuous else []
        return join([*parts, self.discrete.sample(noise)] if self.discrete else parts)

    def log_prob(self, action: Tensor) -> Tensor:
        terms = [self.discrete.log_prob(action)] if self.discrete else []
        if self.continuous:
            terms.append(self.continuous.log_prob(action[..., : self.continuous.mean.shape[-1]]))
        return sum(terms[1:], terms[0])

    def entropy(self) -> Tensor:
        terms = [part.entropy() for part in (self.continuous, self.discrete) if part]
        return sum(terms[1:], terms[0])
