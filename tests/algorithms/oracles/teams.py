"""Loss oracles for the algorithms that learn from whole teams."""

import math
from functools import partial

from tests.algorithms.oracles.actor_critic import gumbel_softmax, squashed_sample
from tests.algorithms.oracles.definitions import (
    best,
    clip,
    continues,
    entropy,
    legal,
    log_softmax,
    mean,
    normal_log_density,
    rest_of_episode,
    softmax,
)
from tests.algorithms.oracles.policy_gradient import standardised
from tests.algorithms.oracles.team_definitions import (
    AGENTS,
    CHOICES,
    COMPONENTS,
    INDEX,
    ROLE,
    after,
    agreed_q,
    backup,
    before,
    counterfactuals,
    greedy_actions,
    is_discrete,
    outputs,
    reward,
    state_and_actions,
    taken,
    team_of,
    teams,
)

Q = "q.heads.{}.mlp"
TARGET_Q = "target_q.heads.{}.mlp"
ACTORS = "actors.{}.mlp"
HEADS = 4
WIDTH = 32


def vdn(case):
    """Sunehag et al. 2018, "Value-Decomposition Networks For Cooperative Multi-Agent Learning"."""

    def total(copy, moment, actions):
        return sum(_utilities(case, copy, moment, actions).values())

    return _double_q(case, total)


def qmix(case):
    """Rashid et al. 2018, "QMIX: Monotonic Value Function Factorisation", figure 2."""

    def total(copy, moment, actions):
        q = _utilities(case, copy, moment, actions)
        first, first_bias, second, second_bias = _mixer(
            case, copy, moment, "first", "first_bias", "second", "second_bias"
        )
        mixed = second_bias[0]
        share = 1 / WIDTH if case.config.mixer_norm else 1  # the manual's departure
        for unit in range(WIDTH):
            x = first_bias[unit] + sum(abs(_part(first, AGENTS.index(i))[unit]) * q[i] for i in q)
            mixed += share * abs(second[unit]) * (x if x > 0 else math.expm1(x))
        return mixed

    return _double_q(case, total)


def qatten(case):
    """Yang et al. 2020, "Qatten: A General Framework for Cooperative Multiagent ..."."""

    def total(copy, moment, actions):
        q = _utilities(case, copy, moment, actions)
        query, weights, constant = _mixer(case, copy, moment, "query", "weights", "constant")
        keys = outputs(case, copy + "mixer.keys.{}", moment)
        mixed = constant[0]
        for head in range(HEADS):
            scores = [sum(_part(query, head) * _part(keys[i], head)) / math.sqrt(WIDTH) for i in q]
            shares = zip(softmax(scores), q.values(), strict=True)
            mixed += abs(weights[head]) * sum(share * x for share, x in shares)
        return mixed

    return _double_q(case, total)


def qplex(case):
    """Wang et al. 2021, "QPLEX: Duplex Dueling Multi-Agent Q-Learning", equations 7 to 10.

    As in the authors' code, no gradient flows through an agent's transformed advantage.
    """

    def total(copy, moment, actions):
        weights, biases, by_state, by_head = _mixer(
            case, copy, moment, "weights", "biases", "by_state", "by_head"
        )
        by_action = case.call(f"{copy}mixer.by_action", state_and_actions(case, moment, actions))
        mixed = sum(biases)
        for agent, q in outputs(case, copy + Q, moment).items():
            i = AGENTS.index(agent)
            value = best(q, moment.masks[agent])
            heads = zip(_part(by_action, i, HEADS), _part(by_state, i, HEADS), by_head, strict=True)
            importance = sum(_sigmoid(x) * _sigmoid(y) * abs(z) for x, y, z in heads)
            utility = abs(weights[i]) * q[actions[agent]]
            advantage = utility - abs(weights[i]) * value
            mixed += utility + (importance - 1) * case.fixed(advantage)
        return mixed

    return _double_q(case, total)


def _double_q(case, total):
    """`total` gives the team's Q by the online networks (copy "") or by the "target_" ones."""

    def value(moment):
        return total("target_", moment, greedy_actions(case, Q, moment))

    errors = [total("", before(x), taken(case, x)) - backup(case, x, value) for x in case.cells]
    return {"q": mean(error**2 for error in errors)}


def _utilities(case, copy, moment, actions):
    return {agent: q[actions[agent]] for agent, q in outputs(case, copy + Q, moment).items()}


def _mixer(case, copy, moment, *names):
    return [case.call(f"{copy}mixer.{name}", moment.state) for name in names]


def _part(row, index, width=WIDTH):
    return row[index * width : (index + 1) * width]


def _sigmoid(x):
    return 1 / (1 + math.exp(-x))


def qtran_base(case):
    """Son et al. 2019, "QTRAN: Learning to Factorize with Transformation", section 3.3."""

    def joint(network, moment, actions):
        return case.call(f"{network}.mlp", state_and_actions(case, moment, actions)).item()

    def td_and_other(moment, actions, target):
        q = joint("joint", moment, actions)
        return (q - target) ** 2, min(_slack(case, moment, actions, q), 0) ** 2

    return _qtran(case, joint, td_and_other)


