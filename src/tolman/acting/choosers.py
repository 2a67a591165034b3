"""Choosers: the stage of a policy that turns features into an action."""

from __future__ import annotations

from dataclasses import dataclass, field

from torch import Tensor, nn

from tolman.nn.heads import Actor
from tolman.runtime.noise import Noise

Tensors = dict[str, Tensor]


@dataclass
class Choice:
    action: Tensor
    memory: Tensors = field(default_factory=dict)
    extras: Tensors = field(default_factory=dict)  # stored with the action, for learning


class Chooser(nn.Module):
    """Without noise, a chooser is greedy. It keeps nothing on `self` between calls."""

    def __init__(self) -> None:
        super().__init__()
        self.memory_sizes: dict[str, int] = {}  # float vectors, zero at an episode's start
        self.reads_previous_action = False  # from memory, whether or not the networks see it
        self.extra_shapes: dict[str, tuple[int, ...]] = {}

    def forward(
        self, features: Tensor, mask: Tensor | None, memory: Tensors, noise: Noise | None
    ) -> Choice:
        raise NotImplementedError


class Sample(Chooser):
    """Draws from an actor, and can keep each action's log-probability."""

    def __init__(self, actor: Actor, keep_log_prob: bool = False) -> None:
        super().__init__()
        self.actor = actor
        if keep_log_prob:
            self.extra_shapes["log_prob"] = ()

    def forward(
        self, features: Tensor, mask: Tensor | None, memory: Tensors, noise: Noise | None
    ) -> Choice:
        policy = self.actor(features, mask)
        action = policy.mode() if noise is None else policy.sample(noise)
        return Choice(action, extras={name: policy.log_prob(action) for name in self.extra_shapes})
