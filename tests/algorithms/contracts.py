"""Every registered name's entry in the contract suite.

Two reasons explain most of the settings. `oracle_settings` make each term of a loss large enough
to show. The learning probe's known values are those of the greedy policy without an entropy bonus,
so `probe_settings` turn temperatures and exploration down.
"""

import dataclasses
import functools

from tests.algorithms.oracles import (
    actor_critic,
    distributional,
    hierarchical,
    imitation,
    model_based,
    offline,
    poca,
    policy_gradient,
    q_learning,
    search,
    teams,
    world_models,
)
from tests.teachers import teacher_of
from tolman.config import registry
from tolman.testing import Contract

contract = functools.partial(Contract, oracle_gradients=True)

# The probe's reward is a step in the action, which a deterministic actor needs wide noise to find.
DETERMINISTIC_ACTOR_PROBE = {
    "explore.sigma_start": 1,
    "explore.sigma_end": 0.5,
    "algo.actor_lr_scale": 0.2,
}
TINY_UNROLLED_MODEL = {
    "algo.unroll": 2,
    "algo.n_step": 4,
    "algo.latent": 8,
    "algo.support": 4,
    "replay.warmup": 0,  # rows from a warm-up have no search policy
}
TINY_ENSEMBLE = {"algo.members": 3, "algo.model_hidden": (32,), "algo.updates_per_round": 1}
TINY_WORLD_MODEL = {
    "algo.deterministic": 16,
    "algo.stochastic": 4,
    "algo.model_hidden": 16,
    "algo.horizon": 3,
    "net.sequence": 3,
}

EXEMPT_WITHOUT_CRITIC = {"values": "It has no value function."}
EXEMPT_WITH_VALUE_NETWORK = {
    "next mask": "It bootstraps from a value network, which reads no mask."
}
EXEMPT_AS_PLANNER = {"export": "It plans as it acts."}
EXEMPT_WITH_WORLD_MODEL = {
    "acting": "Its memory is its model's state, which tests/algorithms/model_based checks.",
    "next mask": "It bootstraps from imagined states, whose masks it predicts.",
}
EXEMPT_WITH_SUBTASKS = {
    "acting": "Its memory is a count, which tests/algorithms/hierarchical checks.",
    "learning": "The probe has no subtasks; tests/algorithms/hierarchical has its own.",
}


def by_action_kind(discrete, continuous):
    """The oracle of a name that stands for one class on discrete actions and another otherwise."""
    return lambda case: (continuous if case.cells[0].mask is None else discrete)(case)


POLICY_GRADIENT = [
    contract("ppo", policy_gradient.ppo, oracle_settings={"algo.entropy_coef": 0.1}),
    *(
        contract(
            name,
            oracle,
            oracle_settings={"algo.entropy_coef": 0.1},
            probe_settings={"steps": 1600, "algo.episodes": 16, "algo.epochs": 2},
            exempt=EXEMPT_WITHOUT_CRITIC,
        )
        for name, oracle in [("pg", policy_gradient.reinforce), ("cem", policy_gradient.cem)]
    ),
    contract(
        "ac",
        policy_gradient.actor_critic,
        oracle_settings={"algo.entropy_coef": 0.1},
        probe_settings={"algo.epochs": 2, "steps": 4800},
    ),
    contract(
        "a2c", policy_gradient.a2c, oracle_settings={"algo.entropy_coef": 0.1, "algo.n_step": 3}
    ),
    contract("impala", policy_gradient.a2c, oracle_settings={"algo.entropy_coef": 0.1}),
    *(
        contract(
            name,
            policy_gradient.trpo,
            oracle_settings={"algo.entropy_coef": 0.1},
            probe_settings={"algo.max_kl": 0.05, "algo.cg_iterations": 4},
        )
        for name in ("npg", "trpo")
    ),
]

ACTOR_CRITIC = [
    contract(
        "sac", actor_critic.sac, probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False}
    ),
    contract(
        "sac-v",
        actor_critic.sac_v,
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
        exempt=EXEMPT_WITH_VALUE_NETWORK,
    ),
    contract(
        "tac",
        actor_critic.tac,
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
        exempt=EXEMPT_WITH_VALUE_NETWORK,
    ),
    contract(
        "tqc",
        actor_critic.tqc,
        settings={"algo.quantiles": 5, "algo.dropped": 1},
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
    contract(
        "crossq",
        actor_critic.crossq,
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False, "algo.renorm_warmup": 50},
    ),
    contract(
        "dpg",
        actor_critic.dpg,
        oracle_settings={"algo.logit_cost": 0.1},
        probe_settings=DETERMINISTIC_ACTOR_PROBE,
    ),
    contract(
        "ddpg",
        actor_critic.ddpg,
        oracle_settings={"algo.logit_cost": 0.1},
        probe_settings=DETERMINISTIC_ACTOR_PROBE,
    ),
    contract(
        "td3",
        actor_critic.td3,
        oracle_settings={"algo.logit_cost": 0.1, "algo.smoothing": 0.6},
        probe_settings=DETERMINISTIC_ACTOR_PROBE,
    ),
]

