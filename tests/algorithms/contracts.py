"""Every registered name's entry in the contract suite."""

from tests.algorithms.oracles import actor_critic, distributional, q_learning
from tolman.testing import Contract

# The probe's known values are those of the greedy policy, without an entropy bonus.
COLD = {"algo.alpha": 0.01}
FIXED_COLD = COLD | {"algo.learn_alpha": False}
KAPPA = {"algo.kappa": 0.5}  # at 1, dividing by it would go unchecked
NEAR_GREEDY = {"explore.epsilon_end": 0.02}

CONTRACTS = {
    contract.algorithm: contract
    for contract in (
        Contract("ppo", actor_critic.ppo, oracle_settings={"algo.entropy_coef": 0.1}),
        Contract("sac", actor_critic.sac, probe_settings=FIXED_COLD),
        Contract("dqn", q_learning.dqn),
        Contract("ddqn", q_learning.double_dqn),
        Contract("dueling-dqn", q_learning.dueling_double_dqn),
        Contract("averaged-dqn", q_learning.averaged_dqn, {"algo.averaged": 2}),
        Contract("bootstrapped-dqn", q_learning.bootstrapped_dqn, {"algo.heads": 3}),
        Contract(
            "sql", q_learning.soft_q, oracle_settings={"algo.alpha": 0.7}, probe_settings=COLD
        ),
        Contract(
            "maxsqn",
            q_learning.maxsqn,
            oracle_settings={"algo.alpha": 0.7},
            probe_settings=FIXED_COLD,
        ),
        Contract("c51", distributional.c51, oracle_settings={"algo.v_min": -2, "algo.v_max": 2}),
        Contract("qrdqn", distributional.qrdqn, {"algo.quantiles": 8}, KAPPA),
        Contract("iqn", distributional.iqn, {"algo.samples": 4, "algo.policy_samples": 4}, KAPPA),
        Contract("fqf", distributional.fqf, {"algo.fractions": 5}, KAPPA),
        Contract("rainbow", distributional.rainbow),
        Contract("pqn", q_learning.pqn, probe_settings=NEAR_GREEDY),
    )
}
