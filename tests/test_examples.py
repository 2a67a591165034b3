from pathlib import Path

import pytest

import tolman
from tolman.testing import QUICK, Contract

EXAMPLES = Path(__file__).parent.parent / "examples"


def expected_sarsa(case):
    total = 0.0
    for cell in case.cells:
        target = cell.reward
        if not cell.terminated:
            legal = case.call("target_q.mlp", cell.next_observation)[cell.next_mask]
            epsilon = case.config.epsilon
            target += case.config.gamma * ((1 - epsilon) * legal.max() + epsilon * legal.mean())
        error = abs(case.call("q.mlp", cell.observation)[int(cell.action[0])] - target)
        total += error**2 / 2 if error < 1 else error - 0.5
    return {"q": total / len(case.cells)}


@pytest.mark.parametrize("check", QUICK)
def test_an_algorithm_outside_the_package_passes_the_contract(check, tmp_path):
    Contract(f"{EXAMPLES / 'expected_sarsa.py'}:ExpectedSarsa", expected_sarsa).run(check, tmp_path)


def test_the_corridor_is_walked_without_a_wasted_step():
    corridor = f"{EXAMPLES / 'corridor.py'}:Corridor"
    agent = tolman.train("ppo", corridor, steps=8000, eval={"every": 0}, quiet=True)
    result = agent.evaluate(2)
    assert (result.lengths, result.success_rate) == ([8, 8], 1)
