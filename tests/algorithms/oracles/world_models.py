"""Loss oracles for the algorithms that learn a recurrent state-space model.

As in the authors' code, imagination starts from fixed states, the actor reads each state without
a gradient, and the weight of an imagined step is fixed.
"""

import math
from dataclasses import dataclass

import numpy as np

from tests.algorithms.oracles.actor_critic import gumbel_max, squashed_sample
from tests.algorithms.oracles.definitions import (
    choice,
    clip,
    continues,
    entropy,
    is_discrete,
    log_softmax,
    mean,
    softmax,
    straight_through,
)


def planet(case):
    """Hafner et al. 2019, "Learning Latent Dynamics for Planning from Pixels", equation 3."""
    world = _Gaussian(case)
    prediction, latents, _ = world.observe()
    kls = [world.kl(*pair) for pair in latents]
    return {"model": prediction + mean(max(kl, case.config.free_nats) for kl in kls)}


def dreamer(case):
    """Hafner et al. 2020, "Dream to Control", equations 6 to 8 and 10."""
    world = _Gaussian(case)
    prediction, latents, starts = world.observe()
    kls = [world.kl(*pair) for pair in latents]
    steps = world.imagine(starts, "critic.mlp")
    return {
        "model": prediction + max(mean(kls), case.config.free_nats),
        "actor": _actor_loss(case, steps, lambda step: step.target),
        "critic": _critic_loss(world, steps),
    }


def dreamer_v2(case):
    """Hafner et al. 2021, "Mastering Atari with Discrete World Models", equations 2 to 6."""
    world = _Categorical(case)
    prediction, latents, starts = world.observe()
    of_prior, of_posterior = _one_sided_kls(case, world, latents)
    balance = case.config.kl_balance
    kl = balance * mean(of_prior) + (1 - balance) * mean(of_posterior)  # algorithm 2
    steps = world.imagine(starts, "target_critic.mlp")

    def objective(step):
        return step.log_p * case.fixed(step.target - step.value) if world.discrete else step.target

    return {
        "model": prediction + case.config.kl_scale * kl,
        "actor": _actor_loss(case, steps, objective),
        "critic": _critic_loss(world, steps),
    }


def dreamer_v3(case):
    """Hafner et al. 2023, "Mastering Diverse Domains through World Models", version 1."""
    config = case.config
    world = _Symlog(case)
    prediction, latents, starts = world.observe()
    of_prior, of_posterior = _one_sided_kls(case, world, latents)  # equation 5
    dynamics = config.dynamics_weight * mean(max(kl, config.free_nats) for kl in of_prior)
    representation = mean(max(kl, config.free_nats) for kl in of_posterior)
    steps = world.imagine(starts, "critic")
    returns = sorted(step.target for step in steps)
    low, high = (returns[math.floor(q * (len(returns) - 1))] for q in (0.05, 0.95))
    scale = max(1.0, 0.99 * case.weight("return_range").item() + 0.01 * case.fixed(high - low))

    def objective(step):
        advantage = (step.target - step.value) / scale
        return step.log_p * case.fixed(advantage) if world.discrete else advantage

    critic = []
    for step in steps:
        targets = case.fixed([step.target, world.scalar("slow_critic", step.state)])
        critic.append(step.weight * sum(world.error("critic", step.state, x) for x in targets))
    return {
        "model": prediction + dynamics + config.representation_weight * representation,
        "actor": _actor_loss(case, steps, objective),
        "critic": mean(critic),
    }


def _one_sided_kls(case, world, latents):
    """Every row's KL twice: as it trains only the prior, and as it trains only the posterior."""
    of_prior = [world.kl(case.fixed(posterior), prior) for posterior, prior in latents]
    of_posterior = [world.kl(posterior, case.fixed(prior)) for posterior, prior in latents]
    return of_prior, of_posterior


def _actor_loss(case, steps, objective):
    return -mean(x.weight * (objective(x) + case.config.entropy_coef * x.entropy) for x in steps)


def _critic_loss(world, steps):
    fixed = world.case.fixed
    return mean(x.weight * world.error("critic.mlp", x.state, fixed(x.target)) for x in steps)