def qtran_alt(case):
    """Son et al. 2019, section 3.4: each agent's least slack is 0, whatever the others do."""

    def td_and_other(moment, actions, target):
        td = []
        other = []
        for agent, action in actions.items():
            q = counterfactuals(case, "joint", moment, actions, agent)
            choices = legal(moment.masks[agent], CHOICES)
            td.append((q[action] - target) ** 2)
            other.append(min(_slack(case, moment, actions | {agent: a}, q[a]) for a in choices))
        return mean(td), mean(x**2 for x in other)

    return _qtran(case, partial(agreed_q, case), td_and_other)


def _qtran(case, joint, td_and_other):
    def value(moment):
        return joint("target_joint", moment, greedy_actions(case, TARGET_Q, moment))

    losses = []
    for cell in case.cells:
        moment = before(cell)
        td, other = td_and_other(moment, taken(case, cell), backup(case, cell, value))
        actions = greedy_actions(case, Q, moment)
        optimal = _slack(case, moment, actions, joint("joint", moment, actions)) ** 2
        losses.append(td + case.config.optimal_coef * optimal + case.config.other_coef * other)
    return {"q": mean(losses)}


def _slack(case, moment, actions, joint_q):
    """The left side of theorem 1's conditions. Section 3.3 holds the joint Q fixed in it."""
    summed = sum(_utilities(case, "", moment, actions).values())
    return summed - case.fixed(joint_q) + case.call("gap.mlp", moment.state).item()


def maddpg(case):
    """Lowe et al. 2017, "Multi-Agent Actor-Critic for Mixed Cooperative-Competitive ..."."""

    def value(team, moment):
        if is_discrete(case):
            actions = greedy_actions(case, "target_" + ACTORS, moment)
        else:
            rows = outputs(case, "target_" + ACTORS, moment)
            actions = {agent: [math.tanh(x) for x in row] for agent, row in rows.items()}
        return _team_q(case, "target_critic", team, moment, actions)[0]

    critic = []
    actor = []
    for cell in case.cells:
        critic.append(_squared_errors(case, cell, value))
        for agent, output in outputs(case, ACTORS, before(cell)).items():
            if is_discrete(case):
                action = gumbel_softmax(
                    case, output, cell.masks[agent], _noise(cell, agent, draw=0)
                )
                cost = case.config.logit_cost * mean(x**2 for x in output)
            else:
                action = [math.tanh(x) for x in output]
                cost = 0.0
            actions = taken(case, cell) | {agent: action}
            (q,) = _team_q(case, "critic", team_of(case, agent), before(cell), actions)
            actor.append(cost - q)
    return {"critic": mean(critic), "actor": mean(actor)}


def masac(case):
    """The actors of Haarnoja et al. 2018, "Soft Actor-Critic", under MADDPG's critics."""
    log_alphas = case.weight("temperature.log_alpha")

    def sample(cell, draw, moment):
        """Each agent's action, and its entropy or an estimate of that."""
        actions = {}
        entropies = {}
        for agent, output in outputs(case, ACTORS, moment).items():
            noise = _noise(cell, agent, draw)
            mask = moment.masks[agent]
            if is_discrete(case):
                actions[agent] = gumbel_softmax(case, output, mask, noise)
                entropies[agent] = entropy(output, mask)
            else:
                actions[agent], log_p = squashed_sample(output, noise)
                entropies[agent] = -log_p
        return actions, entropies

    def soft_value(critic, cell, draw, team, moment):
        actions, entropies = sample(cell, draw, moment)
        members = [agent for agent in moment.agents if team_of(case, agent) == team]
        # An actor climbs its own team's value, and takes the other teams' actions as given.
        actions = {x: a if x in members else case.fixed(a) for x, a in actions.items()}
        bonus = sum(math.exp(log_alphas[ROLE[agent]]) * entropies[agent] for agent in members)
        return min(_team_q(case, critic, team, moment, actions)) + bonus

    critic = []
    actor = []
    alpha = []
    for cell in case.cells:
        moment = before(cell)
        every_team = range(len(teams(case)))
        next_value = partial(soft_value, "target_critic", cell, 0)
        critic.append(0.5 * _squared_errors(case, cell, next_value))
        actor.append(-sum(soft_value("critic", cell, 1, team, moment) for team in every_team))
        for agent, policy_entropy in sample(cell, 1, moment)[1].items():
            if is_discrete(case):
                choices = legal(cell.masks[agent], CHOICES)
                wanted = case.config.entropy_fraction * math.log(len(choices))
            else:
                wanted = case.config.entropy_per_dimension * COMPONENTS
            alpha.append(log_alphas[ROLE[agent]] * case.fixed(policy_entropy - wanted))
    return {"critic": mean(critic), "actor": mean(actor), "alpha": mean(alpha)}


