"""Behaviour cloning: the data's actions by maximum likelihood. Pomerleau 1988."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from tolman.algorithms.base import Algorithm
from tolman.algorithms.diagnostics import Diagnostics, TrainingContext
from tolman.algorithms.member import Setup
from tolman.algorithms.offline.held_out import HeldOutLoss
from tolman.algorithms.offline.settings import DEFAULTS, SMALL_DATA, BatchConfig
from tolman.buffers.batch import Batch
from tolman.buffers.buffer import ExperienceBuffer
from tolman.buffers.sampler import Sampler
from tolman.buffers.split_sampler import EpisodeSplit, SplitSampler
from tolman.config.algo import REWARD_SCALING, TARGET_PACE
from tolman.config.schema import Needs, Range
from tolman.core.seeds import derive_seed
from tolman.nn.actors import Actor
from tolman.policies.choosers import Sample
from tolman.runtime.noise import Noise


@dataclass(frozen=True, kw_only=True)
class BCConfig(BatchConfig):
    """Settings of behaviour cloning."""

    unused = (*TARGET_PACE, *REWARD_SCALING, "n_step")
    needs_rewards = False
    moderate_data = SMALL_DATA  # it learns no values, and imitates better with the larger network

    normalize_reward: bool = False
    holdout: Annotated[float, Range(0, 0.9), Needs("online", (False,))] = 0.1
    """Share of the data's episodes that are not learned from, but measure the held-out loss. It is
    rounded down, though to no less than one episode in a run without an environment."""


class BC(Algorithm[BCConfig]):
    """Behaviour cloning (Pomerleau 1988), which imitates the data and ignores its rewards."""

    Config = BCConfig
    defaults = DEFAULTS
    prioritizes = False

    def __init__(self, setup: Setup[BCConfig]) -> None:
        super().__init__(setup)
        self.actor = Actor(self.torso.size, self.actions, self.net, False, maps=self.torso.maps)
        self.actor_optimizer = self.optimizer("actor", self.torso, self.actor)
        self.policy = self.act_with(Sample(self.actor, setup.config.explore))

    def update(self, batch: Batch, noise: Noise) -> None:
        """Maximise the log-likelihood of the data's actions."""
        policy = self.actor(self.torso.unroll(batch).now, batch.mask)
        self.actor_optimizer.step(-batch.mean(policy.log_prob(batch.action)))
        self.log(entropy=batch.mean(policy.entropy()))

    def _split(self, buffer: ExperienceBuffer) -> EpisodeSplit | None:
        config = self.setup.config
        if not (config.offline and self.config.holdout):
            return None
        least = int(config.env.id is None)  # since nothing else can then pick `best`
        seed = derive_seed(config.run.seed, "held-out episodes")
        return EpisodeSplit(buffer, self.config.holdout, least, seed)

    def make_sampler(self, buffer: ExperienceBuffer, history: int, seed: int) -> Sampler:
        """Build a sampler that leaves out the held-out episodes."""
        if (split := self._split(buffer)) is None:
            return super().make_sampler(buffer, history, seed)
        return SplitSampler(buffer, split, seed)

    def make_diagnostics(self, context: TrainingContext) -> Diagnostics:
        """Build what measures the actor on the held-out episodes."""
        if (split := self._split(context.buffer)) is None:
            return Diagnostics()
        return HeldOutLoss(self, self.actor, context, split)