@dataclass(frozen=True)
class Row:
    """An observation, with the cells of the transitions into it and out of it, if any."""

    observation: np.ndarray
    mask: np.ndarray | None
    arriving: object
    leaving: object


def rows_of(case):
    """Each episode's observations and then its final one, or its latest if it is unfinished."""
    rows = []
    arriving = None
    for t, cell in enumerate(case.cells):
        rows.append(Row(cell.observation, cell.mask, arriving, cell))
        arriving = cell
        if not continues(case, t):
            rows.append(Row(cell.next_observation, cell.next_mask, cell, None))
            arriving = None
    return rows


@dataclass(frozen=True)
class _Step:
    """One imagined step: `target` is its lambda-return and `value` its baseline."""

    state: list
    log_p: float
    entropy: float
    weight: float
    value: float
    target: float


class _World:
    """What the four papers share. A subclass gives `width`, `latent`, `sample` and `kl`."""

    def __init__(self, case):
        self.case = case
        self.config = case.config
        self.call = case.call
        first = case.cells[0]
        self.discrete = is_discrete(first)
        self.actions = len(first.mask if self.discrete else first.action)

    def squash(self, observation):
        return observation

    def scalar(self, head, state):
        return self.call(head, state).item()

    def error(self, head, state, target):
        return 0.5 * (self.scalar(head, state) - target) ** 2

    def observe(self):
        """The mean prediction loss, each row's posterior and prior, and the starts of imagination.

        A start is a state, its mask and the draws for its rollout.
        """
        rows = rows_of(self.case)
        losses = []
        latents = []
        starts = []
        for anchor, first in enumerate(rows):
            if first.leaving is None:
                continue
            noise, *draws = first.leaving.ahead
            for t, row in enumerate(rows[anchor : anchor + len(noise)]):
                cell = row.arriving if t > 0 else None
                if cell is None:
                    state = [0.0] * (self.config.deterministic + self.width())
                    action = [0.0] * self.actions
                else:
                    action = _one_hot(choice(cell), self.actions) if self.discrete else cell.action
                h = self.call("world.advance", state, action)
                embedding = self.call("world.encoder", self.squash(row.observation))
                posterior = self.latent(self.call("world.posterior", [*h, *embedding]))
                state = [*h, *self.sample(posterior, noise[t])]
                latents.append((posterior, self.latent(self.call("world.prior", h))))
                losses.append(self._prediction_loss(state, row, cell))
                if t < len(noise) - 1 and row.leaving is not None:
                    starts.append((self.case.fixed(state), row.mask, [draw[t] for draw in draws]))
        return mean(losses), latents, starts

    def _prediction_loss(self, state, row, cell):
        pairs = zip(self.call("world.decoders.0", state), self.squash(row.observation), strict=True)
        loss = self.config.decoder_weight / 2 * sum((x - y) ** 2 for x, y in pairs)
        if row.mask is not None:
            flags = zip(self.call("world.mask_head", state), row.mask, strict=True)
            loss += sum(binary_cross_entropy(logit, flag) for logit, flag in flags)
        if cell is not None:
            loss += self.error("world.reward_head", state, cell.reward)
            loss += binary_cross_entropy(self.call("world.end_head", state).item(), cell.terminated)
        return loss

    def imagine(self, starts, critic):
        """Every step from every start, valued by the named critic."""
        return [step for start in starts for step in self._rollout(*start, critic)]

    def _rollout(self, state, mask, draws, critic):
        states = [state]
        policy = []
        rewards = []
        discounts = []
        for k in range(self.config.horizon):
            if k > 0 and mask is not None:
                mask = [logit > 0 for logit in self.call("world.mask_head", state)]
            action, log_p, policy_entropy = self._act(state, mask, draws[2 * k])
            h = self.call("world.advance", state, action)
            state = [*h, *self.sample(self.latent(self.call("world.prior", h)), draws[2 * k + 1])]
            states.append(state)
            policy.append((log_p, policy_entropy))
            rewards.append(self.scalar("world.reward_head", state))
            goes_on = sigmoid(-self.call("world.end_head", state).item())
            discounts.append(self.config.gamma * goes_on)
        values = [self.scalar(critic, state) for state in states]
        for k, (log_p, policy_entropy) in enumerate(policy):
            target = _lambda_return(rewards[k:], discounts[k:], values[k:], self.config.td_lambda)
            weight = self.case.fixed(math.prod(discounts[:k]))
            yield _Step(states[k], log_p, policy_entropy, weight, values[k], target)

    def _act(self, state, mask, noise):
        """The encoded action, its log probability, and the policy's entropy."""
        output = self.call("actor.mlp", self.case.fixed(state))
        if not self.discrete:
            action, log_p = squashed_sample(output, noise, self.case.config.min_std)
            return action, log_p, -log_p
        if not any(mask):
            output = [0.0] * self.actions
            mask = None
        if share := getattr(self.config, "uniform_mix", 0):
            legal = log_softmax(output, mask)
            mixed = {a: (1 - share) * math.exp(x) + share / len(legal) for a, x in legal.items()}
            output = [math.log(mixed.get(a, 1)) for a in range(self.actions)]
        index = gumbel_max(output, mask, noise)
        log_p = log_softmax(output, mask)[index]
        action = straight_through(self.case, index, softmax(output, mask))
        return action, log_p, entropy(output, mask)


