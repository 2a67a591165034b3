"""MinAtar's Breakout (Young and Tian 2019), with its three actions named for `env.steadiness`."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
from gymnasium import spaces
from minatar.environment import Environment


class Breakout(gym.Env[Any, Any]):
    def __init__(self) -> None:
        self.game = Environment("breakout")  # with MinAtar's own sticky actions, at 0.1
        self.moves = self.game.minimal_action_set()
        self.observation_space = spaces.MultiBinary(self.game.state_shape())
        self.action_space = spaces.Discrete(len(self.moves))

    def get_action_meanings(self) -> list[str]:
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.seed(seed)
        self.game.last_action = 0
        self.game.reset()
        return self.game.state(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, over = self.game.act(self.moves[action])
        return self.game.state(), float(reward), bool(over), False, {}
