"""Train the curiosity module, and keep the store's bonus rewards up to date with it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from tolman.algorithms.base import Algorithm
from tolman.data.links import ACTED, FIRST, FLAGS, PREV, VALID
from tolman.data.store import Store
from tolman.data.uniform import Uniform
from tolman.data.view import View, Window
from tolman.runtime.fast import Runtime
from tolman.runtime.noise import Noise
from tolman.training.feed import Metrics, ViewFeed

BATCH = 64


class Bonus:
    """New transitions get their bonus before they are learned from.

    Older ones fill up each batch, so that the bonuses in replay fade as the model learns.
    """

    def __init__(
        self,
        curiosity: Algorithm[Any],
        store: Store,
        window: Window,
        runtime: Runtime,
        noise: Noise,
        metrics: Metrics,
    ) -> None:
        self.scored = 0  # rows below this id have been seen
        self.selector = Uniform(store, window.history, int(noise.generator.integers(2**31)))
        store.bonus = np.zeros(store.capacity, np.float32)
        single = dataclasses.replace(window, length=1, burn_in=0, n_step=1)
        view = View(store, curiosity.setup.spec, single, BATCH, runtime.device)
        self._feed = ViewFeed(
            curiosity, view, runtime, noise, metrics, "curiosity ", keep_errors=True
        )
        self._curiosity, self._store = curiosity, store

    def refresh(self) -> None:
        store, view = self._store, self._feed.view
        links = store.rows(max(self.scored, store.oldest), store.count, ["links"])["links"]
        new = links[(links[:, FLAGS] & FIRST == 0) & (links[:, PREV] >= store.oldest), PREV]
        self.scored = store.count
        anchors = np.zeros(BATCH * max(math.ceil(len(new) / BATCH), 1), np.int64)
        anchors[: len(new)] = new
        self.selector.draw(anchors[len(new) :])
        scale = self._curiosity.setup.config.explore.curiosity
        for batch in anchors.reshape(-1, BATCH):
            view.read(batch)
            self._curiosity.learn(self._feed)
            valid = view.steps[VALID] > 0
            store.bonus[view.cells[ACTED][valid]] = scale * self._feed.errors()[valid]
