import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest

import tolman
from tests.small_runs import StopAt, assert_same_run, metrics, saved_steps, table, train
from tests.training.walks import BlindWalk, Walk
from tolman.training import reporter, trainer

FILMED = {"eval.every": 40, "eval.video_from": 0, "eval.video_format": "gif", "steps": 40}


class Timed(Walk):
    """Each step takes one second of a clock that only it moves."""

    now = 0

    def step(self, action):
        Timed.now += 1
        return super().step(action)


class Rising(Walk):
    """The n-th episode of a copy returns n."""

    def __init__(self):
        super().__init__()
        self.scores = itertools.count(1)

    def step(self, action):
        observation, _, _, over, info = super().step(action)
        return observation, next(self.scores) if over else 0, False, over, info


def test_time_decides_saves_and_the_stop_and_each_resume_has_the_budget_again(monkeypatch):
    for module in (trainer, reporter):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: Timed.now))
    settings = {"max_seconds": 45, "checkpoint.every_seconds": 18, "checkpoint.keep": 0}
    assert train("run", env=Timed, settings=settings).steps == 45
    assert saved_steps("run") == [18, 36, 45]
    resumed = tolman.resume("run", quiet=True)
    assert (resumed.steps, resumed.seconds) == (90, 90)


def test_a_run_stops_and_saves_after_a_number_of_episodes():
    assert train("run", env=Walk, settings={"max_episodes": 5}).steps == 35
    assert (len(table("run", "episodes.csv")), saved_steps("run")) == (5, [35])
    assert tolman.resume("run", max_episodes=6, quiet=True).steps == 42


def test_a_run_stops_at_the_first_evaluation_that_meets_the_target():
    settings = {"eval.every": 30, "eval.episodes": 1, "target_score": 3}
    assert train("run", env=Rising, settings=settings).steps == 90
    assert [float(row["mean_return"]) for row in table("run", "evaluations.csv")] == [1, 2, 3]
    assert saved_steps("run") == saved_steps("run", "best") == [90]


def test_without_evaluation_the_training_return_meets_the_target():
    settings = {"steps": 3000, "replay.warmup": 3000, "log.every": 500, "target_score": 50}
    assert train("run", env=Rising, settings=settings).steps < 3000
    assert metrics("run")[-1]["return"] >= 50


def test_a_run_evaluates_and_logs_at_an_end_that_is_off_the_schedule():
    train("run", settings={"steps": 70, "eval.every": 50, "eval.episodes": 1})
    assert [row["step"] for row in table("run", "evaluations.csv")] == ["50", "70"]
    assert [row["step"] for row in metrics("run")] == [20, 40, 60, 70]


def test_training_from_a_runs_config_repeats_it():
    train("run", "ppo", settings={"seed": 3})
    tolman.train(config="run/config.yaml", out="again", quiet=True)
    assert_same_run("run", "again")


@pytest.mark.parametrize(("envs", "kind"), [(1, "gif"), (4, "png")])
def test_video_switched_on_mid_run_works_and_changes_nothing_in_training(envs, kind):
    settings = {"envs": envs, "eval.every": 40, "eval.episodes": 2}
    train("plain", "ppo", Walk, settings)

    class Look(StopAt):
        def on_evaluation(self, run, evaluation):
            if run.steps == 80:
                tolman.load(run.folder, "best").evaluate(1, video="peek.gif")

    train("run", "ppo", Walk, settings, [Look(120)])
    tolman.resume("run", quiet=True, eval={"video_from": 200, "video_format": kind})
    assert [path.stem for path in Path("run/videos").iterdir()] == ["step-0000000200"]
    assert Path("peek.gif").exists()
    assert_same_run("plain", "run")


@pytest.mark.parametrize(
    ("env", "every", "complaint"), [(BlindWalk, 40, "cannot render"), (Walk, 0, "eval.every")]
)
def test_videos_that_cannot_be_made_are_refused_before_the_run(env, every, complaint):
    with pytest.raises(tolman.UsageError, match=complaint):
        train("run", "dqn", env, FILMED | {"eval.every": every})
    assert not Path("run").exists()


def test_a_video_that_cannot_be_written_does_not_end_the_run(capsys):
    class Block(tolman.Callback):
        def on_metrics(self, run, metrics):
            (run.folder / "videos").touch()

    assert train("run", "dqn", Walk, FILMED, [Block()]).steps == 40
    assert "No video at step 40" in capsys.readouterr().err
