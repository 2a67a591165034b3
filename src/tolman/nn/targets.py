"""Target networks."""

from __future__ import annotations

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


class Targets:
    """Frozen copies of modules. They follow softly by `tau`, or by a copy every `every` steps."""

    def __init__(self, tau: float, every: int) -> None:
        self.copies = 0
        self._tau, self._every = tau, every
        self._pairs: list[tuple[nn.Module, nn.Module]] = []

    @property
    def pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each online module with its target."""
        return self._pairs

    def track(self, online: M) -> M:
        target = copy.deepcopy(online).requires_grad_(False)
        self._pairs.append((online, target))
        return target

    def _tensors(self) -> list[tuple[Tensor, Tensor]]:
        return [
            pair
            for online, target in self._pairs
            for pair in zip(online.parameters(), target.parameters(), strict=True)
        ]

    @torch.no_grad()
    def blend(self) -> None:
        """The soft update, for the end of `update`. It does nothing when targets are copied."""
        if not self._every:
            for online, target in self._tensors():
                target.lerp_(online, self._tau)

    def copy_if_due(self, steps: int) -> None:
        if self._every and steps // self._every > self.copies:
            self.copies = steps // self._every
            self.copy()

    def copy(self) -> None:
        for online, target in self._pairs:
            target.load_state_dict(online.state_dict())
