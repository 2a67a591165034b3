"""A team is one stream with an agent axis: VDN on the two-step game (Rashid et al. 2018)."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.toy_runs import algorithm_of, train
from tolman.core.spec import Spec
from tolman.core.streams import Deciding, Ended, Env, Step
from tolman.parts import Algorithm, Explore, OffPolicyConfig, QValues

START, SAFE, RISKY = range(3)
PAYOFFS = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]], float)


def seen(states):
    """Each agent sees the state and its own number, as one of six categories."""
    return {"obs": 2 * states[:, None] + np.arange(2), "present": np.ones((len(states), 2), bool)}


class TwoStep(Env):
    """The first agent's first action picks the matrix game that both then play."""

    specs = {"team": Spec(spaces.Discrete(6), spaces.Discrete(2), agents=2)}
    streams, lockstep = 16, True

    def reset(self, seed):
        self.states = np.full(self.streams, START)
        return {"team": Step(self.deciding())}

    def deciding(self):
        return Deciding(np.arange(self.streams), seen(self.states), np.zeros(self.streams))

    def step(self, actions):
        streams, chosen = actions["team"]
        first, second = chosen["action"].T
        if self.states[0] == START:
            self.states = SAFE + first
            return {"team": Step(self.deciding())}
        reward = PAYOFFS[self.states, first, second]
        ended = Ended(streams, seen(self.states), reward, np.ones(self.streams, bool))
        return {"team": Step(self.reset(0)["team"].deciding, ended)}


class VDN(Algorithm):
    """The team's Q value is the sum of its agents' (Sunehag et al. 2018)."""

    Config = OffPolicyConfig

    def __init__(self, setup):
        super().__init__(setup)
        self.q = QValues(self.torso.size, self.actions, self.net)
        self.target_q = self.targets.track(self.q)
        self.descent = self.optimizer("q", self.q)
        explore = Explore(self.q, self.actions, setup.config.explore, setup.clock)
        self.policy = self.act_with(explore)

    def update(self, batch, noise):
        features = self.torso.unroll(batch)
        q = self.actions.select(self.q(features.now), batch.action).sum(-1)
        best = self.target_q(features.next).amax((-2, -1)).sum(-1)
        self.descent.step(batch.mean((q - batch.reward - batch.discount * best).square()))
        self.targets.blend()


def trained(seed=0):
    algo = {"gamma": 0.99, "lr": 0.2, "lr_schedule": "linear", "tau": 0.1, "update_every": 32}
    size = {"steps": 12_000, "net__hidden": [], "algo__batch_size": 256}
    return train(VDN, TwoStep, algo=algo, explore__epsilon_end=1, seed=seed, **size)


@torch.no_grad()
def joint_q_values(agent):
    """`[state, first action, second action]`."""
    algorithm, observations = algorithm_of(agent), torch.from_numpy(seen(np.arange(3))["obs"])
    moment, _ = algorithm.policy.perceive({"obs": observations}, {})
    first, second = algorithm.q(moment.features(algorithm.torso))[:, :, 0].unbind(1)
    return (first[:, :, None] + second[:, None, :]).numpy()


def test_vdn_fits_the_best_additive_values_and_so_settles_for_seven():
    agent = trained()
    # Least squares under uniform play: row mean + column mean - grand mean.
    expected = [[[0.99 * 7] * 2, [0.99 * 6.5] * 2], [[7, 7], [7, 7]], [[-1.5, 2.5], [2.5, 6.5]]]
    assert joint_q_values(agent) == pytest.approx(np.array(expected), abs=0.25)
    assert agent.evaluate(4).returns == [7] * 4
