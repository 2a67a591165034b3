import numpy as np
import pytest
from gymnasium import spaces

import tolman
from tolman.config.sections import EnvConfig
from tolman.envs.unity.agent_counter import AgentCounter
from tolman.envs.unity.agent_router import AgentRouter
from tolman.envs.unity.group_router import GroupRouter
from tolman.envs.unity.records import AgentReport
from tolman.envs.unity.scene_router import Learners, SceneRouter
from tolman.specs.spec import Spec

ROLES = {"A": "A"}
SPEC = Spec(spaces.Box(-99, 99, (1,)), spaces.Discrete(2), agents=2, asynchronous=True)


def said(agent, reward=0.0, end=None, group_reward=0.0, group=1):
    obs = {"obs": np.float32([agent])}
    return AgentReport(
        (0, agent), "A", (0, "0", group), bool(end), end == "cut", reward, group_reward, obs
    )


def ids(rows):
    return dict(zip(rows.obs["obs"].ravel().tolist(), rows.streams.tolist(), strict=True))


def test_rows_match_by_id_and_an_end_comes_before_the_next_episode():
    solo = AgentRouter(ROLES, None)
    streams = ids(solo.route([said(7), said(3), said(5)])["A"].deciding)
    step = solo.route([said(3, 1, "dead", 2)])["A"]
    assert step.deciding is None and ids(step.ended) == {3: streams[3]}
    assert step.ended.terminal.tolist() == [True] and step.ended.reward.tolist() == [3]
    step = solo.route([said(5), said(7, end="cut"), said(3), said(7), said(9, end="dead")])["A"]
    assert ids(step.ended) == {7: streams[7]} and not step.ended.terminal[0]
    assert ids(step.deciding)[5] == streams[5] and len(set(step.deciding.streams)) == 3


def test_a_limit_truncates_an_endless_episode():
    solo = AgentRouter(ROLES, 2)
    ends = [solo.route([said(0)])["A"].ended for _ in range(5)]
    assert [end is not None for end in ends] == [False, False, True, False, True]
    assert not ends[2].terminal[0]


def test_a_group_reward_counts_once_however_its_members_take_turns():
    groups = GroupRouter(ROLES, {"A": SPEC}, None)
    groups.route([said(1), said(2)])
    assert groups.route([said(1, 2, group_reward=10)])["A"].deciding.reward.tolist() == [11]
    assert groups.route([said(2, group_reward=15)])["A"].deciding.reward.tolist() == [5]
    step = groups.route([said(1, end="dead", group_reward=5, group=0), said(2)])["A"]
    assert step.ended is None and step.deciding.obs["present"].tolist() == [[False, True]]
    assert step.deciding.reward.tolist() == [0]
    step = groups.route([said(2, end="cut", group_reward=1), said(1), said(2)])["A"]
    assert step.ended.reward.tolist() == [1] and step.ended.terminal.tolist() == [False]
    assert step.ended.obs["present"].tolist() == [[False, True]]
    assert step.deciding.obs["present"].all()
    step = groups.route([said(1, end="dead"), said(2, end="dead")])["A"]
    assert step.ended.terminal.tolist() == [True] and step.deciding is None


def test_a_group_that_outgrows_its_size_names_the_setting():
    with pytest.raises(tolman.EnvError, match="team-size A=3"):
        GroupRouter(ROLES, {"A": SPEC}, None).route([said(1), said(2), said(3)])


@pytest.mark.parametrize("joint", [False, True])
def test_a_member_that_joins_after_another_draw_plays_on_the_side_of_its_group(joint):
    counter = AgentCounter()
    counter.count([said(1), said(2), said(3, group=2)])
    spec = Spec(SPEC.observation_space, SPEC.action_space)
    router = SceneRouter({"A": spec}, counter, {}, Learners(joint), EnvConfig(), None)
    router.route([said(1)], team="0", with_rivals=True)
    reports = [said(1), said(2), said(3, group=2)]
    router.route(reports, team="1", with_rivals=True)
    assert [router.is_opponent(report) for report in reports] == [False, False, True]
    router.route([said(1, end="end"), said(2, end="end"), said(1)], team="1", with_rivals=True)
    assert router.is_opponent(said(1))