VALUE_BASED = [
    contract("dqn", q_learning.dqn),
    contract("ddqn", q_learning.double_dqn),
    contract("dueling-dqn", q_learning.dueling_double_dqn),
    contract("averaged-dqn", q_learning.averaged_dqn, settings={"algo.averaged": 2}),
    contract("bootstrapped-dqn", q_learning.bootstrapped_dqn, settings={"algo.heads": 3}),
    contract(
        "sql",
        q_learning.soft_q,
        oracle_settings={"algo.alpha": 0.7},
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
    contract(
        "maxsqn",
        q_learning.maxsqn,
        oracle_settings={"algo.alpha": 0.7},
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
    contract("c51", distributional.c51, oracle_settings={"algo.v_min": -2, "algo.v_max": 2}),
    # At the default kappa of 1, the quantile losses' division by it would go unchecked.
    contract(
        "qrdqn",
        distributional.qrdqn,
        settings={"algo.quantiles": 8},
        oracle_settings={"algo.kappa": 0.5},
    ),
    contract(
        "iqn",
        distributional.iqn,
        settings={"algo.samples": 4, "algo.policy_samples": 4},
        oracle_settings={"algo.kappa": 0.5},
    ),
    contract(
        "fqf",
        distributional.fqf,
        settings={"algo.fractions": 5},
        oracle_settings={"algo.kappa": 0.5},
        # With one layer, the fractions' embedding has only three units.
        probe_settings={"net.hidden": (32, 32)},
    ),
    contract("rainbow", distributional.rainbow),
    contract("pqn", q_learning.pqn, probe_settings={"explore.epsilon_end": 0.02}),
]

TWO_TEAMS = {"scouts": "scout_*", "towers": "tower_0"}
MULTI_AGENT = [
    contract("independent-q", q_learning.double_dqn),
    contract("ippo", policy_gradient.ppo, oracle_settings={"algo.entropy_coef": 0.1}),
    contract(
        "vdn",
        teams.vdn,
        settings={"algo.mixer_hidden": 16},
        probe_settings={"explore.epsilon_end": 0.02},
    ),
    contract("qmix", teams.qmix, settings={"algo.mixer_hidden": 16}),
    contract(
        "qatten",
        teams.qatten,
        settings={"algo.mixer_hidden": 16},
        probe_settings={"algo.lr": 5e-3, "steps": 2000},
    ),
    contract("qplex", teams.qplex, settings={"algo.mixer_hidden": 16}),
    contract(
        "qtran-base",
        teams.qtran_base,
        oracle_settings={"algo.optimal_coef": 0.7, "algo.other_coef": 1.9},
    ),
    contract(
        "qtran-alt",
        teams.qtran_alt,
        oracle_settings={"algo.optimal_coef": 0.7, "algo.other_coef": 1.9},
    ),
    contract(
        "maddpg",
        teams.maddpg,
        oracle_settings={"algo.logit_cost": 0.1, "env.teams": TWO_TEAMS},
        probe_settings=DETERMINISTIC_ACTOR_PROBE,
    ),
    contract(
        "masac",
        teams.masac,
        oracle_settings={"algo.alpha": 0.7, "env.teams": TWO_TEAMS},
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
    contract(
        "mappo", teams.mappo, oracle_settings={"algo.entropy_coef": 0.1, "env.teams": TWO_TEAMS}
    ),
    contract("poca", poca.poca, oracle_settings={"algo.entropy_coef": 0.1, "env.teams": TWO_TEAMS}),
    contract(
        "coma",
        teams.coma,
        oracle_settings={"algo.entropy_coef": 0.1},
        probe_settings={"algo.epochs": 2, "steps": 4800},
    ),
]

OFFLINE = [
    contract(
        "bc",
        offline.bc,
        exempt=EXEMPT_WITHOUT_CRITIC | {"next mask": "It bootstraps from nothing."},
    ),
    contract(
        "bcq",
        by_action_kind(offline.bcq_discrete, offline.bcq_continuous),
        settings={"algo.samples": 3},
    ),
    contract(
        "cql",
        by_action_kind(offline.cql_discrete, offline.cql_continuous),
        settings={"algo.samples": 2},
        oracle_settings={"algo.conservatism": 0.7},
        probe_settings={"algo.conservatism": 0.01, "algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
    contract(
        "awr",
        offline.awr,
        oracle_settings={"net.sequence": 1},
        exempt=EXEMPT_WITH_VALUE_NETWORK | {"values": "Its values are those of the data's policy."},
    ),
    contract("implicit-q", offline.implicit_q, exempt=EXEMPT_WITH_VALUE_NETWORK),
    contract("brac", offline.brac, probe_settings={"algo.alpha": 0.01}),
    contract("td3-bc", offline.td3_bc, oracle_settings={"algo.smoothing": 0.6}),
]

IMITATION = [
    contract(
        "dagger",
        imitation.dagger,
        settings={"algo.updates_per_round": 1},
        oracle_settings={"replay.warmup": 0},  # in which its actions would be the teacher's
        exempt=EXEMPT_WITHOUT_CRITIC | {"next mask": "It bootstraps from nothing."},
        task_settings=lambda env, _: {"algo.teacher": teacher_of(env)},
    ),
    contract(
        "rlpd",
        imitation.rlpd,
        settings={"algo.critics": 4},
        oracle_settings={"algo.alpha": 0.7},
        probe_settings={"algo.alpha": 0.01, "algo.learn_alpha": False},
    ),
]

SEARCH = [
    *(
        contract(
            name,
            search.muzero,
            settings=TINY_UNROLLED_MODEL | {"algo.simulations": simulations},
            probe_settings={
                # It must explore until the loop's value has reached the start, and then stop.
                "explore.temperature_start": 20,
                "explore.temperature_end": 0.05,
                "explore.fraction": 0.55,
                "algo.root_noise": 0.4,
                "algo.c1": 2,
                "replay.warmup": 100,
                "replay.capacity": 400,
                "algo.tau": 0.3,
                "algo.lr": 4e-3,
                "algo.lr_final": 0.2,
                "algo.n_step": 1,
                "algo.latent": 16,
                "algo.value_coef": 1,
                "net.layer_norm": True,
            },
            exempt=EXEMPT_AS_PLANNER | EXEMPT_WITH_VALUE_NETWORK,
        )
        for name, simulations in [("muzero", 6), ("gumbel-muzero", 4)]
    ),
    contract(
        "muesli",
        search.muesli,
        settings=TINY_UNROLLED_MODEL | {"algo.samples": 3},
        oracle_settings={"algo.cmpo_coef": 0.7},
        probe_settings={"replay.capacity": 400},
    ),
]

MODEL_BASED = [
    *(
        contract(
            name,
            oracle,
            settings=TINY_ENSEMBLE | {"algo.horizon": 2, "algo.model_warmup": 0},
            probe_settings=DETERMINISTIC_ACTOR_PROBE
            | {"algo.model_lr": 0.01, "algo.model_warmup": 100},
            exempt={"acting": "It has no memory."},
        )
        for name, oracle in [("mve", model_based.mve), ("steve", model_based.steve)]
    ),
    contract(
        "mbpo",
        model_based.mbpo,
        settings=TINY_ENSEMBLE | {"algo.elites": 2, "algo.horizon_end": 2},
        oracle_settings={"algo.horizon_start": 2, "algo.real_share": 0.3},
        probe_settings={
            "algo.alpha": 0.01,
            "algo.learn_alpha": False,
            "algo.model_lr": 0.01,
            "algo.model_every": 1,
        },
        exempt={"acting": "It has no memory."},
    ),
    contract(
        "planet",
        world_models.planet,
        settings=TINY_WORLD_MODEL | {"algo.candidates": 16, "algo.elites": 3, "algo.iterations": 2},
        oracle_settings={"algo.free_nats": 0.3},
        probe_settings={"algo.horizon": 6},
        exempt=EXEMPT_WITH_WORLD_MODEL | EXEMPT_AS_PLANNER | EXEMPT_WITHOUT_CRITIC,
    ),
    contract(
        "dreamer",
        world_models.dreamer,
        settings=TINY_WORLD_MODEL,
        oracle_settings={"algo.free_nats": 0.3, "algo.entropy_coef": 0.1},
        probe_settings={
            "algo.batch_size": 48,
            "algo.actor_lr_scale": 0.25,
            # A straight-through gradient dies once the model is sure which choice ends the episode.
            "algo.weight_decay": 1e-3,
        },
        exempt=EXEMPT_WITH_WORLD_MODEL
        | {"values": "The weight decay that keeps its gradient alive also shrinks its values."},
    ),
    contract(
        "dreamerv2",
        world_models.dreamer_v2,
        settings=TINY_WORLD_MODEL | {"algo.classes": 4},
        oracle_settings={"algo.kl_scale": 0.6},
        probe_settings={
            "algo.batch_size": 48,
            "algo.actor_lr_scale": 0.25,
            "algo.target_every": 24,
        },
        exempt=EXEMPT_WITH_WORLD_MODEL,
    ),
    contract(
        "dreamerv3",
        world_models.dreamer_v3,
        settings=TINY_WORLD_MODEL | {"algo.classes": 4, "algo.bins": 21, "algo.reach": 3},
        oracle_settings={"algo.free_nats": 0.3, "algo.entropy_coef": 0.1},
        probe_settings={"algo.batch_size": 48, "algo.actor_lr_scale": 0.25},
        exempt=EXEMPT_WITH_WORLD_MODEL,
    ),
]

HIERARCHICAL = [
    contract(
        "oc",
        hierarchical.oc,
        settings={"algo.options": 3},
        oracle_settings={"algo.entropy_coef": 0.1, "algo.deliberation_cost": 0.3},
        # One-step targets reach the start late, and it must still be exploring then.
        # Normalised, the probe's values are several times larger, and would arrive later still.
        probe_settings={
            "steps": 4800,
            "algo.epochs": 2,
            "algo.entropy_coef": 0.1,
            "algo.reward_scale": 0.25,
        },
    ),
    contract(
        "aoc",
        hierarchical.aoc,
        settings={"algo.options": 3},
        oracle_settings={"algo.entropy_coef": 0.1, "algo.deliberation_cost": 0.3},
    ),
    *(
        contract(
            name,
            hierarchical.ppoc,
            settings={"algo.options": 3},
            oracle_settings={
                "algo.entropy_coef": 0.1,
                "algo.deliberation_cost": 0.3,
                "algo.option_entropy_coef": 0.2,
            },
        )
        for name in ("ppoc", "ioc")
    ),
    contract(
        "hiro",
        hierarchical.hiro,
        settings={"algo.period": 3, "algo.candidates": 3},
        oracle_settings={"algo.smoothing": 0.6, "algo.goal_range": 0.8},
        probe_settings=DETERMINISTIC_ACTOR_PROBE
        | {
            # Going left must show in the observation, or no goal could ask the worker to go right.
            "env.kwargs": {"continuous": True, "show_left": True},
            "algo.normalize_obs": False,
            "algo.period": 1,
            "algo.goal": ("1",),
            "algo.goal_range": 2,
            "algo.goal_sigma": 1,
            "algo.worker_gamma": 0,
            "algo.batch_size": 64,
            "algo.policy_delay": 1,
            "algo.actor_lr_scale": 0.1,
            "algo.tau": 0.3,
            "net.hidden": (32, 32),
            "steps": 2400,
        },
    ),
    Contract(
        "msgi",
        settings={"algo.adapt": 8},
        exempt=EXEMPT_WITH_SUBTASKS
        | EXEMPT_AS_PLANNER
        | dict.fromkeys(
            ("oracle", "gradients", "masking", "trace", "compile"), "It descends no loss."
        ),
    ),
    contract(
        "msgi-meta",
        hierarchical.msgi_meta,
        oracle_settings={"algo.entropy_coef": 0.1},
        exempt=EXEMPT_WITH_SUBTASKS,
    ),
]

FAMILIES = (
    POLICY_GRADIENT,
    ACTOR_CRITIC,
    VALUE_BASED,
    MULTI_AGENT,
    OFFLINE,
    IMITATION,
    SEARCH,
    MODEL_BASED,
    HIERARCHICAL,
)
CONTRACTS = {entry.algorithm: entry for family in FAMILIES for entry in family}

# Where a name stands for two classes, most checks meet only the discrete one under it.
for entry in registry.BUILT_IN:
    if entry.continuous:
        CONTRACTS[entry.continuous] = dataclasses.replace(
            CONTRACTS[entry.name], algorithm=entry.continuous
        )
