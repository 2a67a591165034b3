"""Loss oracles for the algorithms that learn an actor and a critic from replayed transitions."""

import math

from tests.algorithms.oracles.batch_renorm import training_pass
from tests.algorithms.oracles.definitions import (
    backup,
    choice,
    clip,
    entropy,
    greedy,
    huber,
    is_discrete,
    legal,
    log_softmax,
    mean,
    normal_log_density,
    softmax,
    straight_through,
)


def sac(case):
    """Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications".

    Discrete actions follow Christodoulou 2019, "Soft Actor-Critic for Discrete Action Settings".
    """
    critic = []
    for cell in case.cells:
        next_value = 0.0
        for p, action, log_p in _next_outcomes(case, cell):
            q = min(_q(case, "target_critic", cell.next_observation, action))
            next_value += p * (q - _alpha(case) * log_p)
        critic.append(0.5 * _squared_errors(case, cell, next_value))
    return {"critic": mean(critic), **_actor_and_alpha(case, _actor_outputs(case), min)}


def tqc(case):
    """Kuznetsov et al. 2020, "Controlling Overestimation Bias with Truncated Mixture ..."."""
    count = case.config.quantiles
    kept = case.config.critics * (count - case.config.dropped)
    critic = []
    for cell in case.cells:
        output = case.call("actor.mlp", cell.next_observation)
        if is_discrete(cell):
            action = gumbel_max(output, cell.next_mask, cell.noise[0])
            bonus = _alpha(case) * entropy(output, cell.next_mask)
        else:
            action, log_p = squashed_sample(output, cell.noise[0])
            bonus = -_alpha(case) * log_p
        pooled = sorted(_q(case, "target_critic", cell.next_observation, action))
        targets = [backup(case, cell, z + bonus) for z in pooled[:kept]]
        total = 0.0
        for i, prediction in enumerate(_q(case, "critic", cell.observation, _taken(cell))):
            tau = (i % count + 0.5) / count
            errors = [target - prediction for target in targets]
            total += mean((1 - tau if u < 0 else tau) * huber(u) for u in errors) / count
        critic.append(total)
    return {"critic": mean(critic), **_actor_and_alpha(case, _actor_outputs(case), mean)}


def crossq(case):
    """Bhatt et al. 2024, "CrossQ": SAC without targets, where both states share a critic pass.

    A network uses batch statistics in its own loss, and running ones in the other's.
    """
    cells = case.cells
    discrete = is_discrete(case.cells[0])
    following = [_next_outcomes(case, cell) for cell in cells]
    rows = [_critic_input(cell.observation, _taken(cell)) for cell in cells]
    for cell, outcomes in zip(cells, following, strict=True):
        _, action, _ = outcomes[0]  # the only sample, or a choice, which is no part of the input
        rows.append(_critic_input(cell.next_observation, action))
    twins = [training_pass(case, "critic.mlp", rows, member) for member in range(2)]

    def q(row, action):
        return [twin[row][action if discrete else 0] for twin in twins]

    critic = []
    for t, cell in enumerate(cells):
        next_value = 0.0
        for p, action, log_p in following[t]:
            next_value += p * (min(q(len(cells) + t, action)) - _alpha(case) * log_p)
        target = backup(case, cell, next_value)
        critic.append(sum(0.5 * (x - target) ** 2 for x in q(t, _taken(cell))))
    outputs = training_pass(case, "actor.mlp", [cell.observation for cell in cells])
    return {"critic": mean(critic), **_actor_and_alpha(case, outputs, min)}


def _alpha(case):
    return math.exp(case.weight("bonus.temperature.log_alpha").item())


def _wanted_entropy(case, cell, output):
    if is_discrete(cell):
        return case.config.entropy_fraction * math.log(len(legal(cell.mask, len(output))))
    return case.config.entropy_per_dimension * len(cell.action)


def _actor_and_alpha(case, outputs, combine):
    """SAC's losses for the actor and the temperature. `combine` makes one Q of the critics'."""
    actor = []
    surplus = []
    for cell, output in zip(case.cells, outputs, strict=True):
        expected_q = policy_entropy = 0.0
        for p, action, log_p in _outcomes(cell, output, cell.mask, draw=1):
            expected_q += p * combine(_q(case, "critic", cell.observation, action))
            policy_entropy -= p * log_p
        actor.append(-expected_q - _alpha(case) * policy_entropy)
        surplus.append(policy_entropy - _wanted_entropy(case, cell, output))
    return {"actor": mean(actor), "alpha": math.log(_alpha(case)) * case.fixed(mean(surplus))}


def sac_v(case):
    """Haarnoja et al. 2018, "Soft Actor-Critic: Off-Policy Maximum Entropy ...", section 4.2."""
    return _with_value_network(case, lambda log_p: log_p)


def tac(case):
    """Lee et al. 2019, "Tsallis Reinforcement Learning": `sac_v` with the q-logarithm."""
    q = case.config.entropic_index
    return _with_value_network(case, lambda log_p: (math.exp(log_p) ** (q - 1) - 1) / (q - 1))


