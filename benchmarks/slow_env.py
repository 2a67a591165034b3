"""CartPole at the price of a real simulator."""

from __future__ import annotations

import time
from typing import Any

import gymnasium as gym

STEP_SECONDS = 0.001


class SlowCartPole(gym.Wrapper[Any, Any, Any, Any]):
    """Burns processor time, since sleeping copies would overlap even on a single core."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1", disable_env_checker=True))

    def step(self, action: Any) -> Any:
        until = time.thread_time() + STEP_SECONDS
        result = self.env.step(action)
        while time.thread_time() < until:
            pass
        return result
