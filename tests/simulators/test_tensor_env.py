import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import tolman
from tests.simulators.stand_ins import IsaacLab
from tests.small_runs import StopAt, assert_same_run, command, metrics, table, train
from tolman.compiler.plan import Plan
from tolman.runtime.tensor_noise import TensorNoise
from tolman.simulators.pure import PureSimulator, _on_device
from tolman.simulators.stateful import IsaacLabSimulator
from tolman.simulators.tasks.quadcopter import FLIGHT
from tolman.tasks import missions

CARTPOLE = "tolman/TensorCartPole-v0"
PENDULUM = "tolman/TensorPendulum-v0"
QUADCOPTER = "tolman/TensorQuadcopter-v0"
CPU = torch.device("cpu")


class Doors(tolman.TensorEnv):
    """Each of three steps pays `pay` for the door that is shown. One other door is illegal."""

    observation_space = spaces.Dict(
        {"door": spaces.Discrete(3), "action_mask": spaces.MultiBinary(3)}
    )
    action_space = spaces.Discrete(3)
    max_episode_steps = 3
    pay = 1.0

    def start(self, copies, noise):
        return {"door": (3 * noise.uniform((copies,))).long()}

    def advance(self, state, action, noise):
        info = {"illegal": action == (state["door"] + 1) % 3, "one": torch.ones_like(action)}
        reward = self.pay * (action == state["door"])
        return self.start(len(action), noise), reward, action < 0, info

    def observe(self, state, noise):
        doors = torch.arange(3, device=noise.device)
        return {"door": state["door"], "action_mask": doors != (state["door"][:, None] + 1) % 3}


@pytest.mark.parametrize(("ours", "theirs"), [(CARTPOLE, "CartPole-v1"), (PENDULUM, "Pendulum-v1")])
def test_a_classic_task_follows_gymnasiums_step_for_step(ours, theirs):
    env, reference = gym.make(ours), gym.make(theirs)
    assert env.observation_space == reference.observation_space
    assert env.action_space == reference.action_space
    env.action_space.seed(0)
    for seed in range(5):
        env.reset(seed=seed)
        reference.reset()
        ended = False
        while not ended:
            reference.unwrapped.state = np.array([float(x) for x in env.unwrapped._state.values()])
            action = env.action_space.sample()
            found, expected = env.step(action), reference.step(action)
            np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
            assert found[1] == pytest.approx(expected[1], abs=1e-4)
            assert found[2:4] == expected[2:4]
            ended = any(found[2:4])


def test_the_quadcopter_without_randomness_follows_the_plain_one_step_for_step():
    env = gym.make(QUADCOPTER, mass_spread=0, wind=0, sensor_noise=0)
    reference = gym.make("tolman/QuadcopterHover-v0")
    env.reset(seed=0)
    reference.reset()
    random = np.random.default_rng(0)
    for _ in range(180):
        flight = np.array([float(env.unwrapped._state[name]) for name in FLIGHT])
        reference.unwrapped.set_state({"flight": flight})
        action = np.float32([0, 0, 19.6, 0, 0, 0] + 0.2 * random.normal(size=6))
        found, expected = env.step(action), reference.step(action)
        np.testing.assert_allclose(found[0]["policy"], expected[0][:16], atol=1e-4)
        assert found[1] == pytest.approx(expected[1], abs=1e-5)
        assert found[2:4] == expected[2:4]
    assert found[3]


def test_mass_and_wind_differ_between_episodes_and_move_the_quadcopter():
    env = gym.make(QUADCOPTER).unwrapped
    noise = TensorNoise(0, CPU)
    state = env.start(1000, noise)
    assert (state["mass"].min(), state["mass"].max()) == pytest.approx((1.6, 2.4), abs=0.01)
    thrust = torch.tensor([0, 0, 2 * 9.81, 0, 0, 0]).expand(1000, -1)
    after = env.advance(state, thrust, noise)[0]
    along, _, up = missions.unflatten([after[name] for name in FLIGHT]).acceleration
    assert (along.sign() == state["wind x"].sign()).all()
    assert np.corrcoef(up, state["mass"])[0, 1] < -0.95
    obs = env.observe(state, noise)
    assert float((obs["policy"] - obs["critic"][:, :16]).std()) == pytest.approx(0.02, rel=0.05)


@pytest.mark.filterwarnings("ignore:.*(infinity|normalized)")
@pytest.mark.parametrize("name", [CARTPOLE, PENDULUM, QUADCOPTER])
def test_it_is_an_ordinary_gymnasium_environment(name):
    check_env(gym.make(name).unwrapped)
    assert command("check", name) == 0


