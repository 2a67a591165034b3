"""The learner's end of collectors that run elsewhere. It stands where a `Collector` would."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping

from tolman.acting.outpost import Delivery, Orders
from tolman.acting.tally import Episode
from tolman.data.store import Store
from tolman.training.assembly import Model


class Relay(ABC):
    """Nothing of it is saved: a resumed run starts new episodes."""

    def __init__(self, model: Model, stores: Mapping[str, Store], outposts: int) -> None:
        self._model, self._stores, self._outposts = model, stores, outposts
        self._episodes: list[Episode] = []
        self._uniform = dict.fromkeys(stores, False)
        self._ages: list[int] = []

    @property
    def episodes(self) -> list[Episode]:
        return self._episodes

    def act_uniformly(self, role: str, uniform: bool) -> None:
        self._uniform[role] = uniform

    def _orders(self, known: int | None) -> Orders:
        """For an outpost whose weights have the version `known`."""
        model, weights = self._model, None
        if known != model.updates:
            weights = {
                role: {name: x.cpu().numpy().copy() for name, x in policy.state_dict().items()}
                for role, policy in model.policies.items()
            }
        counts = model.clock.steps, model.clock.episodes
        return Orders(model.updates, weights, dict(self._uniform), *counts)

    def _accept(self, delivery: Delivery, outpost: int) -> int:
        for role, parcel in delivery.parcels.items():
            parcel.unpack(self._stores[role], outpost, self._outposts)
        for episode in delivery.episodes:
            stream = outpost + self._outposts * episode.stream
            self._episodes.append(dataclasses.replace(episode, stream=stream))
        self._ages.append(self._model.updates - delivery.version)
        return delivery.transitions

    def take_metrics(self) -> dict[str, float]:
        """Staleness: the updates between the weights that acted and the rows' arrival."""
        ages, self._ages = self._ages, []
        return {"staleness": sum(ages) / len(ages), "max_staleness": max(ages)} if ages else {}

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def step(self) -> int:
        """Store what has arrived, and return its number of transitions."""

    @abstractmethod
    def close(self) -> None: ...
