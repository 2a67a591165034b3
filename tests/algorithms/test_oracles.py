"""Oracle checks of the options that the contracts leave out, and proof that the check can fail."""

from dataclasses import replace

import pytest

from tests.algorithms.contracts import CONTRACTS
from tests.algorithms.oracles.actor_critic import crossq, ddpg, dpg, sac_v, tac, td3, tqc
from tests.algorithms.oracles.distributional import c51
from tests.algorithms.oracles.estimators import ESTIMATORS
from tests.algorithms.oracles.imitation import rlpd
from tests.algorithms.oracles.offline import awr, implicit_q
from tests.algorithms.oracles.policy_gradient import a2c, cem, ppo
from tests.algorithms.oracles.q_learning import double_dqn, dqn
from tolman.testing import Contract

# Short enough to cut episodes, and far enough from 1 to tell the traces apart.
TRACES = {"n_step": 3, "gae_lambda": 0.7}


def check(name, oracle, folder, **options):
    settings = {f"algo.{key}": value for key, value in options.items()}
    Contract(name, oracle, oracle_settings=settings, oracle_gradients=True).run("oracle", folder)


def misinformed(oracle, **options):
    """The oracle, told that the algorithm has these options."""
    return lambda case: oracle(replace(case, config=replace(case.config, **options)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("name", "oracle"), [("ppo", ppo), ("a2c", a2c)])
def test_each_estimator_matches_its_paper(name, oracle, estimator, tmp_path):
    check(name, oracle, tmp_path, estimator=estimator, **TRACES)


@pytest.mark.parametrize(
    ("estimator", "other"),
    [("gae", "n-step"), ("retrace", "gae"), ("vtrace", "gae"), ("vtrace", "retrace")],
)
def test_the_oracle_of_another_estimator_is_rejected(estimator, other, tmp_path):
    with pytest.raises(AssertionError, match="The advantage of cell"):
        check("ppo", misinformed(ppo, estimator=other), tmp_path, estimator=estimator, **TRACES)


def test_a2c_standardises_before_it_weights(tmp_path):
    check("a2c", a2c, tmp_path, estimator="vtrace", normalize_advantage=True)


def test_awr_divides_advantages_by_no_less_than_the_floor(tmp_path):
    options = {"td_lambda": 0, "advantage_floor": 30.0}
    check("awr", awr, tmp_path / "told", **options)
    with pytest.raises(AssertionError, match="The actor loss on"):
        check("awr", misinformed(awr, advantage_floor=0), tmp_path / "misled", **options)


def test_cem_ranks_episodes_by_discounted_return(tmp_path):
    check("cem", cem, tmp_path / "told", gamma=0.3)
    with pytest.raises(AssertionError, match="The elite of cell"):
        check("cem", misinformed(cem, gamma=1), tmp_path / "misled", gamma=0.3)


@pytest.mark.parametrize(
    ("name", "oracle", "option", "value", "other"),
    [
        ("ppo", ppo, "dual_clip", 1.1, None),
        ("ppo", ppo, "kl_penalty", 0.7, 0),
        ("ppo", ppo, "clip", 0, 0.2),
        ("ppo", ppo, "normalize_advantage", False, True),
        ("crossq", crossq, "renorm_warmup", 0, 100_000),
        ("tqc", tqc, "dropped", 0, 2),
        ("implicit-q", implicit_q, "normalize_advantage", False, True),
        ("implicit-q", implicit_q, "advantage_floor", 30.0, 0),
        ("cql", CONTRACTS["cql"].oracle, "penalty_temperature", 0.1, 1),
        ("td3", td3, "smoothing_clip", 0.1, 0.5),
        ("rlpd", rlpd, "backup_entropy", True, False),
        ("rlpd", rlpd, "target_critics", 1, 2),
    ],
)
def test_an_option_matches_its_paper_and_changes_the_loss(
    name, oracle, option, value, other, tmp_path
):
    check(name, oracle, tmp_path / "told", **{option: value})
    with pytest.raises(AssertionError, match=r"The \w+ loss on"):
        check(name, misinformed(oracle, **{option: other}), tmp_path / "misled", **{option: value})


@pytest.mark.parametrize(
    ("name", "oracle", "loss"),
    [
        ("dqn", double_dqn, "q loss on discrete"),
        ("ddqn", dqn, "q loss on discrete"),
        ("dueling-dqn", double_dqn, "q loss on discrete"),
        ("rainbow", c51, "q loss on discrete"),
        ("ppo", a2c, "total loss on discrete"),
        ("ddpg", dpg, "critic loss on discrete"),
        ("td3", ddpg, "critic loss on continuous"),  # only these actions are smoothed
        ("tac", sac_v, "(value|actor) loss on discrete"),
        ("sac-v", misinformed(tac, entropic_index=1.5), "(value|actor) loss on discrete"),
    ],
)
def test_the_oracle_of_a_relative_is_rejected(name, oracle, loss, tmp_path):
    with pytest.raises(AssertionError, match=f"The {loss} actions is"):
        check(name, oracle, tmp_path)


def test_without_td_k_the_critic_of_mve_learns_from_the_real_step_alone(tmp_path):
    contract = replace(CONTRACTS["mve"], oracle_settings={"algo.td_k": False})
    contract.run("oracle", tmp_path / "off")
    with pytest.raises(AssertionError, match="critic"):
        replace(contract, oracle=misinformed(contract.oracle, td_k=True)).run("oracle", tmp_path)