def test_it_is_filmed_and_plays_under_wrappers_and_in_workers():
    agent = train("plain", "ppo", CARTPOLE)
    agent.evaluate(1, video="film.gif")
    assert Path("film.gif").stat().st_size > 1000
    train("repeated", "ppo", PENDULUM, {"env.repeat": 4})
    assert {row["length"] for row in table("repeated", "episodes.csv")} == {"50"}
    assert train("workers", "ppo", CARTPOLE, {"workers": 2}).updates
    train("limited", "ppo", PENDULUM, {"env.time_limit": 7})
    assert {row["length"] for row in table("limited", "episodes.csv")} == {"7"}


@pytest.mark.parametrize("name", [CARTPOLE, PENDULUM, QUADCOPTER])
def test_a_whole_rollout_is_one_call_of_machine_code(name, monkeypatch):
    calls = []
    call = Plan.__call__

    def counted(plan, times=1):
        calls.append((times, plan.is_native))
        call(plan, times)

    monkeypatch.setattr(Plan, "__call__", counted)
    train("run", "ppo", name, {"compile": "on", "steps": 96})
    assert [x for x in calls if x[0] > 1] == [(16, True)] * 3


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("ppo", CARTPOLE, {"net.memory": "gru", "algo.adaptive_lr": True, "compile": "on"}),
        ("ppo", QUADCOPTER, {"env.stack": 2, "algo.rollout": 150, "steps": 900}),
        ("sac", PENDULUM, {"envs": 3, "env.time_limit": 9, "compile": "on"}),
        ("dqn", Doors, {"envs": 4, "eval.every": 100}),
    ],
)
def test_a_resumed_run_is_the_same_bit_for_bit(algorithm, env, settings):
    train("whole", algorithm, env, settings)
    train("parts", algorithm, env, settings, [StopAt(90)])
    tolman.resume("parts")
    assert_same_run("whole", "parts")


def test_a_run_without_its_replay_goes_on_after_another_warm_up(capsys):
    train("run", "sac", PENDULUM, {"checkpoint.replay": False})
    before = tolman.load("run")
    warmup, every = before.config.replay.warmup, before.config.algo.update_every
    assert tolman.resume("run", steps=400).updates == before.updates + math.ceil(
        (400 - before.steps - warmup) / every
    )
    assert "the replay was not kept" in capsys.readouterr().err


@pytest.mark.parametrize("algorithm", ["ppo", "pqn", "sac", "dqn"])
@pytest.mark.parametrize("pay", [1e-4, 1e4])
def test_a_live_one_is_learned_in_any_units_within_its_masks(algorithm, pay):
    env = Doors()
    env.pay = pay
    settings = {"algo.lr": 0.01, "net.hidden": (16,), "log.info_sum": ("illegal", "one")}
    if algorithm in ("sac", "dqn"):
        settings["algo.update_every"] = 32
    agent = tolman.train(
        algorithm, env, envs=16, steps=6000, compile="off", quiet=True, out="run", **settings
    )
    assert agent.evaluate(30).mean_return == pytest.approx(3 * pay)
    episodes = table("run", "episodes.csv")
    assert len(episodes) == agent.steps // 16 // 3 * 16
    assert {(x["info.illegal_sum"], x["info.one_sum"]) for x in episodes} == {("0.0", "3.0")}


def test_a_curriculum_changes_its_attributes():
    stages = [{"parameters": {"pay": 0.0}, "until": {"steps": 320}}, {"parameters": {"pay": 100.0}}]
    train("run", "ppo", Doors, {"curriculum.stages": stages, "steps": 640, "compile": "on"})
    episodes = table("run", "episodes.csv")
    assert {x["return"] for x in episodes if int(x["step"]) <= 320} == {"0.0"}
    assert max(float(x["return"]) for x in episodes) == 300


def test_a_value_that_is_not_finite_stops_the_run_with_its_weights_intact():
    class Explodes(Doors):
        def advance(self, state, action, noise):
            after, reward, ended, _ = super().advance(state, action, noise)
            return after, reward / (torch.arange(len(action)) != 2), ended

    with pytest.raises(tolman.EnvError, match=r"(?s)Copy 2.*reward is NaN or infinite.*Saved at"):
        train("run", "dqn", Explodes, {"envs": 4})
    assert np.isfinite(tolman.load("run").values({"door": 0, "action_mask": np.ones(3)}))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda state, zero: (state, zero), "must return state, reward and terminated"),
        (lambda state, zero: ({}, zero, zero), "'door' is .* after `advance` None"),
        (lambda state, zero: ({"door": 1}, zero, zero), "a tensor with a row for each copy"),
        (lambda state, zero: (state, 1.0, zero), "reward is a float"),
        (lambda state, zero: (state, zero, zero, zero), "returns no `truncated`"),
        (lambda state, zero: (state, zero, zero, {"mean": zero.mean()}), "The info's 'mean'"),
    ],
)
def test_a_wrong_result_of_advance_is_explained(result, words):
    class Wrong(Doors):
        def advance(self, state, action, noise):
            return result(state, torch.zeros(len(action)))

    with pytest.raises(tolman.EnvError, match=words):
        train("run", "ppo", Wrong)


