import pytest

import tolman
from benchmarks.algorithms import settings_of, task_of
from tolman.config import registry


@pytest.mark.parametrize("name", ["ppo", "dqn", "cql", "rlpd", "dagger"])
def test_each_way_of_learning_accepts_the_settings_of_the_speed_table(name):
    entry = registry.find(name)
    settings = settings_of(entry) | {"steps": 208, "compile": "off", "eval.every": 0}
    agent = tolman.train(name, task_of(entry), quiet=True, **settings)
    assert agent.steps >= 208
