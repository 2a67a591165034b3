"""Scenes with teams, controllers of their own and members that take turns."""

from pathlib import Path

import numpy as np
import pytest

import tolman
from tests.envs.unity.players import ENV, episodes, metrics, open_env, play_model, report, train
from tests.envs.unity.recordings import floats, write_demo
from tolman.cli.main import main
from tolman.envs.unity.demos import Demo

SMALL = {"algo.batch_size": 64, "algo.epochs": 1, "compile": "off"}


def scripted_footballer(observation):
    ahead, above = 2 * observation[2:4]
    if ahead >= 0:
        return 2 if above or not ahead else 3
    return (4 if above > 0 else 3) if above else 1


def test_a_good_player_scores_its_own_sides_return_against_random_play():
    unity = {"args": "--scene football", "areas": 8}
    evaluation = tolman.evaluate(scripted_footballer, ENV, episodes=60, unity=unity)
    assert evaluation.episodes == 60 and evaluation.mean_return > 0.8
    assert evaluation.info["won.0"] > 0.8 and evaluation.info["won.1"] > 0.8


@pytest.mark.parametrize("algorithm", ["ppo", "poca"])
@pytest.mark.parametrize("scene", ["football", "uneven"])
def test_self_play_rates_the_learner_and_resumes(algorithm, scene):
    settings = {"explore.pool": 3, "explore.pool_share": 1, "unity.areas": 8, "log.every": 100}
    agent = train(algorithm, f"--scene {scene}", 3000, **SMALL | settings)
    rows = episodes(agent)
    assert all(bool(row["info.won.0"]) != bool(row["info.won.1"]) for row in rows)
    assert all(any(row[f"info.won.{team}"] for row in rows) for team in "01")
    results = [
        (float(row[f"info.won.{x}"]) - float(row[f"info.lost.{x}"])) / 2
        for row in rows
        for x in "01"
        if row[f"info.won.{x}"]
    ]
    elo = metrics(agent)[-1]["elo"]
    assert any(results) and elo == pytest.approx(1200 + sum(results), abs=1.5)
    assert {row["elo"] for row in metrics(agent)} != {1200}
    resumed = tolman.resume(agent.run, steps=3001, quiet=True)
    assert metrics(resumed)[-1]["elo"] == pytest.approx(elo, abs=2)
    assert resumed.evaluate(4, opponent=str(agent.run)).episodes == 4


def test_a_pool_needs_a_second_team():
    with pytest.raises(tolman.UsageError, match="needs two teams"):
        train("ppo", "--scene crowd", 100, **{"explore.pool": 2})


@pytest.mark.parametrize("algorithm", ["ppo", "mappo"])
def test_the_rest_of_a_game_after_a_reset_has_no_score(algorithm):
    agent = train(algorithm, "--scene relay", 300, **SMALL, **{"unity.reset_every": 47})
    # The members' own episodes; or the game's nine steps, less the one at which nobody decides.
    lengths = {"ppo": {2, 3, 4}, "mappo": {8}}[algorithm]
    assert {int(row["length"]) for row in episodes(agent)} == lengths
    assert set(agent.evaluate(5).lengths) <= lengths


def test_a_recording_holds_whole_episodes_only():
    agent = train("ppo", "--scene relay", 10)
    assert agent.record("data", episodes=8).steps == 2 * (2 + 2 + 4 + 3)


@pytest.mark.parametrize(
    ("algorithm", "memory"),
    [
        ("ppo", {"net.memory": "lstm"}),
        ("ppo", {"env.stack": 3, "env.previous_action": True}),
        ("poca", {"net.memory": "gru"}),
    ],
)
def test_an_exported_model_has_the_memory_that_it_had_in_training(algorithm, memory):
    agent = train(algorithm, "--scene relay", 300, **SMALL | memory | {"algo.lr": 0.02})
    agent.evaluate(12, unity={"args": "--scene relay --report report.json"})
    model = {"Runner": agent.export("model.onnx", target="unity")}
    first, *_, in_the_game = play_model("relay", model, 24, "--deterministic", "--results")
    assert report()["results"][-1] == pytest.approx(in_the_game, abs=1e-4)
    assert abs(first - in_the_game) > 1e-3  # only an area's first game has no done rows before it


def test_learning_replays_the_memory_of_members_that_wait_and_join():
    settings = {"net.memory": "gru", "algo.lr": 0, "algo.normalize_obs": False}
    agent = train("poca", "--scene relay", 300, **SMALL | settings)
    logged = [row["kl"] for row in metrics(agent) if "kl" in row]
    assert logged and max(logged) < 1e-9


def test_a_stack_is_refused_for_members_that_take_turns():
    with pytest.raises(tolman.EnvError, match="Stacked Vectors"):
        train("poca", "--scene relay", 100, **{"env.stack": 2})


def test_poca_learns_the_sacrifice_and_its_model_plays_it():
    settings = {"unity.areas": 16, "algo.lr": 3e-3, "algo.round_steps": 512}
    agent = train("poca", "--scene dungeon", 12_000, **settings)
    model = {"Prisoner": agent.export("model.onnx", target="unity")}
    assert np.mean(play_model("dungeon", model, 20, "--deterministic", "--results")) == 1


@pytest.mark.parametrize("package", ["2.0.1", "3.0.0", "4.1.0"])
def test_a_model_with_a_grid_and_a_goal_plays_as_the_agent_does(package):
    args = f"--scene courier --package {package}"
    with open_env(args) as env:
        assert env.specs["agent"].goals == ("obs.vector_1",)
        grids = env.reset(0)["agent"].deciding.obs["obs.visual_0"]
        assert grids.sum((1, 2)).tolist() == [[1, 1]]
    agent = train("ppo", args, 64, **SMALL)
    assert any("conditioned" in name for name in agent._model.policies["agent"].state_dict())
    model = {"Courier": agent.export("model.onnx", target="unity")}
    assert len(play_model("courier", model, 3, "--results", "--package", package)) == 3


def test_a_recording_with_images_of_either_order_needs_the_setting():
    def recording(name, shape, properties):
        image = floats(np.arange(6), shape, properties=properties)
        return write_demo(name, [([image], {"discrete": [1]})] * 3, branches=[2])

    def first_pixel(*arguments):
        return next(Demo(*arguments).episodes()).obs["obs.visual_0"][0, 0, 0].tolist()

    assert first_pixel(Path(recording("old.demo", [1, 3, 2], [2, 2, 1]))) == [0, 1]
    new = Path(recording("new.demo", [2, 1, 3], [1, 2, 2]))
    assert [first_pixel(new, order) for order in ("hwc", "chw")] == [[0, 1], [0, 3]]
    with pytest.raises(tolman.UsageError, match="image-order"):
        tolman.train("bc", dataset=str(new), steps=1, quiet=True)
    assert (
        main(["train", "bc", "--dataset", str(new), "--steps", "1", "--data.image-order", "chw"])
        == 0
    )


def test_a_contest_without_evaluations_ends_with_its_best_rating(capsys):
    settings = {"explore.pool": 2, "unity.areas": 8, "log.every": 100, "quiet": False}
    train("ppo", "--scene football", 1500, **SMALL | settings)
    assert "; best elo 1" in capsys.readouterr().out