class _Gaussian(_World):
    """A latent is one (mean, standard deviation) for each variable."""

    def width(self):
        return self.config.stochastic

    def latent(self, output):
        size = self.width()
        return [(output[i], _softplus(output[size + i]) + 0.1) for i in range(size)]

    def sample(self, latent, noise):
        return [centre + std * unit for (centre, std), unit in zip(latent, noise, strict=True)]

    def kl(self, posterior, prior):
        return sum(
            math.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5
            for (m, s), (n, t) in zip(posterior, prior, strict=True)
        )


class _Categorical(_World):
    """A latent is the probability of each class, for each variable."""

    def width(self):
        return self.config.stochastic * self.config.classes

    def latent(self, output):
        return [softmax(logits) for logits in output.reshape(-1, self.config.classes)]

    def sample(self, latent, noise):
        flags = []
        for p, uniform in zip(latent, noise.ravel(), strict=True):
            passed = sum(sum(p[: i + 1]) <= uniform for i in range(len(p) - 1))
            flags += straight_through(self.case, passed, p)
        return flags

    def kl(self, posterior, prior):
        return sum(
            q * math.log(q / p)
            for variable in zip(posterior, prior, strict=True)
            for q, p in zip(*variable, strict=True)
        )


class _Symlog(_Categorical):
    """DreamerV3's uniform mixture, symlog observations and two-hot scalars."""

    def latent(self, output):
        mix = self.config.uniform_mix
        classes = self.config.classes
        return [[(1 - mix) * p + mix / classes for p in row] for row in super().latent(output)]

    def squash(self, observation):
        return [_symlog(x) for x in observation]

    def _bins(self):
        reach = self.config.reach
        count = self.config.bins
        return [reach * (2 * i / (count - 1) - 1) for i in range(count)]

    def scalar(self, head, state):
        pairs = zip(softmax(self.call(head, state)), self._bins(), strict=True)
        return _symexp(sum(p * position for p, position in pairs))

    def error(self, head, state, target):
        bins = self._bins()
        log_p = log_softmax(self.call(head, state))
        x = clip(_symlog(target), bins[0], bins[-1])
        gap = bins[1] - bins[0]
        return -sum(max(0.0, 1 - abs(x - b) / gap) * log_p[i] for i, b in enumerate(bins))


def _lambda_return(rewards, discounts, values, decay):
    """Equation 6 of "Dream to Control": a mixture of n-step returns."""

    def n_step(n):
        terms = enumerate([*rewards[:n], values[n]])
        return sum(math.prod(discounts[:k]) * term for k, term in terms)

    horizon = len(rewards)
    shorter = sum((1 - decay) * decay ** (n - 1) * n_step(n) for n in range(1, horizon))
    return shorter + decay ** (horizon - 1) * n_step(horizon)


def _one_hot(index, count):
    return [float(i == index) for i in range(count)]


def _symlog(x):
    return math.copysign(math.log1p(abs(x)), x)


def _symexp(x):
    return math.copysign(math.expm1(abs(x)), x)


def _softplus(x):
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


def sigmoid(x):
    return math.exp(-_softplus(-x))


def binary_cross_entropy(logit, flag):
    return _softplus(-logit if flag else logit)
