"""Dreamer. Hafner et al. 2020, "Dream to control", arXiv:1912.01603."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from tolman.algorithms.member import Setup
from tolman.algorithms.model_based.imagination import (
    DreamerBase,
    ImaginationConfig,
    imagine_rollout,
)
from tolman.algorithms.model_based.latent_policy import LatentActorPolicy
from tolman.algorithms.model_based.latents import GaussianLatent
from tolman.algorithms.model_based.rssm import DEFAULTS, WorldModel
from tolman.buffers.batch import Batch
from tolman.config.algo import TARGET_PACE
from tolman.config.schema import CONTINUOUS, Needs, NonNegative, Positive
from tolman.core.schedules import Shape
from tolman.nn.actors import Actor
from tolman.nn.heads import Value
from tolman.runtime.noise import Noise

EXPLORE = {"sigma_start": 0.3, "sigma_end": 0.3, "epsilon_start": 0.4, "epsilon_end": 0.1}


@dataclass(frozen=True, kw_only=True)
class DreamerConfig(ImaginationConfig):
    """Settings of Dreamer."""

    unused = (*ImaginationConfig.unused, *TARGET_PACE)

    # With no target network or entropy bonus, a fast critic oscillates and the spread collapses.
    lr_schedule: Shape = "linear"
    lr_final: NonNegative = 0.1
    critic_lr_scale: Positive = 0.25
    min_std: Annotated[NonNegative, Needs(CONTINUOUS)] = 0.1
    free_nats: NonNegative = 3.0
    """Mean KL divergence between the model's posterior and prior that goes unpenalised."""


class Dreamer(DreamerBase[DreamerConfig]):
    """Dreamer (Hafner et al. 2020): an actor-critic trained in a Gaussian latent world model."""

    Config = DreamerConfig
    defaults = DEFAULTS | {"explore": EXPLORE}

    def __init__(self, setup: Setup[DreamerConfig]) -> None:
        super().__init__(setup)
        config = self.config
        self.world = WorldModel(self, GaussianLatent(config.stochastic))
        self.actor = Actor(self.world.size, self.actions, self.net, squashed=True)
        self.actor.min_std = config.min_std
        self.critic = Value(self.world.size, self.net)
        self.model_optimizer = self.optimizer("model", self.torso, self.world)
        self.actor_optimizer = self.optimizer(
            "actor", self.actor, lr=config.lr * config.actor_lr_scale
        )
        self.critic_optimizer = self.optimizer(
            "critic", self.critic, lr=config.lr * config.critic_lr_scale
        )
        self.chooser = LatentActorPolicy(self.world, self.actor, setup)
        self.policy = self.act_with(self.chooser)

    def update(self, batch: Batch, noise: Noise) -> None:
        """Train the world model, the actor through imagined returns, and the critic on them."""
        config = self.config
        world = self.world
        sequence = world.observe_sequence(batch, self.torso.window(batch), noise)
        losses = world.losses(batch, sequence)
        kl = sequence.mean(world.latent.kl(sequence.posterior, sequence.prior))
        self.model_optimizer.step(sum(losses.values(), kl.clamp(min=config.free_nats)))  # eq. 10

        future = imagine_rollout(world, self.actor, batch, sequence, noise, through_choices=True)
        returns = future.returns(self.critic(future.states), config.td_lambda)  # eq. 6
        gain = returns + config.entropy_coef * future.entropy
        self.actor_optimizer.step(-future.mean(batch, gain))  # eq. 7
        error = self.critic(future.states[:-1].detach()) - returns.detach()
        self.critic_optimizer.step(future.mean(batch, error.square() / 2))  # eq. 8
        self.log(
            **losses, kl=kl, value=batch.mean(returns[0]), entropy=batch.mean(future.entropy[0])
        )