def _noise(cell, agent, draw):
    """Each round of sampling makes one draw for each role."""
    return cell.noise[draw * len(set(ROLE.values())) + ROLE[agent]][INDEX[agent]]


def _team_q(case, critic, team, moment, actions):
    """Each twin's Q for the team."""
    rows = case.call(f"{critic}.mlp", state_and_actions(case, moment, actions))
    return [row[0] for row in rows[team :: len(teams(case))]]


def _squared_errors(case, cell, value):
    total = 0.0
    for team in range(len(teams(case))):
        target = backup(case, cell, partial(value, team), team)
        twins = _team_q(case, "critic", team, before(cell), taken(case, cell))
        total += sum((q - target) ** 2 for q in twins)
    return total


def mappo(case):
    """Yu et al. 2022, "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games"."""
    config = case.config
    cells = case.cells

    def value(team, moment):
        return case.call("critic", moment.state)[team][0]

    critic = 0.0
    objectives = []
    for team, members in enumerate(teams(case)):
        values = [value(team, before(cell)) for cell in cells]
        backups = [backup(case, cell, partial(value, team), team) for cell in cells]
        advantages = []
        decay = config.gamma * config.gae_lambda
        for start in range(len(cells)):
            steps = rest_of_episode(case, start)
            advantages.append(sum(decay ** (t - start) * (backups[t] - values[t]) for t in steps))
        targets = case.fixed([v + x for v, x in zip(values, advantages, strict=True)])
        advantages = case.fixed(advantages)
        _check_stored(case, "advantage", advantages, team)
        _check_stored(case, "target", targets, team)
        critic += mean((v - target) ** 2 for v, target in zip(values, targets, strict=True))
        for cell, advantage in zip(cells, standardised(advantages), strict=True):
            for agent in (x for x in members if x in cell.actions):
                log_p, policy_entropy = _log_prob_and_entropy(case, cell, agent)
                ratio = math.exp(log_p - cell.log_probs[agent])
                clipped = clip(ratio, 1 - config.clip, 1 + config.clip)
                surrogate = min(ratio * advantage, clipped * advantage)
                objectives.append(surrogate + config.entropy_coef * policy_entropy)
    return {"critic": critic, "actor": -mean(objectives)}


def coma(case):
    """Foerster et al. 2018, "Counterfactual Multi-Agent Policy Gradients", equation 4."""
    targets = case.fixed([_lambda_return(case, t) for t in range(len(case.cells))])
    _check_stored(case, "target", targets)
    critic = []
    objectives = []
    for cell, target in zip(case.cells, targets, strict=True):
        actions = taken(case, cell)
        for agent, logits in outputs(case, ACTORS, before(cell)).items():
            q = counterfactuals(case, "critic", before(cell), actions, agent)
            policy = log_softmax(logits, cell.masks[agent])
            baseline = sum(math.exp(x) * q[a] for a, x in policy.items())
            advantage = case.fixed(q[actions[agent]] - baseline)
            log_p, policy_entropy = _log_prob_and_entropy(case, cell, agent)
            critic.append((q[actions[agent]] - target) ** 2)
            objectives.append(advantage * log_p + case.config.entropy_coef * policy_entropy)
    return {"critic": mean(critic), "actor": -mean(objectives)}


def _lambda_return(case, start):
    """A mixture of n-step returns, in which the longest takes all the weight that is left."""
    gamma = case.config.gamma
    decay = case.config.td_lambda
    mixture = earned = 0.0
    for t in rest_of_episode(case, start):
        cell = case.cells[t]
        n = t - start
        if continues(case, t):
            actions = taken(case, case.cells[t + 1])
            weight = (1 - decay) * decay**n
        else:
            actions = greedy_actions(case, ACTORS, after(cell))
            weight = decay**n
        value = partial(agreed_q, case, "critic", actions=actions)
        mixture += weight * (earned + gamma**n * backup(case, cell, value))
        earned += gamma**n * reward(case, cell)
    return mixture


def _log_prob_and_entropy(case, cell, agent):
    output = outputs(case, ACTORS, before(cell))[agent]
    action = taken(case, cell)[agent]
    if is_discrete(case):
        return log_softmax(output, cell.masks[agent])[action], entropy(output, cell.masks[agent])
    log_stds = case.weight(f"actors.{ROLE[agent]}.log_std")
    log_p = sum(normal_log_density(*x) for x in zip(action, output, log_stds, strict=True))
    return log_p, sum(0.5 * math.log(2 * math.pi * math.e) + x for x in log_stds)


def _check_stored(case, name, values, team=0):
    for t, (cell, expected) in enumerate(zip(case.cells, values, strict=True)):
        stored = cell.extras[name].reshape(len(teams(case)))[team]
        message = f"The {name} of cell {t} for team {team} is {stored}, not {expected}."
        assert math.isclose(stored, expected, rel_tol=2e-4, abs_tol=1e-5), message
