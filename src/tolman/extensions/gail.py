"""Generative adversarial imitation learning. Ho and Ermon 2016, arXiv:1606.03476.

The reward, the absorbing state and the gradient penalty are those of Kostrikov et al. 2019,
arXiv:1809.02925. Without actions, it tells pairs of successive observations apart (Torabi et al.
2018, arXiv:1807.06158). Departure: the absorbing state is not stored. A transition that terminates
earns the discounted sum of that state's rewards at once.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tolman.algorithms.diagnostics import TrainingContext
from tolman.algorithms.member import Member
from tolman.algorithms.trainable import Feed
from tolman.buffers.batch import Batch
from tolman.config.schema import NonNegative, Positive, Width
from tolman.core.errors import UsageError, warn
from tolman.extensions.base import Extension, ExtensionConfig, ExtensionSetup
from tolman.extensions.demonstrations import Demonstrations
from tolman.nn.layers import MLP
from tolman.runtime.noise import Noise

MOST_LOGIT = 10.0
LONGEST = 1000.0  # steps for which the absorbing state pays, however little the discount


@dataclass(frozen=True, kw_only=True)
class GAILConfig(ExtensionConfig):
    """The settings of adversarial imitation."""

    dataset: str | None = None
    """The demonstrations to imitate, in any format that --dataset takes. They need no rewards."""
    weight: Positive = 1.0
    """Weight of the imitation reward."""
    task_weight: NonNegative = 0.0
    """Weight of the environment's own reward; 0: learn from the demonstrations alone."""
    actions: bool = True
    """Imitate the actions too, if the demonstrations have them, and not only what is observed."""
    lr: NonNegative = 1e-3
    """Learning rate of the discriminator."""
    hidden: tuple[Width, ...] = (64, 64)
    """Widths of the discriminator's hidden layers."""
    gradient_penalty: NonNegative = 10.0
    """Weight of the penalty that keeps the norm of the discriminator's gradient near 1."""


class GAIL(Extension[GAILConfig]):
    """A reward for the transitions that a discriminator takes for demonstrated ones."""

    Config = GAILConfig

    def __init__(self, setup: ExtensionSetup[GAILConfig]) -> None:
        super().__init__(setup)
        if setup.spec.agents or len(setup.spec.names) > 1:
            raise UsageError(
                "gail imitates one agent, so it takes neither a team algorithm, such as poca, nor "
                "a game whose agents have several names."
            )
        net = dataclasses.replace(
            self.net,
            architecture="mlp",
            hidden=self.config.hidden,
            activation="tanh",
            layer_norm=False,
            noisy=False,
        )
        self.torso = self.new_torso(net)
        self.discriminator = MLP(2 * self.torso.size + self.actions.encoded + 1, 1, net)
        self.discriminator_optimizer = self.optimizer(
            "discriminator", self.torso, self.discriminator, lr=self.config.lr
        )
        self.demonstrations: Demonstrations | None = None
        self._reads_actions = self.config.actions
        algo = setup.config.algo
        self._afterwards = algo.gamma / max(1 - algo.gamma, 1 / LONGEST)
        self._scale = self.config.weight
        if algo.reward_norm == "return":  # the size that such an algorithm's rewards have
            self._scale *= math.sqrt(max(1 - algo.gamma, 1 / LONGEST))

    @property
    def task_weight(self) -> float:
        """The setting of that name."""
        return self.config.task_weight

    def start(self, context: TrainingContext) -> None:
        """Read the demonstrations into a buffer of their own."""
        setup = self.setup
        if self.config.dataset is None:
            raise UsageError("gail needs demonstrations, as in --gail.dataset DATA.")
        self.demonstrations = Demonstrations(self.config.dataset, setup)
        self._demonstrated = self.demonstrations.batch()
        if self._reads_actions and not self.demonstrations.has_actions:
            self._reads_actions = False
            warn(f"{self.config.dataset} has no actions, so only its observations are imitated.")
        if setup.config.env.previous_action and not self._reads_actions:
            raise UsageError("With env.previous_action, gail needs the demonstrations' actions.")

    def _inputs(self, batch: Batch) -> Tensor:
        """The discriminator's `[1, B, inputs]`, whose last entry marks the absorbing state."""
        now, following = (
            self.torso.encode({name: end(rows) for name, rows in batch.inputs.items()})
            for end in (batch.now, batch.next)
        )
        action = self.actions.encode(self.actions.clipped(batch.action))
        if self._reads_actions:
            following = torch.zeros_like(following)
        else:
            following = following - now
            action = torch.zeros_like(action)
        return torch.cat([now, following, action, torch.zeros_like(now[..., :1])], -1)

    def _absorbing_logit(self, like: Tensor) -> Tensor:
        zeros = torch.zeros_like(like[0, 0, 1:])
        return self.discriminator(torch.cat([zeros, torch.ones_like(zeros[:1])]))[0]

    def reward(self, batch: Batch, noise: Noise) -> Tensor:
        """Return log D - log(1 - D), and at a termination also that of the absorbing state."""
        inputs = self._inputs(batch)
        logit = self.discriminator(inputs).squeeze(-1).clamp(-MOST_LOGIT, MOST_LOGIT)
        absorbing = self._absorbing_logit(inputs).clamp(-MOST_LOGIT, MOST_LOGIT)
        self.log(reward=batch.mean(logit), absorbing_reward=absorbing)
        return self._scale * (logit + _terminates(batch) * self._afterwards * absorbing)

    def learn(self, feed: Feed) -> None:
        """Draw demonstrated transitions, and update the discriminator."""
        assert self.demonstrations is not None
        self.demonstrations.draw()
        feed.run(self.update)

    def update(self, batch: Batch, noise: Noise) -> None:
        """Train the discriminator to give 1 to the demonstrations, and 0 to the agent's steps."""
        shown = Member.perceive(self.setup.member, dataclasses.replace(self._demonstrated))
        theirs = self._inputs(shown)
        ours = self._inputs(batch)
        absorbing = self._absorbing_logit(ours)
        loss = torch.zeros_like(absorbing)
        for steps, inputs, sign in ((shown, theirs, -1), (batch, ours, 1)):
            logit = self.discriminator(inputs).squeeze(-1)
            ends = _terminates(steps)  # each of which is followed by one absorbing transition
            total = steps.mean(softplus(sign * logit) + ends * softplus(sign * absorbing))
            loss = loss + total / (1 + steps.mean(ends))
        if self.config.gradient_penalty:
            loss = loss + self.config.gradient_penalty * self._penalty(batch, ours, theirs, noise)
        self.discriminator_optimizer.step(loss)

    def _penalty(self, batch: Batch, ours: Tensor, theirs: Tensor, noise: Noise) -> Tensor:
        """The gradient penalty, at random points between the agent's and demonstrated inputs."""
        rows = ours.shape[1]
        partners = theirs.repeat(1, math.ceil(rows / theirs.shape[1]), 1)[:, :rows]
        share = noise.uniform((*batch.valid.shape, 1))
        between = torch.lerp(ours, partners, share).detach().requires_grad_()
        (slope,) = torch.autograd.grad(
            self.discriminator(between).sum(), between, create_graph=True
        )
        return batch.mean(((slope.square().sum(-1) + 1e-12).sqrt() - 1).square())


def _terminates(batch: Batch) -> Tensor:
    """1 for each of `[1, B]` transitions that reaches a terminal state, and else 0."""
    return (batch.discount == 0) * batch.valid
