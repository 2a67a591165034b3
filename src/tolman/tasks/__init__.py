"""Built-in environments. Each is imported only when it is made."""

from __future__ import annotations

import gymnasium as gym

_TASKS = {"Catch-v0": ("catch:Catch", None)}


def register() -> None:
    for name, (place, limit) in _TASKS.items():
        if f"tolman/{name}" not in gym.registry:
            gym.register(f"tolman/{name}", f"tolman.tasks.{place}", max_episode_steps=limit)
