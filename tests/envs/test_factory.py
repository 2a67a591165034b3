"""The environment that the user gave is the one that is played."""

import functools
import itertools
import json
import multiprocessing
import os
import threading
from collections import namedtuple
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import tolman
from tests.given_envs import Pay, Rebuilt, Scale
from tests.small_runs import assert_same_run, command
from tests.toy_runs import flags, table, train, weights
from tolman.cli.main import main as tolman_main
from tolman.config import references
from tolman.envs import factory

PAY = "tests.given_envs:Pay"
EVALUATED = {"eval__every": 20, "eval__episodes": 2}


def column(agent, file, name):
    return {float(row[name]) for row in table(agent, file)}


def score(agent, **given):
    return agent.evaluate(2, **given).mean_return


def test_another_environment_keeps_its_own_arguments(capsys):
    agent = train("dqn", Pay, env__kwargs={"pay": 2}, out="run")
    gym.register("HighPay-v0", Pay, kwargs={"pay": 100})
    for other in (functools.partial(Pay, pay=100), lambda: Pay(100), Pay(100), "HighPay-v0"):
        assert score(agent, env=other) == 400
        with tolman.Collector(other, agent) as collector:
            assert collector.collect(episodes=1).returns == [400]
    assert agent.record("data", 1, env="HighPay-v0").returns == [400]
    Path("other.py").write_text("from tests.given_envs import Pay\nclass Calm(Pay): pass\n")
    for words, expected in [
        (["--env", "other.py:Calm"], 4),
        (["--env", "other.py:Calm", "--env.kwargs", "pay=5"], 20),
        (["--env.kwargs", "length=3"], 6),
    ]:
        assert command("eval", "run", "--json", *words) == 0
        assert json.loads(capsys.readouterr().out)["mean_return"] == expected


def test_the_runs_own_environment_keeps_the_runs_arguments_when_it_is_given_again():
    agent = train("dqn", Pay, env__kwargs={"pay": 2})
    assert score(agent) == score(agent, env=Pay) == score(agent, env=PAY) == 8


def test_an_environment_from_make_env_is_not_wrapped_twice():
    agent = train("dqn", Pay, env__kwargs={"length": 8}, env__wrappers=[Scale], env__repeat=2)
    for env in (None, agent.make_env(), agent.make_env, gym.Wrapper(agent.make_env()), Pay(1, 8)):
        evaluation = agent.evaluate(2, env=env)
        assert (evaluation.returns, evaluation.lengths) == ([16, 16], [4, 4])


def test_a_live_environment_is_played_with_its_changes():
    env = Rebuilt()
    env.pay = 25
    agent = train("ppo", env, **EVALUATED)
    assert column(agent, "episodes.csv", "return") == {100}
    assert column(agent, "evaluations.csv", "mean_return") == {100}
    env.pay = 3
    assert score(agent) == score(agent, env=env) == 12


def test_a_live_environment_is_copied_only_if_the_copies_equal_it():
    with pytest.raises(tolman.UsageError, match="would lose any change.*class, or a function"):
        train("ppo", Rebuilt(), envs=2)
    env = Pay()
    env.pay = 25
    agent = train("ppo", env, envs=3, **EVALUATED)
    assert column(agent, "episodes.csv", "return") == {100}
    assert column(agent, "evaluations.csv", "mean_return") == {100}


@pytest.mark.parametrize("many", [{"envs": 4}, {"workers": 1}])
def test_copies_that_a_callback_could_miss_are_refused(many):
    with pytest.raises(tolman.UsageError, match="would not reach its copies. Use envs=1"):
        train("ppo", Pay(), callbacks=[tolman.Callback()], out="run", **many)
    assert not Path("run").exists()


def test_a_live_vector_environment_is_evaluated_as_it_is():
    env = gym.vector.SyncVectorEnv([Pay] * 2)
    env.set_attr("pay", 25)
    agent = train("dqn", env, envs=2, **EVALUATED)
    assert column(agent, "evaluations.csv", "mean_return") == {100}
    assert column(agent, "episodes.csv", "length") == {4}


