"""A collector away from the learner: in another thread, process or machine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from tolman.acting.collector import Collector
from tolman.acting.parcel import Packer, Parcel
from tolman.acting.policy import Policy
from tolman.acting.tally import Episode
from tolman.core.spaces import Arrays
from tolman.core.spec import Column
from tolman.core.streams import Env
from tolman.runtime.fast import Runtime


@dataclass(frozen=True)
class Orders:
    """What the learner tells an outpost before it collects."""

    version: int  # of the weights: the learner's count of updates
    weights: dict[str, Arrays] | None  # by role; None if the outpost has this version
    uniform: dict[str, bool]  # the roles that are still warming up
    steps: int
    episodes: int


@dataclass(frozen=True)
class Delivery:
    version: int
    parcels: dict[str, Parcel]
    episodes: list[Episode]
    transitions: int


class Outpost:
    """`columns` are those of each role's store."""

    def __init__(
        self,
        env: Env,
        policies: Mapping[str, Policy],
        columns: Mapping[str, Mapping[str, Column]],
        runtime: Runtime,
        seed: int,
    ) -> None:
        self._policies, self._version = policies, 0
        self._packers = {role: Packer(own) for role, own in columns.items()}
        self.collector = Collector(env, policies, runtime, seed, self._packers)

    def follow(self, orders: Orders) -> None:
        self._version = orders.version
        for role, arrays in (orders.weights or {}).items():
            for name, tensor in self._policies[role].state_dict().items():
                tensor.copy_(torch.from_numpy(np.array(arrays[name])))
        for role, uniform in orders.uniform.items():
            self.collector.act_uniformly(role, uniform)

    def collect(self, transitions: int) -> Delivery:
        """At least one step, and at least this many transitions."""
        done = self.collector.step()
        while done < transitions:
            done += self.collector.step()
        episodes = self.collector.episodes.copy()
        self.collector.episodes.clear()
        parcels = {role: packer.take() for role, packer in self._packers.items()}
        return Delivery(self._version, parcels, episodes, done)
