import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tolman
from tests.small_runs import StopAt, assert_same_run, command, train
from tolman.config import references, registry
from tolman.specs.privileged import select_privileged
from tolman.specs.spaces import Tree

BOX = spaces.Box(-1, 1, (1,))
ASYMMETRIC = [
    entry.name
    for entry in registry.BUILT_IN
    if references.resolve(entry.continuous or entry.reference).privileged_critic
]


class Lottery(gym.Env):
    """One step, whose pay is a prize that only the part `critic` shows, less the action's size."""

    observation_space = spaces.Dict({"policy": BOX, "critic": BOX})
    action_space = BOX

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = {
            name: self.np_random.uniform(-1, 1, 1).astype("f") for name in ("policy", "critic")
        }
        return self.obs, {}

    def step(self, action):
        return self.obs, float(5 * self.obs["critic"][0] - abs(action[0])), True, False, {}


class Cue(gym.Env):
    """The first step shows a side to all, and later ones only as privileged. The side pays."""

    observation_space = spaces.Dict({"policy": BOX, "privileged_state": BOX})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        shown = np.float32([2 * self.side - 1])
        return {"policy": shown * (self.steps == 0), "privileged_state": shown}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action == self.side), self.steps == 4, False, {}


def seen(policy, critic):
    return {"policy": np.float32([policy]), "critic": np.float32([critic])}


@pytest.mark.parametrize("name", ASYMMETRIC)
def test_the_critic_reads_the_privileged_part_and_the_policy_does_not(name):
    settings = {"steps": 64, "compile": "off", "quiet": True, "eval.every": 0, "net.hidden": (8,)}
    settings |= {"algo.batch_size": 16, "out": "run"}
    if references.resolve(registry.find(name).reference).Config.needs_dataset:
        settings["dataset"] = train("source", "ppo", Lottery).record("data", 50).folder
    agent = tolman.train(name, Lottery, **settings)
    assert agent.updates or name in ("ppo", "ippo", "impala", "a2c", "trpo", "npg")
    assert agent.act(seen(0.5, -1)) == agent.act(seen(0.5, 1)) == agent.act({"policy": [0.5]})
    assert agent.values(seen(0.5, -1)) != agent.values(seen(0.5, 1))


@pytest.mark.parametrize("settings", [{}, {"net.memory": "gru", "env.stack": 2}])
def test_the_critic_learns_what_only_it_can_know_and_the_run_resumes(settings):
    settings = settings | {"steps": 2000, "algo.lr": 0.01, "log.every": 500}
    agent = train("whole", "ppo", Lottery, settings)
    assert agent.values(seen(0, 0.5)) - agent.values(seen(0, -0.5)) == pytest.approx(5, abs=1)
    with pytest.raises(tolman.UsageError, match="critic"):
        agent.values({"policy": [0]})
    train("parts", "ppo", Lottery, settings, [StopAt(500)])
    tolman.resume("parts")
    assert_same_run("whole", "parts")


def test_components_of_a_plain_vector_can_be_privileged(capsys):
    agent = train("run", "sac", settings={"env.privileged": ("2",), "quiet": False})
    assert "Only the critic sees what is privileged in obs" in "".join(capsys.readouterr())
    assert agent.act([1, 0, -5]) == agent.act([1, 0, 5]) != agent.act([0, 1, 5])
    assert agent.values([1, 0, -5]) != agent.values([1, 0, 5])


def test_an_algorithm_without_a_critic_of_its_own_leaves_the_privileged_part_unread(capsys):
    agent = train("run", "dqn", Cue, {"quiet": False})
    assert "No network sees what is privileged" in "".join(capsys.readouterr())
    assert agent.q_values({"policy": [1]}).shape == (2,)


def test_an_onnx_model_has_no_privileged_input():
    onnx = pytest.importorskip("onnx")
    model = onnx.load(train("run", "ppo", Lottery).export("policy.onnx"))
    assert [value.name for value in model.graph.input] == ["obs.policy"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env.privileged": ("critc",)}, "critic"),
        ({"env.privileged": ("critic", "policy")}, "nothing to see"),
        ({"env.privileged": ("critic",), "env.observe": ("policy",)}, "env.observe omits"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(settings, words):
    with pytest.raises(tolman.UsageError, match=words):
        train("run", "ppo", Lottery, settings)


def test_a_privileged_teacher_is_distilled_into_a_student_with_memory():
    env = f"{__file__}:Cue"
    common = "--compile", "off", "--eval.every", 0, "--net.hidden", 16, "--algo.lr", 0.01
    teacher = "ppo", env, "--env.privileged", "[]", "--steps", 2000, "--out", "teacher"
    assert command("train", *teacher, *common) == 0
    assert tolman.load("teacher").evaluate(40).mean_return == 4
    scores = {}
    for memory in ("none", "gru"):
        student = "dagger", env, "--algo.teacher", "teacher", "--net.memory", memory
        words = "--steps", 200, "--algo.updates-per-round", 1, "--out", f"with-{memory}"
        assert command("train", *student, *words, *common) == 0
        scores[memory] = tolman.load(f"with-{memory}").evaluate(40).mean_return
    assert scores["gru"] == 4
    assert scores["none"] < 3.2


def test_naming_a_privileged_part_does_not_show_the_critics_group_to_the_policy():
    tree = Tree(spaces.Dict({"policy": BOX, "critic": BOX, "teacher": BOX}), "obs")
    hidden = select_privileged(tree, ("teacher",), ())
    assert {name for name, flags in hidden.items() if flags.all()} == {"obs.critic", "obs.teacher"}
