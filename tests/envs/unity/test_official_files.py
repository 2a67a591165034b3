"""The configuration files of mlagents-learn."""

import re
from pathlib import Path

import pytest

import tolman
from tests.envs.unity.players import ENV, metrics, report
from tests.envs.unity.recordings import floats, write_demo
from tolman.cli.main import main
from tolman.envs.unity.parameters import SceneParameters
from tolman.envs.unity.records import AgentReport
from tolman.runs import config_files

EVERY_KEY = Path(__file__).with_name("every_key.yaml")
QUICK = {"env": {"id": ENV}, "compile": "off", "quiet": True, "eval": {"every": 0}}


def read(text, **given):
    Path("file.yaml").write_text(text)
    return config_files.read("file.yaml", given)


def pushing(action):
    steps = [([floats([0.1 * step] * 4)], {"continuous": action}) for step in range(-9, 10)]
    return write_demo("pusher.demo", steps, continuous=2)


def test_a_file_with_every_key_trains_each_behaviour_in_its_own_way(capsys):
    pushing([0.5, -0.5])
    words = ["--env.id", ENV, "--compile", "off", "--eval.every", "0"]
    assert main(["train", "--config", str(EVERY_KEY), *words]) == 0
    noted = re.search(r"left out: (.*)\.\n", capsys.readouterr().err)[1].split(", ")
    each = "time_horizon threaded init_path network_settings.vis_encode_type"
    each += " network_settings.deterministic"
    pusher = "hyperparameters.shared_critic reward_signals.gail.gamma reward_signals.gail.use_vail"
    pusher += " reward_signals.gail.network_settings.normalize behavioral_cloning.batch_size"
    pusher += " behavioral_cloning.num_epoch behavioral_cloning.samples_per_update"
    guide = "hyperparameters.save_replay_buffer hyperparameters.reward_signal_steps_per_update"
    guide += " reward_signals.curiosity.network_settings reward_signals.rnd.encoding_size"
    assert set(noted) == {
        *(f"behaviors.Pusher.{key}" for key in f"{each} {pusher}".split()),
        *(f"behaviors.Guide.{key}" for key in f"{each} {guide}".split()),
        "behaviors.Guide.summary_freq (a run has one)",
        "env_settings.max_lifetime_restarts",
        "env_settings.restarts_rate_limit_n",
        "env_settings.restarts_rate_limit_period_s",
        "engine_settings.no_graphics_monitor",
        "checkpoint_settings.force",
        "environment_parameters.mass.sampler_parameters.seed",
    }
    agent = tolman.load("outcomes/first")
    ppo, sac = (agent._model.algorithms[name].setup.config for name in ("Pusher", "Guide"))
    assert (ppo.algo.lr, ppo.algo.rollout, ppo.algo.gamma, ppo.algo.reward_scale) == (
        2e-4,
        32,
        0.9,
        2,
    )
    assert (ppo.net.hidden, ppo.net.memory, ppo.net.memory_size) == ((16,), "lstm", 6)
    assert ppo.extension_settings["gail"].hidden == (8, 8, 8)
    assert (sac.run.algorithm, sac.algo.update_every, sac.replay.capacity) == ("sac", 20, 1000)
    assert (sac.net.memory, sac.explore.curiosity, list(sac.extension_settings)) == (
        "none",
        0.02,
        ["rnd"],
    )
    assert (agent.config.run.steps, agent.config.run.seed) == (800, 7)
    rows = metrics(agent)
    assert {"Pusher.cloning.loss", "Pusher.gail.reward", "Guide.surprise"} <= set().union(*rows)
    assert (rows[-1]["Pusher.clip"], rows[-1]["Pusher.cloning.weight"]) == (pytest.approx(0.1), 0)
    assert rows[-1]["lesson.level"] == 2
    player = report("the report.json")
    assert player["engine"]["time_scale"] == 50 and player["engine"]["width"] == 320
    assert [x["value"] for x in player["parameters"] if x["key"] == "level"] == [1, 2, 3]
    assert player["resets"] == 3 and player["num_areas"] == 2
    assert tolman.resume("outcomes/first", steps=900, quiet=True).steps >= 900
    assert [x["value"] for x in report("the report.json")["parameters"] if x["key"] == "level"][
        -1
    ] == 3
    assert tolman.load("outcomes/first").evaluate(3).episodes == 3
    assert [x["value"] for x in report("the report.json")["parameters"] if x["key"] == "level"] == [
        3
    ]


