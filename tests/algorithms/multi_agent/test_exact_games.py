"""Games whose solution under uniform exploration is known for each method."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch

from tests.envs.multi_agent.games import non_monotonic, two_step
from tests.toy_runs import table, train
from tolman.algorithms.multi_agent import mixers
from tolman.algorithms.multi_agent.team_features import TeamEncoder

GENTLER = {
    # Unscaled, the Huber loss is flat between the payoffs 1 and 8, and has no reason to fit 4.5.
    "independent-q": {"algo__reward_scale": 0.1},
    "qtran-base": {"algo__lr": 0.006, "net__hidden": [64], "steps": 6000},
}


def trained(name, game, seed=0, **settings):
    algo = {"lr": 0.02, "lr_final": 0, "batch_size": 128, "update_every": 8, "target_every": 100}
    algo |= {"normalize_reward": False, "normalize_obs": False}
    common = {"steps": 4000, "envs": 8, "net__hidden": [32], "explore__epsilon_end": 1}
    flat = {f"algo__{key}": value for key, value in algo.items()}
    return train(name, game, seed=seed, replay__warmup=1000, **flat | common | settings)


@pytest.mark.parametrize(("name", "score"), [("qmix", 8), ("vdn", 7), ("independent-q", 7)])
def test_only_a_state_dependent_mixture_finds_the_risky_eight(name, score, seed=0):
    assert trained(name, two_step, seed, **GENTLER.get(name, {})).evaluate(1).mean_return == score


@pytest.mark.parametrize(
    ("name", "score"),
    [("qtran-base", 8), ("qtran-alt", 8), ("vdn", 0), ("qmix", 0), ("qatten", 0)],
)
def test_monotone_mixtures_miss_an_optimum_that_lies_between_penalties(name, score, seed=0):
    assert (
        trained(name, non_monotonic, seed, **GENTLER.get(name, {})).evaluate(1).mean_return == score
    )


def test_qplex_finds_that_optimum_once_its_mixer_learns_faster_than_its_agents(seed=0):
    """It crosses over by the noise of its updates, which happens on eight seeds of ten."""
    slow_agents = {"net__hidden": [], "env__agent_id": False, "algo__mixer_hidden": 256}
    steady = {
        "algo__lr": 0.004,
        "algo__lr_final": 1,
        "algo__update_every": 2,
        "algo__batch_size": 64,
    }
    scored = {"eval__every": 250, "eval__episodes": 1}
    agent = trained("qplex", non_monotonic, seed, **slow_agents | steady | scored)
    late = [float(row["mean_return"]) for row in table(agent, "evaluations.csv")[-8:]]
    assert late.count(8) >= 3


def random_scene(rows=200, agents=3):
    torch.manual_seed(0)
    features = torch.randn(rows, agents, 5)
    present = torch.ones(rows, agents)
    return TeamEncoder.team_features([features], [None], [present], 3 * torch.randn(rows, 4))


def test_vdn_is_the_sum():
    q = torch.tensor([[1.0, -4, 0.5]])
    assert mixers.Sum()(q, random_scene(1)).item() == -2.5


@pytest.mark.parametrize(
    "build",
    [
        lambda: mixers.Monotonic(3, 7, 8, False),
        lambda: mixers.Monotonic(3, 7, 8, True),
        lambda: mixers.Attention([5], 7, 8),
    ],
)
def test_qmix_and_qatten_rise_with_every_agents_value_in_every_state(build):
    scene = random_scene()
    q = (5 * torch.randn(200, 3)).requires_grad_()
    (slopes,) = torch.autograd.grad(build()(q, scene).sum(), q)
    assert (slopes >= 0).all() and slopes.std(0).min() > 1e-3


@torch.no_grad()
@pytest.mark.parametrize("norm", [True, False])
def test_only_a_normalised_mixer_keeps_its_values_bounded_in_states_far_from_any_seen(norm):
    near = random_scene()
    far = dataclasses.replace(near, state=1000 * near.state)
    q = torch.randn(200, 3)
    monotonic = mixers.Monotonic(3, 7, 8, norm)
    duplex = mixers.Duplex(3, 7, 6, 8, heads=4, layers=1, norm=norm)
    for mix in (monotonic, lambda q, scene: duplex(q, q + 1, scene, torch.ones(200, 6))):
        growth = mix(q, far).abs().max() / mix(q, near).abs().max()
        assert growth < 2 if norm else growth > 100


@torch.no_grad()
def test_the_best_joint_action_of_qplex_is_each_agents_own_best():
    scene = random_scene(agents=2)
    mixer = mixers.Duplex(2, 6, 6, 8, heads=4, layers=2, norm=True)
    scores = torch.randn(200, 2, 3)
    totals = []
    for pair in itertools.product(range(3), repeat=2):
        joint = torch.eye(3)[list(pair)].flatten().expand(200, -1)
        totals.append(mixer(scores[:, [0, 1], list(pair)], scores.amax(-1), scene, joint))
    best = np.ravel_multi_index(tuple(scores.argmax(-1).T.numpy()), (3, 3))
    assert torch.stack(totals).argmax(0).tolist() == best.tolist()