SIMULATOR = {}


class Rig(Pay):
    """All its instances drive one simulator, whose readings are noisy."""

    observation_space = spaces.Box(0, 99, (2,))

    def tick(self, start):
        SIMULATOR["tick"] = 0 if start else SIMULATOR["tick"] + 1
        return SIMULATOR["tick"]

    def reset(self, *, seed=None, options=None):
        return np.float32([self.tick(True), os.urandom(1)[0]]), {}

    def step(self, action):
        tick = self.tick(False)
        return np.float32([tick, os.urandom(1)[0]]), 1.0, tick >= 7, False, {}


class RigInAFile(Rig):
    """Its simulator is also shared by all processes."""

    def tick(self, start):
        tick = 0 if start else int(Path("tick").read_text()) + 1
        Path("tick").write_text(str(tick))
        return tick


@pytest.mark.parametrize(
    ("env", "settings"),
    [(Rig, {}), (Rig(), {}), (Rig, {"envs": 2, "workers": 2}), (RigInAFile, {"workers": 1})],
    ids=["class", "live", "one in each worker", "shared with the worker"],
)
def test_instances_of_one_simulator_are_played_one_at_a_time(env, settings):
    agent = tolman.train(
        "a2c", env, steps=150, quiet=True, compile="off", eval={"every": 40}, **settings
    )
    assert agent.config.run.envs == settings.get("envs", 1)
    assert column(agent, "episodes.csv", "length") == {7}
    assert len(table(agent, "episodes.csv")) >= 150 // 7 - 4 * (agent.config.run.envs - 1)
    assert len(table(agent, "evaluations.csv")) == 4
    assert column(agent, "evaluations.csv", "mean_length") == {7}
    assert agent.evaluate().returns == agent.record("data", 10).returns == [7] * 10


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Rig, {"envs": 2}, "2 copies in one process.*workers 2"),
        (Rig(), {"envs": 2}, "2 copies in one process"),
        (RigInAFile, {"envs": 2, "workers": 2}, "also across processes"),
    ],
)
def test_more_copies_than_can_exist_are_refused(env, settings, message):
    with pytest.raises(tolman.UsageError, match=message):
        train("ppo", env, **settings)


class SharesItsNoise(Pay):
    observation_space = spaces.Box(0, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), np.random.rand(), *super().step(action)[2:]  # noqa: NPY002


class Unseeded(Pay):
    def step(self, action):
        return np.float32([os.urandom(1)[0] % 2]), *super().step(action)[1:]


@pytest.mark.parametrize("env", [Pay, SharesItsNoise, Unseeded])
def test_noise_is_not_taken_for_a_shared_simulator(env):
    assert train("ppo", env, envs=4).config.env.exclusive is False


class Rotating(Pay):
    """Its episodes start from each of `starts` in turn, whatever the seed."""

    def __init__(self, starts):
        super().__init__(1, 50)
        self.starts = itertools.cycle(starts)

    def reset(self, *, seed=None, options=None):
        _, info = super().reset(seed=seed)
        return np.float32([next(self.starts)]), info


@pytest.mark.parametrize("starts", [[0, 1], [0, 1, 0]], ids=str)
def test_starts_that_take_turns_are_not_taken_for_a_shared_simulator(starts):
    agent = train("ppo", Rotating, env__kwargs={"starts": starts}, envs=4)
    assert agent.config.env.exclusive is False


class Licensed(Pay):
    clients = []

    def __init__(self):
        if self.clients:
            raise ConnectionError("the simulator has a client")
        super().__init__()
        self.clients.append(threading.Lock())

    def close(self):
        self.clients.clear()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_simulator_that_takes_one_client_trains_is_evaluated_and_resumes(method):
    settings = {"steps": 60, "quiet": True, "compile": "off", "env": {"start_method": method}}
    agent = tolman.train("a2c", Licensed, eval={"every": 20}, **settings)
    assert column(agent, "evaluations.csv", "mean_return") == {4}
    assert score(tolman.resume(agent.run, steps=100, quiet=True)) == 4