def test_poca_can_learn_beside_ppo_and_clone_demonstrations():
    Path("mixed.yaml").write_text(
        f"""
default_settings: {{max_steps: 1500, hyperparameters: {{buffer_size: 64, batch_size: 16}}}}
behaviors:
  Guide:
  Pusher:
    trainer_type: poca
    hyperparameters: {{learning_rate: 3e-3}}
    behavioral_cloning: {{demo_path: {pushing([0.7, -0.7])}, strength: 10}}
  Absent: {{trainer_type: sac, max_steps: 1}}
env_settings: {{env_args: [--scene, team], num_areas: 2}}
"""
    )
    agent = tolman.train(config="mixed.yaml", **QUICK)
    assert {k: type(x).__name__ for k, x in agent._model.algorithms.items()} == {
        "Guide": "PPO",
        "Pusher": "POCA",
    }
    assert agent.act({"Pusher_0": [0.0] * 4})["Pusher_0"] == pytest.approx([0.7, -0.7], abs=0.2)
    assert set(agent.export("model.onnx", target="unity")) == {"Guide", "Pusher"}


def test_absent_keys_have_the_official_defaults():
    file = read(
        "behaviors: {Ball: {self_play: {team_change: 9, play_against_latest_model_ratio: 1}}}"
    )
    expected = {"algorithm": "ppo", "env.id": "unity:editor", "steps": 500_000, "by_role": {}}
    expected |= {"algo.round_steps": 10_240, "algo.batch_size": 1024, "net.hidden": (128, 128)}
    expected |= {"explore.pool": 10, "explore.pool_swap": 2000, "explore.pool_share": 0}
    assert expected.items() <= file.settings.items()
    assert "behaviors.Ball.self_play.team_change." in file.notes[0]


def test_a_key_without_an_equivalent_is_not_named_if_its_value_changes_nothing():
    signals = "reward_signals: {extrinsic: {gamma: 0.9}, rnd: {gamma: '0.9'}}"
    assert not read(f"behaviors: {{A: {{threaded: 'False', {signals}}}}}").notes


def test_the_base_port_is_for_builds_alone():
    text = "env_settings: {base_port: 6006, num_envs: 3}"
    assert "unity.port" not in read(text).settings
    settings = read(text, **{"env.id": "unity:Game"}).settings
    assert (settings["unity.port"], settings["workers"]) == (6006, 3)
    assert "unity.port" not in read("env_settings: {base_port: 5005, env_path: Game}").settings


def test_an_algorithm_beside_the_file_must_have_its_settings():
    assert "algo.adaptive_lr" not in read("behaviors: {A: }", algorithm="poca").settings
    with pytest.raises(tolman.UsageError, match="trainer_type is ppo, whose settings sac"):
        read("behaviors: {A: }", algorithm="sac")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "behaviors: {A: {hyperparameters: {lambda: 1}}}",
            "hyperparameters.lambda. Did you mean lambd",
        ),
        (
            "behaviors: {A: {hyperparameters: {tau: 1}}}",
            "no setting behaviors.A.hyperparameters.tau",
        ),
        ("behaviors: {A: {trainer_type: a2c}}", "must be one of ppo, sac, poca"),
        ("behaviors: {A: {max_steps: many}}", "behaviors.A.max_steps must be a whole number"),
        ("behaviors: {A: {reward_signals: {gail: {}}}}", "gail needs demo_path"),
        ("behaviors: {A: {reward_signals: {rnd: {}}}}", "needs an extrinsic or a gail signal"),
        ("behaviors: [A]", "behaviors should hold settings"),
        ("behaviors: {}\nbehaviours: {}", "Did you mean behaviors"),
        (
            "environment_parameters: {a: {curriculum: [{value: 1}, {value: 2}]}}",
            "completion_criteria",
        ),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(tolman.UsageError, match=f"file.yaml: .*{message}"):
        read(text)


def test_a_lesson_ends_by_the_smoothed_mean_of_its_own_episodes():
    until = {"reward": 5, "episodes": 2, "behaviour": "A"}
    lessons = [{"value": 1, "until": until}, {"value": 2, "until": until}, {"value": 3}]
    parameters = SceneParameters({"level": {"lessons": lessons}}, 100)

    def say(agent, reward=0.0, done=False, behaviour="A"):
        parameters.observe(
            [AgentReport((0, agent), behaviour, (0, "0", 0), done, False, reward, 0, {})]
        )
        parameters.advance(0, print)
        return parameters.lessons_passed

    def play(reward, behaviour="A"):
        say(0, behaviour=behaviour)
        say(0, reward / 2, behaviour=behaviour)
        return say(0, reward / 2, True, behaviour)

    say(1)
    assert [play(99, "B"), play(99, "B"), play(0), play(0), play(12), play(12)] == [0] * 5 + [1]
    say(1, 99, True)  # which began in the first lesson
    assert play(6) == 1
    state = parameters.get_state()
    parameters = SceneParameters({"level": {"lessons": lessons}}, 100)
    parameters.set_state(state)
    assert play(6) == 2


def test_even_checkpoints_divide_the_steps_of_all_the_behaviours():
    text = "behaviors: {A: {max_steps: 1000}, B: {max_steps: 1000, even_checkpoints: true}}"
    assert read(text).settings["checkpoint.every_steps"] == 400
