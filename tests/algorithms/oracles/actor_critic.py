"""Loss oracles for the algorithms that have an actor and a critic."""

import math

import numpy as np

from tests.algorithms.oracles.definitions import (
    backup,
    choice,
    continues,
    entropy,
    legal,
    log_softmax,
    mean,
    normal_log_density,
)


def ppo(case):
    """Schulman et al. 2017, "Proximal Policy Optimization Algorithms", equations 7 and 9."""
    config = case.config
    advantages = [_gae(case, t) for t in range(len(case.cells))]
    centre = mean(advantages)
    spread = math.sqrt(mean((advantage - centre) ** 2 for advantage in advantages))
    losses = []
    for t, (cell, advantage) in enumerate(zip(case.cells, advantages, strict=True)):
        value = case.call("critic.mlp", cell.observation)[0]
        target = value + advantage
        for name, expected in (("advantage", advantage), ("target", target)):
            stored = cell.extras[name].item()
            message = f"The {name} of cell {t} is {stored}, not {expected}."
            assert math.isclose(stored, expected, rel_tol=2e-4, abs_tol=1e-5), message
        log_prob, policy_entropy = _log_prob_and_entropy(case, cell)
        ratio = math.exp(log_prob - cell.extras["log_prob"].item())
        clipped = min(max(ratio, 1 - config.clip), 1 + config.clip)
        standard = (advantage - centre) / (spread + 1e-8)
        losses.append(
            -min(ratio * standard, clipped * standard)
            + config.value_coef * (value - target) ** 2
            - config.entropy_coef * policy_entropy
        )
    return {"total": mean(losses)}


def _gae(case, start):
    """Schulman et al. 2016, "Generalized Advantage Estimation": a discounted sum of TD errors."""
    decay = case.config.gamma * case.config.gae_lambda
    total = 0.0
    for t in range(start, len(case.cells)):
        cell = case.cells[t]
        target = backup(case, cell, case.call("critic.mlp", cell.next_observation)[0])
        total += decay ** (t - start) * (target - case.call("critic.mlp", cell.observation)[0])
        if not continues(case, t):
            break
    return total


def _log_prob_and_entropy(case, cell):
    output = case.call("actor.mlp", cell.observation)
    if _is_discrete(cell):
        return log_softmax(output, cell.mask)[choice(cell)], entropy(output, cell.mask)
    log_prob = total_entropy = 0.0
    for x, centre, log_std in zip(cell.action, output, case.weight("actor.log_std"), strict=True):
        log_prob += normal_log_density(x, centre, log_std)
        total_entropy += 0.5 * math.log(2 * math.pi * math.e) + log_std
    return log_prob, total_entropy


def _is_discrete(cell):
    """A choice is one index, and a continuous action has two components."""
    return len(cell.action) == 1


def sac(case):
    """Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications".

    Discrete actions follow Christodoulou 2019, "Soft Actor-Critic for Discrete Action Settings".
    """
    log_alpha = case.weight("temperature.log_alpha")[0]
    critic, actor, temperature = [], [], []
    for cell in case.cells:
        terms = _discrete_sac if _is_discrete(cell) else _continuous_sac
        predictions, value, next_value, surplus = terms(case, cell, math.exp(log_alpha))
        target = backup(case, cell, next_value)
        critic.append(sum(0.5 * (q - target) ** 2 for q in predictions))
        actor.append(-value)
        temperature.append(log_alpha * surplus)
    return {"critic": mean(critic), "actor": mean(actor), "alpha": mean(temperature)}


def _continuous_sac(case, cell, alpha):
    """Both critics' Q, the soft values of this state and the next, and the entropy surplus."""

    def twins(critic, observation, action):
        return [row[0] for row in case.call(critic, np.concatenate([observation, action]))]

    next_action, next_log_prob = _squashed_sample(case, cell.next_observation, cell.noise[0])
    next_q = min(twins("target_critic.mlp", cell.next_observation, next_action))
    action, log_prob = _squashed_sample(case, cell.observation, cell.noise[1])
    q = min(twins("critic.mlp", cell.observation, action))
    return (
        twins("critic.mlp", cell.observation, cell.action),
        q - alpha * log_prob,
        next_q - alpha * next_log_prob,
        -log_prob - case.config.entropy_per_dimension * len(action),
    )


def _squashed_sample(case, observation, noise):
    """An action and its log density, by the change of variables in the paper's appendix C."""
    output = case.call("actor.mlp", observation)
    action, log_prob = [], 0.0
    for i, unit in enumerate(noise):
        log_std = min(max(output[len(noise) + i], -10), 2)
        u = output[i] + math.exp(log_std) * unit
        action.append(math.tanh(u))
        slope = math.cosh(u) ** -2  # equals 1 - tanh(u)^2, which would round to 0 for a large u
        log_prob += normal_log_density(u, output[i], log_std) - math.log(slope)
    return action, log_prob


def _discrete_sac(case, cell, alpha):
    """The terms of `_continuous_sac`, with exact expectations in place of samples."""

    def soft_value(critic, observation, mask):
        first, second = case.call(critic, observation)
        total = 0.0
        for a, log_p in log_softmax(case.call("actor.mlp", observation), mask).items():
            total += math.exp(log_p) * (min(first[a], second[a]) - alpha * log_p)
        return total

    logits = case.call("actor.mlp", cell.observation)
    wanted = case.config.entropy_fraction * math.log(len(legal(cell.mask, len(logits))))
    return (
        [row[choice(cell)] for row in case.call("critic.mlp", cell.observation)],
        soft_value("critic.mlp", cell.observation, cell.mask),
        soft_value("target_critic.mlp", cell.next_observation, cell.next_mask),
        entropy(logits, cell.mask) - wanted,
    )