def test_a_run_that_evaluates_in_its_own_instance_resumes_exactly():
    common = {"eval__every": 30, "eval__episodes": 2, "log__every": 10, "log__tensorboard": True}
    common |= {"steps": 120, "env__exclusive": True}

    class Stop(tolman.Callback):
        def on_metrics(self, run, metrics):
            if run.steps == 50:
                raise KeyError

    train("dqn", "CartPole-v1", out="whole", **common)
    with pytest.raises(KeyError):
        train("dqn", "CartPole-v1", out="part", callbacks=[Stop()], **common)
    tolman.resume("part", quiet=True)
    assert_same_run("whole", "part")


def test_the_last_evaluation_leaves_the_episode_in_progress_to_a_resume(capsys):
    train("dqn", Pay(1, 50), out="run", steps=20, **EVALUATED)
    agent = tolman.resume("run", Pay(1, 50), steps=60, quiet=True)
    assert [row["step"] for row in table(agent, "episodes.csv")] == ["50"]
    assert "not exact" not in capsys.readouterr().err


class Keeps(Pay):
    def __init__(self, value=None):
        super().__init__()
        self.value = value


@pytest.mark.parametrize(
    "value",
    [
        (0, 1),
        [(1, 2), [3]],
        {1: 5, (2, 3): "a", "b": {4: None}},
        np.arange(6, dtype=np.uint8).reshape(2, 3),
        np.float32(0.1),
        Path("data.bin"),
        "no",
        "None",
        float("inf"),
    ],
    ids=repr,
)
def test_arguments_arrive_as_they_were_given_also_after_loading(value):
    agent = train("dqn", Keeps, env__kwargs={"value": value}, steps=8, out="run")
    again = tolman.train(config="run/config.yaml", quiet=True)
    for each in (agent, tolman.load("run"), tolman.resume("run", steps=9, quiet=True), again):
        assert repr(each.make_env().value) == repr(value)


def test_copies_do_not_share_an_argument_that_can_change():
    agent = train("dqn", Keeps, env__kwargs={"value": [1]}, steps=8)
    agent.make_env().value.append(2)
    assert agent.make_env().value == [1]


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.zeros(30_000), "more than 20,000 values"), (namedtuple("P", "x")(1), "holds a P")],
)
def test_an_argument_that_cannot_be_stored_is_refused(value, message):
    with pytest.raises(tolman.UsageError, match=message):
        train("dqn", Keeps, env__kwargs={"value": value})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("no", False),
        ("off", False),
        ("Yes", True),
        ("None", None),
        ("'no'", "no"),
        ("[on]", [True]),
    ],
)
def test_words_in_arguments_are_read_as_in_other_settings(text, value):
    name = references.refer_to(Keeps)
    Path("file.yaml").write_text(f"env:\n  kwargs:\n    value: {text}\n")
    for out, words in (("a", ["--env.kwargs", f"value={text}"]), ("b", ["--config", "file.yaml"])):
        assert command("train", "dqn", name, *flags(steps=8, out=out), *words) == 0
        assert repr(tolman.load(out).make_env().value) == repr(value)


@pytest.mark.parametrize(
    ("env", "settings", "advice"),
    [
        (Pay, {"env__wrappers": [gym.wrappers.NormalizeObservation]}, "algo.normalize_obs"),
        (lambda: gym.Wrapper(gym.wrappers.NormalizeObservation(Pay())), {}, "algo.normalize_obs"),
        (gym.wrappers.NormalizeReward(Pay()), {}, "algo.normalize_reward"),
        (
            gym.wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([Pay])),
            {},
            "algo.normalize_obs",
        ),
    ],
)
def test_running_statistics_in_a_wrapper_are_refused_with_the_setting_to_use(env, settings, advice):
    with pytest.raises(tolman.UsageError, match=advice):
        train("dqn", env, **settings)


