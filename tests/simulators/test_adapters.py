"""Simulators train as they are. Those of `real.py` are real, and the others are stand-ins."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tolman
from tests.simulators import real, stand_ins
from tests.simulators.stand_ins import LIMIT, IsaacLab
from tests.small_runs import assert_same_weights, command, metrics, table, train
from tolman.envs.vector import simulators

STAND_INS = stand_ins.__file__
REAL = real.__file__
QUICK = {"envs": 8, "steps": 512}


@pytest.fixture(autouse=True)
def close_simulators():
    IsaacLab.opened = IsaacLab.built = 0
    yield
    simulators.close_built()


def needs(*packages):
    for package in packages:
        pytest.importorskip(package)


POINTS = {
    "isaac lab": (lambda: IsaacLab(64), ()),
    "maniskill": (lambda: stand_ins.ManiSkill(64), ()),
    "maniskill's vector": (lambda: stand_ins.ManiSkillVector(64), ()),
    "rsl_rl": (lambda: real.rsl_rl_env(64), ("rsl_rl",)),
}


@pytest.mark.parametrize("name", POINTS)
def test_a_live_simulator_is_learned_and_then_evaluated_on_whole_episodes(name):
    make, packages = POINTS[name]
    needs(*packages)
    settings = {"envs": 64, "steps": 20_000, "algo.batch_size": 256, "algo.lr": 0.01}
    agent = train("run", "ppo", make(), settings | {"log.every": 5000})
    evaluation = agent.evaluate(100)
    assert evaluation.lengths == [LIMIT] * 100
    assert evaluation.mean_return > 8  # doing nothing scores 5


@pytest.mark.parametrize(
    ("make", "has_final"),
    [
        (lambda: IsaacLab(3, compute_final_obs=True), True),
        (lambda: IsaacLab(3), False),
        (lambda: stand_ins.ManiSkill(3), True),
        (lambda: stand_ins.ManiSkillVector(3), True),
    ],
)
def test_a_time_out_keeps_its_final_observation_or_else_the_one_before(make, has_final):
    simulator = simulators.as_vector(make(), 3, None, False).simulator
    name = "obs" if "obs" in simulator.obs else "obs.policy"
    simulator.reset(0)
    for _ in range(LIMIT):
        assert not simulator.ended.any()
        simulator.advance()
    assert simulator.ended.all()
    assert not simulator.terminated.any()
    assert simulator.obs[name][:, 1].tolist() == [0] * 3
    assert simulator.final[name][:, 1].tolist() == [LIMIT if has_final else LIMIT - 1] * 3


def test_a_time_out_bootstraps_although_the_final_observation_is_lost():
    class Endless(IsaacLab):
        def groups(self):
            return {name: torch.zeros(self.num_envs, 2) for name in ("policy", "critic")}

        def step(self, action):
            obs, reward, *rest = super().step(0 * action)
            return obs, torch.ones_like(reward), *rest

    settings = {"steps": 30_000, "algo.gamma": 0.9, "algo.lr": 0.03, "algo.batch_size": 256}
    agent = train("run", "ppo", Endless(32), settings | {"log.every": 10_000})
    blank = {"policy": np.zeros(2), "critic": np.zeros(2)}
    assert agent.values(blank) == pytest.approx(10, rel=0.05)  # and 4.1 if they terminated


def test_a_named_simulator_is_built_once_for_training_evaluation_and_a_resume(monkeypatch):
    monkeypatch.setattr("tolman.envs.vector.processes.ProcessStarter.forks_safely", False)
    name = "tests.simulators.stand_ins:IsaacLab"
    agent = train("run", "ppo", name, QUICK | {"eval.every": 256})
    agent.evaluate(3)
    tolman.load("run", trust=True).evaluate(3)
    tolman.resume("run", steps=1024, trust=True)
    assert IsaacLab.built == 1
    assert {row["mean_length"] for row in table("run", "evaluations.csv")} <= {"10.0", "10"}


def test_a_simulator_that_exists_once_is_not_evaluated_unless_that_is_asked_for():
    assert command("train", "ppo", f"{STAND_INS}:ManiSkill", "--steps", 512, "--out", "run") == 0
    assert tolman.load("run").config.eval.every == 0
    assert tolman.load("run", "best").steps


@pytest.mark.parametrize("envs", [4, 32])
def test_a_number_of_copies_that_the_simulator_cannot_take_is_named(envs, capsys):
    train("run", "ppo", stand_ins.ManiSkill(4), QUICK | {"envs": envs})
    assert ("the simulator has 4 copies" in capsys.readouterr().err) == (envs != 4)


def test_the_simulators_own_metrics_are_logged():
    train("isaac", "ppo", IsaacLab(8), QUICK)
    assert metrics("isaac")[-1]["env.Episode_Reward/near"] == 0.25
    assert metrics("isaac")[-1]["env.Curriculum/level"] == 3
    train("mani", "ppo", stand_ins.ManiSkillVector(8), QUICK | {"log.every": 512})
    episodes = table("mani", "episodes.csv")
    mean_length = np.mean([int(row["length"]) for row in episodes])
    assert metrics("mani")[-1]["env.episode_len"] == pytest.approx(mean_length)
    assert all(row["info.is_success"] == "1.0" for row in episodes if float(row["return"]) > 5)
    assert all(row["info.is_success"] == "0.0" for row in episodes if row["length"] != "10")


def test_an_algorithm_that_needs_numpy_rows_trains_too_and_says_so(capsys):
    settings = {"steps": 300, "replay.prioritized": True, "quiet": False}
    assert train("run", "sac", stand_ins.ManiSkill(4), settings).updates
    assert "NumPy, which replay.prioritized needs" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("observations", "cause"),
    [((torch.zeros(4, 2), {}), "returns a tuple"), (torch.zeros(4, 2), "needs a `reset`")],
)
def test_a_vec_env_that_is_too_old_or_cannot_be_reset_is_named(observations, cause):
    class VecEnv:
        num_envs = 4
        num_actions = 2
        device = "cpu"

        def get_observations(self):
            return observations

        def step(self, actions):
            return observations, torch.zeros(4), torch.zeros(4), {}

    with pytest.raises(tolman.EnvError, match=cause):
        train("run", "ppo", VecEnv())


def test_a_wrong_shape_is_named():
    class Wrong(stand_ins.ManiSkill):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, reward[:2], *rest

    with pytest.raises(tolman.EnvError, match=r"reward has the shape \(2,\), not \(4,\)"):
        train("run", "ppo", Wrong(4))


def test_the_jax_simulators_in_a_process_of_their_own():
    """No process may fork once JAX is running, and other tests do."""
    needs("brax")
    cases = Path(__file__).with_name("jax_cases.py")
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(words, capture_output=True, text=True, cwd=cases.parents[2])
    assert done.returncode == 0, done.stdout


def test_envpool_follows_the_runs_seed(recwarn):
    needs("envpool")
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        train(name, "ppo", f"{REAL}:pool", QUICK | {"seed": seed})
    assert_same_weights("first", "again")
    starts = [tolman.load("first").evaluate(8, seed=seed).returns for seed in (0, 0, 1)]
    assert starts[0] == starts[1] != starts[2]
    assert not [x for x in recwarn if "EnvPool" in str(x.message)]


def test_envpools_privileged_state_goes_to_the_critic():
    needs("envpool")
    agent = train("run", "ppo", real.pool(2, "Go1JoystickFlatTerrain-v1"), {"steps": 64})
    assert agent.act({"state": np.zeros(48)}).shape == (12,)


def test_an_asynchronous_pool_is_refused():
    needs("envpool")
    with pytest.raises(tolman.UsageError, match="no batch_size"):
        train("run", "ppo", real.pool(4, batch_size=2))