def _with_value_network(case, penalty):
    critic = []
    value = []
    actor = []
    surplus = []
    alpha = case.fixed(_alpha(case)) if case.config.learn_alpha else case.config.alpha
    for cell, output in zip(case.cells, _actor_outputs(case), strict=True):
        soft_value = policy_entropy = 0.0
        for p, action, log_p in _outcomes(cell, output, cell.mask, draw=0):
            q = min(_q(case, "critic", cell.observation, action))
            soft_value += p * (q - alpha * penalty(log_p))
            policy_entropy -= p * log_p
        surplus.append(policy_entropy - _wanted_entropy(case, cell, output))
        next_value = case.call("target_value.mlp", cell.next_observation).item()
        critic.append(0.5 * _squared_errors(case, cell, next_value))
        value.append(0.5 * (case.call("value.mlp", cell.observation).item() - soft_value) ** 2)
        actor.append(-soft_value)
    losses = {"critic": mean(critic), "value": mean(value), "actor": mean(actor)}
    if case.config.learn_alpha:  # unlike in the papers, tuned on the Shannon entropy as in `sac`
        losses["alpha"] = math.log(_alpha(case)) * case.fixed(mean(surplus))
    return losses


def dpg(case):
    """Silver et al. 2014, "Deterministic Policy Gradient Algorithms", equations 16 to 18."""
    return _deterministic(case, "actor", "critic")


def ddpg(case):
    """Lillicrap et al. 2016, "Continuous Control with Deep Reinforcement Learning"."""
    return _deterministic(case, "target_actor", "target_critic")


def td3(case):
    """Fujimoto et al. 2018, "Addressing Function Approximation Error", algorithm 1."""
    sigma = case.config.smoothing
    bound = case.config.smoothing_clip

    def smooth(cell, action):
        pairs = zip(action, cell.noise[0], strict=True)
        return [clip(x + clip(sigma * unit, -bound, bound), -1, 1) for x, unit in pairs]

    return _deterministic(case, "target_actor", "target_critic", smooth)


def _deterministic(case, next_actor, next_critic, smooth=lambda cell, action: action):
    """The target takes the least of the critics, and the actor climbs the first."""
    critic = []
    actor = []
    for cell, output in zip(case.cells, _actor_outputs(case), strict=True):
        next_output = case.call(f"{next_actor}.mlp", cell.next_observation)
        if is_discrete(cell):
            next_action = greedy(next_output, cell.next_mask)
            sample = gumbel_softmax(case, output, cell.mask, cell.noise[0])
            q = sum(x * _q(case, "critic", cell.observation, a)[0] for a, x in enumerate(sample))
            cost = case.config.logit_cost * mean(x**2 for x in output)
        else:
            next_action = smooth(cell, [math.tanh(x) for x in next_output])
            q = _q(case, "critic", cell.observation, [math.tanh(x) for x in output])[0]
            cost = 0.0
        next_value = min(_q(case, next_critic, cell.next_observation, next_action))
        critic.append(_squared_errors(case, cell, next_value))
        actor.append(cost - q)
    return {"critic": mean(critic), "actor": mean(actor)}


def _taken(cell):
    """In this file an action is an int for a choice, or else a sequence of components."""
    return choice(cell) if is_discrete(cell) else cell.action


def _critic_input(observation, action):
    return [*observation] if isinstance(action, int) else [*observation, *action]


def _q(case, critic, observation, action):
    """Every member's Q in one list; or, for TQC, every member's quantiles."""
    rows = case.call(f"{critic}.mlp", _critic_input(observation, action))
    if isinstance(action, int):
        width = getattr(case.config, "quantiles", 1)
        rows = [row[action * width : (action + 1) * width] for row in rows]
    return [x for row in rows for x in row]


def _squared_errors(case, cell, next_value):
    target = backup(case, cell, next_value)
    return sum((q - target) ** 2 for q in _q(case, "critic", cell.observation, _taken(cell)))


def _actor_outputs(case):
    return [case.call("actor.mlp", cell.observation) for cell in case.cells]


def _outcomes(cell, output, mask, draw):
    """The (weight, action, log probability) of an expectation: each choice, or one sample."""
    if is_discrete(cell):
        return [(math.exp(log_p), a, log_p) for a, log_p in log_softmax(output, mask).items()]
    return [(1.0, *squashed_sample(output, cell.noise[draw]))]


def _next_outcomes(case, cell):
    return _outcomes(cell, case.call("actor.mlp", cell.next_observation), cell.next_mask, draw=0)


def squashed_sample(output, noise, min_std=0.0):
    """An action and its log density, by the change of variables in SAC's appendix C."""
    action = []
    log_prob = 0.0
    for i, unit in enumerate(noise):
        log_std = math.log(math.exp(clip(output[len(noise) + i], -10, 2)) + min_std)
        u = output[i] + math.exp(log_std) * unit
        action.append(math.tanh(u))
        slope = math.cosh(u) ** -2  # equals 1 - tanh(u)^2, which would round to 0 for a large u
        log_prob += normal_log_density(u, output[i], log_std) - math.log(slope)
    return action, log_prob


def _with_gumbel_noise(logits, uniform):
    pairs = zip(logits, uniform.ravel(), strict=True)
    return [logit - math.log(-math.log(u)) for logit, u in pairs]


def gumbel_max(logits, mask, uniform):
    return greedy(_with_gumbel_noise(logits, uniform), mask)


def gumbel_softmax(case, logits, mask, uniform):
    """Jang et al. 2017, section 2.2: a one-hot sample with the gradient of its relaxation."""
    scores = _with_gumbel_noise(logits, uniform)
    relaxed = softmax([score / case.config.gumbel_temperature for score in scores], mask)
    return straight_through(case, greedy(scores, mask), relaxed)
