"""Loss oracles for the algorithms that learn from a fixed set of transitions."""

import math
from dataclasses import replace

from tests.algorithms.oracles.actor_critic import (
    _q,
    _squared_errors,
    _taken,
    sac,
    squashed_sample,
    td3,
)
from tests.algorithms.oracles.definitions import (
    backup,
    choice,
    clip,
    greedy,
    log_softmax,
    logsumexp,
    mean,
    normal_log_density,
)
from tests.algorithms.oracles.estimators import state_value
from tests.algorithms.oracles.policy_gradient import _log_prob


def bc(case):
    """Behaviour cloning: maximum likelihood of the data's actions."""
    return {"actor": -mean(_log_prob(case, cell) for cell in case.cells)}


def td3_bc(case):
    """Fujimoto and Gu 2021, "A Minimalist Approach to Offline Reinforcement Learning"."""
    values = []
    distances = []
    for cell in case.cells:
        action = [math.tanh(x) for x in case.call("actor.mlp", cell.observation)]
        values.append(_q(case, "critic", cell.observation, action)[0])
        distances.append(_mean_squared_distance(action, cell.action))
    weight = case.fixed(case.config.alpha / mean(abs(q) for q in values))
    return {"critic": td3(case)["critic"], "actor": mean(distances) - weight * mean(values)}


def implicit_q(case):
    """Kostrikov et al. 2021, "Offline Reinforcement Learning with Implicit Q-Learning"."""
    tau = case.config.expectile
    advantages = []
    critic = []
    for cell in case.cells:
        q = min(_q(case, "target_critic", cell.observation, _taken(cell)))
        advantages.append(q - case.call("value.mlp", cell.observation).item())
        next_value = case.call("value.mlp", cell.next_observation).item()
        critic.append(_squared_errors(case, cell, next_value))
    return {
        "value": mean((1 - tau if u < 0 else tau) * u**2 for u in advantages),
        "critic": mean(critic),
        "actor": _weighted_regression(case, advantages, temperature=1 / case.config.beta),
    }


def awr(case):
    """Peng et al. 2019, "Advantage-Weighted Regression", on sequences of one step."""
    advantages = []
    for cell in case.cells:
        next_value = case.call("target_critic.mlp", cell.next_observation).item()
        advantages.append(backup(case, cell, next_value) - state_value(case, cell.observation))
    return {
        "critic": mean(x**2 for x in advantages),
        "actor": _weighted_regression(case, advantages, temperature=case.config.beta),
    }


def _weighted_regression(case, advantages, temperature):
    """Unlike in the papers, advantages can count in their root mean square."""
    advantages = case.fixed(advantages)
    scale = 1
    if case.config.normalize_advantage:
        rms = math.sqrt(mean(x**2 for x in advantages))
        scale = max(rms, case.config.advantage_floor) + 1e-8
    losses = []
    for cell, advantage in zip(case.cells, advantages, strict=True):
        weight = min(math.exp(advantage / (scale * temperature)), case.config.max_weight)
        losses.append(-weight * _log_prob(case, cell))
    return mean(losses)


def cql_discrete(case):
    """Kumar et al. 2020, "Conservative Q-Learning for Offline ...", equation 4, on Double DQN."""
    penalties = []
    errors = []
    for cell in case.cells:
        values = case.call("q.mlp", cell.observation)
        picked = greedy(case.call("q.mlp", cell.next_observation), cell.next_mask)
        target = backup(case, cell, case.call("target_q.mlp", cell.next_observation)[picked])
        errors.append((target - values[choice(cell)]) ** 2 / 2)
        penalties.append(logsumexp(values, cell.mask) - values[choice(cell)])
    return {"q": mean(errors) + case.config.conservatism * mean(penalties)}


def cql_continuous(case):
    """CQL(H) on SAC. Appendix F's estimate also takes proposals from the next state's policy."""
    temperature = case.config.penalty_temperature
    critic = []
    for cell in case.cells:
        for_target, uniform, here, there, _ = cell.noise
        output = case.call("actor.mlp", cell.observation)
        next_output = case.call("actor.mlp", cell.next_observation)
        next_action, _ = squashed_sample(next_output, for_target)
        next_value = min(_q(case, "target_critic", cell.next_observation, next_action))
        proposals = [([2 * u - 1 for u in row], len(row) * math.log(0.5)) for row in uniform]
        proposals += [squashed_sample(output, row) for row in here]
        proposals += [squashed_sample(next_output, row) for row in there]
        assert len(proposals) == 3 * case.config.samples
        penalty = 0.0
        for member, q in enumerate(_q(case, "critic", cell.observation, cell.action)):
            terms = [
                _q(case, "critic", cell.observation, action)[member] / temperature - log_density
                for action, log_density in proposals
            ]
            penalty += temperature * (logsumexp(terms) - math.log(len(terms))) - q
        error = 0.5 * _squared_errors(case, cell, next_value)
        critic.append(error + case.config.conservatism * penalty)
    as_sac = [replace(cell, noise=[cell.noise[0], cell.noise[-1]]) for cell in case.cells]
    return sac(replace(case, cells=as_sac)) | {"critic": mean(critic)}


