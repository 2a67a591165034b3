"""Loss oracles for the algorithms that learn an ensemble of one-step models of the environment.

Those that learn a latent model are in `world_models`.
"""

import dataclasses
import math

import numpy as np

from tests.algorithms.oracles.actor_critic import _alpha, _q, sac, squashed_sample
from tests.algorithms.oracles.definitions import backup, mean, variance
from tests.algorithms.oracles.world_models import binary_cross_entropy, rows_of, sigmoid

HELD_OUT_EVERY = 11


def mve(case):
    """Feinberg et al. 2018, "Model-Based Value Expansion", with the TD-k trick."""
    critic = []
    for cell in case.cells:
        pairs = [(cell.observation, cell.action)]
        rewards = [cell.reward]
        going_on = [0.0 if cell.terminated else 1.0]
        state = cell.next_observation
        for _ in range(case.config.horizon):
            pairs.append((state, _act(case, "target_actor", state)))
            members = [member.step() for member in _predictions(case, *pairs[-1])]
            state, reward, goes_on = (mean(values) for values in zip(*members, strict=True))
            rewards.append(reward)
            going_on.append(goes_on)
        (last,) = _q(case, "target_critic", state, _act(case, "target_actor", state))
        errors = []
        for k, pair in enumerate(pairs if case.config.td_k else pairs[:1]):
            (q,) = _q(case, "critic", *pair)
            target = case.fixed(_expansion(case, rewards[k:], going_on[k:], last))
            errors.append(math.prod(going_on[:k]) * (q - target) ** 2)
        critic.append(mean(errors))
    return {"model": _model_loss(case), "critic": mean(critic), "actor": _actor_loss(case)}


def steve(case):
    """Buckman et al. 2018, "Sample-Efficient RL with Stochastic Ensemble Value Expansion"."""
    critic = []
    for cell in case.cells:
        candidates = [[] for _ in range(case.config.horizon + 1)]
        for member in range(case.config.members):
            state = cell.next_observation
            rewards = []
            going_on = []
            for targets in candidates:
                action = _act(case, "actor", state)
                for q in _q(case, "target_critic", state, action):
                    targets.append(backup(case, cell, _expansion(case, rewards, going_on, q)))
                state, reward, goes_on = _predictions(case, state, action)[member].step()
                rewards.append(reward)
                going_on.append(goes_on)
        weights = [1 / (variance(targets) + 1e-8) for targets in candidates]
        target = sum(w * mean(x) for w, x in zip(weights, candidates, strict=True)) / sum(weights)
        values = _q(case, "critic", cell.observation, cell.action)
        critic.append(sum((q - target) ** 2 for q in values))
    return {"model": _model_loss(case), "critic": mean(critic), "actor": _actor_loss(case)}


def mbpo(case):
    """Janner et al. 2019, "When to Trust Your Model": SAC on branches from real states."""
    cells = []
    critic = []
    for real in case.cells:
        if real.noise[0].item() < case.config.real_share:
            cell = real
            goes_on = 0.0 if real.terminated else 1.0
        else:
            imagined, goes_on = case.fixed(_branch(case, real))  # it is data, as a real one is
            cell = dataclasses.replace(real, **imagined, terminated=False)
        cell = dataclasses.replace(cell, noise=real.noise[2 + 3 * case.config.horizon_end :])
        cells.append(cell)
        output = case.call("actor.mlp", cell.next_observation)
        action, log_p = squashed_sample(output, cell.noise[0])
        soft = min(_q(case, "target_critic", cell.next_observation, action)) - _alpha(case) * log_p
        target = case.fixed(_expansion(case, [cell.reward], [goes_on], soft))
        values = _q(case, "critic", cell.observation, cell.action)
        critic.append(sum(0.5 * (q - target) ** 2 for q in values))
    # A cell cannot hold a probability of going on, which only the critic's loss needs.
    losses = sac(dataclasses.replace(case, cells=cells))
    return losses | {"model": _model_loss(case), "critic": mean(critic)}


def _branch(case, cell):
    """The fields of one transition imagined from the cell, and its probability of going on."""
    errors = case.weight("model.held_out_error")
    ranked = sorted(range(len(errors)), key=lambda member: errors[member])
    following = cell.observation
    for step in range(math.floor(cell.noise[1].item() * case.config.horizon_end) + 1):
        state = following
        for_action, for_member, for_outcome = cell.noise[2 + 3 * step : 5 + 3 * step]
        action, _ = squashed_sample(case.call("actor.mlp", state), for_action)
        member = ranked[math.floor(for_member.item() * case.config.elites)]
        following, reward, goes_on = _predictions(case, state, action)[member].step(for_outcome)
        if goes_on <= 0.5:
            break
    imagined = {"observation": state, "action": action, "next_observation": following}
    return imagined | {"reward": reward}, goes_on


@dataclasses.dataclass(frozen=True)
class _Prediction:
    """One member's Gaussian over the change of state and the reward, and its termination."""

    state: np.ndarray
    centre: np.ndarray
    log_variance: np.ndarray
    end_logit: float

    def step(self, noise=0.0):
        """The next state, the reward and the probability of going on; by default, the mean."""
        *change, reward = self.centre + np.exp(0.5 * self.log_variance) * noise
        return self.state + np.array(change), reward, sigmoid(-self.end_logit)

    def loss(self, cell):
        outcome = [*(cell.next_observation - cell.observation), cell.reward]
        terms = zip(outcome, self.centre, self.log_variance, strict=True)
        gaussian = mean(0.5 * ((x - m) ** 2 / math.exp(log_v) + log_v) for x, m, log_v in terms)
        return gaussian + binary_cross_entropy(self.end_logit, cell.terminated)


def _predictions(case, state, action):
    size = len(state) + 1
    members = []
    for row in case.call("model.mlp", [*state, *action]):
        log_variance = np.array([-10 + 12 * sigmoid(raw) for raw in row[size:-1]])
        members.append(_Prediction(state, row[:size], log_variance, row[-1]))
    return members


def _model_loss(case):
    losses = []
    for number, row in enumerate(rows_of(case)):
        cell = row.leaving
        if cell is not None and number % HELD_OUT_EVERY != HELD_OUT_EVERY - 1:
            members = _predictions(case, cell.observation, cell.action)
            losses.append(sum(member.loss(cell) for member in members))
    return mean(losses)


def _act(case, actor, state):
    return [math.tanh(x) for x in case.call(f"{actor}.mlp", state)]


def _actor_loss(case):
    states = [cell.observation for cell in case.cells]
    return -mean(mean(_q(case, "critic", state, _act(case, "actor", state))) for state in states)


def _expansion(case, rewards, going_on, last_value):
    """The discounted sum of the rewards and then the value, each as likely as it is reached."""
    terms = enumerate([*rewards, last_value])
    return sum(case.config.gamma**k * math.prod(going_on[:k]) * term for k, term in terms)