def test_a_long_episode_is_played_to_its_end():
    agent = train("dqn", Pay, env__kwargs={"length": 12_000}, compile="on")
    evaluation = agent.evaluate(1)
    recording = agent.record("data", 1)
    assert evaluation.returns == recording.returns == [12_000]
    assert evaluation.cut == recording.cut == 0


def vector(num_envs):
    return gym.vector.SyncVectorEnv([lambda: Pay(1, 0)] * num_envs)


@pytest.mark.parametrize("env", [lambda: Pay(1, 0), Pay(1, 0), vector, vector(2)])
def test_an_endless_episode_is_cut_at_a_limit_that_is_counted_and_shown(env, capsys, monkeypatch):
    monkeypatch.setattr(factory, "MAX_EPISODE_STEPS", 30)
    agent = train("dqn", env, **EVALUATED)
    assert "2 of 2 episodes were cut at 30 steps" in capsys.readouterr().err
    evaluation = agent.evaluate(3, max_steps=12)
    assert (evaluation.returns, evaluation.cut) == ([12] * 3, 3)
    assert agent.record("data", 3, max_steps=5).cut == 3
    assert not table(agent, "episodes.csv")  # training's own are never cut


def test_eval_takes_the_limit_and_shows_the_cuts(capsys):
    train("dqn", Pay, env__kwargs={"length": 50}, out="run")
    assert command("eval", "run", "--episodes", 2, "--max-steps", 9) == 0
    assert "Cut at 9 steps: 2" in capsys.readouterr().out


class DrawsFromTorch(Pay):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, torch.rand(()).item(), *rest


@pytest.mark.parametrize("workers", [0, 1])
def test_a_seed_repeats_an_environment_that_draws_from_torch(workers):
    before = torch.get_rng_state()
    first, second = (train("dqn", DrawsFromTorch, workers=workers, **EVALUATED) for _ in "ab")
    assert torch.equal(torch.get_rng_state(), before)
    assert column(first, "episodes.csv", "return") == column(second, "episodes.csv", "return")
    assert len(column(first, "episodes.csv", "return")) == 16
    assert score(first) == score(second)


MEDDLING = {
    "float64": lambda: torch.set_default_dtype(torch.float64),
    "no gradients": lambda: torch.set_grad_enabled(False),
    "NumPy raises": lambda: np.seterr(all="raise"),
    "another folder": lambda: os.chdir("/"),
    "seeds": lambda: (torch.manual_seed(1), np.random.seed(1)),  # noqa: NPY002
}


@pytest.mark.parametrize("name", MEDDLING)
@pytest.mark.parametrize(("algorithm", "compiled"), [("ppo", "off"), ("sac", "on"), ("c51", "off")])
def test_process_wide_state_that_an_environment_sets_changes_nothing(name, algorithm, compiled):
    class Meddles(Pay):
        def reset(self, **given):
            MEDDLING[name]()
            return super().reset(**given)

    plain = train(algorithm, Pay, compile=compiled, **EVALUATED)
    folder = Path.cwd()
    try:
        with np.errstate(), torch.enable_grad():
            agent = train(algorithm, Meddles, compile=compiled, out="run", **EVALUATED)
            loaded = tolman.load(folder / "run")
            assert loaded.act([1]) == plain.act([1])
            assert loaded.values([1]) == plain.values([1])
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(weights(agent), weights(plain))


def test_workers_start_inside_a_pool():
    run = functools.partial(tolman_main, ["train", "dqn", "CartPole-v1", *flags(workers=1)])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(run) == 0


def test_a_fetch_task_starts_under_the_pinned_versions():
    pytest.importorskip("gymnasium_robotics")
    given = {"steps": 60, "replay.hindsight": 1, "eval.every": 0, "compile": "off", "quiet": True}
    given |= {"net.hidden": 8, "algo.batch_size": 8, "replay.capacity": 500}
    assert tolman.train("sac", "gymnasium_robotics:FetchReach-v4", **given).updates