def bcq_discrete(case):
    """Fujimoto et al. 2019, "Benchmarking Batch Deep Reinforcement Learning Algorithms"."""
    losses = []
    for cell in case.cells:
        next_logits = case.call("behaviour.mlp", cell.next_observation)
        log_ps = log_softmax(next_logits, cell.next_mask)
        top = max(log_ps.values())
        # Equality passes, so that a threshold of 1 leaves the likeliest choice: imitation.
        allowed = [
            a in log_ps and math.exp(log_ps[a] - top) >= case.config.threshold
            for a in range(len(next_logits))
        ]
        picked = greedy(case.call("q.mlp", cell.next_observation), allowed)
        target = backup(case, cell, case.call("target_q.mlp", cell.next_observation)[picked])
        error = (target - case.call("q.mlp", cell.observation)[choice(cell)]) ** 2 / 2
        logits = case.call("behaviour.mlp", cell.observation)
        cost = case.config.logit_cost * mean(x**2 for x in logits)
        losses.append(error - log_softmax(logits, cell.mask)[choice(cell)] + cost)
    return {"total": mean(losses)}


def bcq_continuous(case):
    """Fujimoto et al. 2019, "Off-Policy Deep Reinforcement Learning without Exploration"."""
    config = case.config

    def decode(observation, latent):
        return [math.tanh(x) for x in case.call("vae.decoder", [*observation, *latent])]

    def propose(perturber, observation, noise):
        action = decode(observation, [clip(unit, -0.5, 0.5) for unit in noise])
        pairs = zip(action, case.call(perturber, [*observation, *action]), strict=True)
        return [clip(x + config.perturbation * math.tanh(shift), -1, 1) for x, shift in pairs]

    vae = []
    critic = []
    actor = []
    for cell in case.cells:
        for_vae, candidates, for_actor = cell.noise
        assert candidates.shape == (config.samples, 2 * len(cell.action))
        posterior = _normals(case.call("vae.encoder", [*cell.observation, *cell.action]), -4, 15)
        pairs = zip(posterior, for_vae, strict=True)
        latent = [centre + math.exp(log_std) * unit for (centre, log_std), unit in pairs]
        error = _mean_squared_distance(decode(cell.observation, latent), cell.action)
        vae.append(error + 0.5 * mean(_normal_kl(normal, (0.0, 0.0)) for normal in posterior))

        values = []
        for noise in candidates:
            action = propose("target_perturber", cell.next_observation, noise)
            twins = _q(case, "target_critic", cell.next_observation, action)
            values.append(config.pessimism * min(twins) + (1 - config.pessimism) * max(twins))
        critic.append(_squared_errors(case, cell, max(values)))

        action = propose("perturber", cell.observation, for_actor)
        actor.append(-_q(case, "critic", cell.observation, action)[0])
    return {"vae": mean(vae), "critic": mean(critic), "actor": mean(actor)}


def brac(case):
    """Wu et al. 2019, "Behavior Regularized Offline Reinforcement Learning", with an exact KL."""

    def normals(network, observation):
        return _normals(case.call(f"{network}.mlp", observation), -10, 2)

    def penalty(observation):
        pairs = zip(normals("actor", observation), normals("behaviour", observation), strict=True)
        return case.config.alpha * sum(_normal_kl(p, q) for p, q in pairs)

    def lowest_q(network, observation, noise):
        action, _ = squashed_sample(case.call("actor.mlp", observation), noise)
        return min(_q(case, network, observation, action))

    behaviour = []
    critic = []
    actor = []
    for cell in case.cells:
        for_target, for_actor = cell.noise
        log_prob = 0.0
        for x, normal in zip(cell.action, normals("behaviour", cell.observation), strict=True):
            inside = clip(x, -0.999, 0.999)
            log_prob += normal_log_density(math.atanh(inside), *normal) - math.log(1 - inside**2)
        behaviour.append(-log_prob)

        next_value = lowest_q("target_critic", cell.next_observation, for_target)
        if case.config.value_penalty:
            next_value -= penalty(cell.next_observation)
        critic.append(_squared_errors(case, cell, next_value))
        actor.append(penalty(cell.observation) - lowest_q("critic", cell.observation, for_actor))
    return {"behaviour": mean(behaviour), "critic": mean(critic), "actor": mean(actor)}


def _mean_squared_distance(first, second):
    return mean((x - y) ** 2 for x, y in zip(first, second, strict=True))


def _normals(output, low, high):
    """Each component's (mean, clamped log std), from an output that lists the means first."""
    count = len(output) // 2
    return [(output[i], clip(output[count + i], low, high)) for i in range(count)]


def _normal_kl(p, q):
    """KL(p || q) for two normals, each a (mean, log std)."""
    p_centre, p_log_std = p
    q_centre, q_log_std = q
    second_moment = math.exp(2 * p_log_std) + (p_centre - q_centre) ** 2
    return q_log_std - p_log_std + second_moment / (2 * math.exp(2 * q_log_std)) - 0.5