def test_one_that_cannot_be_traced_runs_eagerly_and_says_why(capsys):
    class Branches(Doors):
        def advance(self, state, action, noise):
            return super().advance(state, action if action.any() else 0 * action, noise)

    assert train("run", "ppo", Branches, {"compile": "on"}).updates
    assert "Cannot compile the rollout" in capsys.readouterr().err


def test_tensor_noise_is_splitmix64_and_has_the_right_distributions():
    noise = TensorNoise(0, CPU)
    noise.counter.fill_(1234567)  # the reference implementation's first outputs for this state
    first = [x % 2**64 for x in [*noise.bits((2,)).tolist(), *noise.bits((1,)).tolist()]]
    assert first == [6457827717110365317, 3203168211198807973, 9817491932198370423]
    normal = noise.normal((200_000,))
    moments = [float((normal**power).mean()) for power in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.06)
    assert noise.below(torch.full((70_000,), 7)).bincount().tolist() == pytest.approx(
        [1e4] * 7, 0.04
    )


def test_many_copies_time_out_in_turn_and_only_whole_episodes_are_scored():
    sizes = {"envs": 400, "steps": 400 * 400, "algo.batch_size": 6400, "log.every": 80_000}
    train("run", "ppo", PENDULUM, sizes)
    rows = table("run", "episodes.csv")
    assert {row["length"] for row in rows} == {"200"}
    assert len({row["step"] for row in rows}) > 8 and 400 <= len(rows) < 450


@pytest.mark.parametrize("limit", [10, np.ceil(10.0), np.int64(10), torch.full((5,), 10)])
def test_copies_are_staggered_whatever_kind_of_number_their_limit_is(limit):
    env = IsaacLab(5)
    env.episode_length_buf = env.points.steps
    env.max_episode_length = limit
    simulator = IsaacLabSimulator(env)
    env.close()
    assert simulator.stagger() == [False, True, True, True, True]
    assert env.points.steps.tolist() == [0, 2, 4, 6, 8]


class ChoosesWithIf(Doors):
    def advance(self, state, action, noise):
        return super().advance(state, action if state["door"] > 0 else 0 * action, noise)


class Broadcasts(Doors):
    def advance(self, state, action, noise):
        return state, state["door"][:, None] - action, action < 0


@pytest.mark.parametrize(
    ("env", "words"), [(ChoosesWithIf, "torch.where"), (Broadcasts, "reward has the shape")]
)
def test_a_mistake_that_one_copy_would_hide_is_found_with_one_copy(env, words):
    with pytest.raises(tolman.EnvError, match=words):
        PureSimulator(env(), 1, None)


@pytest.mark.parametrize("compiling", ["on", "off"])
def test_a_category_outside_its_space_stops_the_run(compiling):
    class Strays(Doors):
        max_episode_steps = 50

        def advance(self, state, action, noise):
            return {"door": state["door"] + 1}, action.float(), action < 0

    with pytest.raises(tolman.EnvError, match="obs.door has a value that its space does not hold"):
        train("run", "ppo", Strays, {"envs": 4, "compile": compiling})


def test_tensors_of_the_class_and_inside_containers_move_with_the_environment():
    class Tables(Doors):
        shared = torch.ones(2)

    env = Tables()
    env.parts = {"gains": (torch.ones(2), 3), "model": torch.nn.Linear(1, 1)}
    moved = _on_device(env, torch.device("meta"))
    assert moved.shared.is_meta and moved.parts["model"].weight.is_meta
    assert moved.parts["gains"][0].is_meta and moved.parts["gains"][1] == 3
    assert env.shared.is_cpu and env.parts["model"].weight.is_cpu


@pytest.mark.parametrize(("target", "falls"), [(1e-7, True), (1, False)])
def test_an_adaptive_rate_follows_the_kl_target(target, falls):
    settings = {"algo.adaptive_lr": True, "algo.kl_target": target, "algo.lr_schedule": "constant"}
    train("run", "ppo", PENDULUM, settings)
    factor = metrics("run")[-1]["lr_factor"]
    assert factor < 1 if falls else factor > 1
