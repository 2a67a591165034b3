"""Built-in environments. Each is imported only when it is made."""

from __future__ import annotations

import gymnasium as gym

_TASKS = {
    "BitFlip-v0": ("bit_flip:BitFlip", None),
    "Catch-v0": ("catch:Catch", None),
    "SparseMaze-v0": ("sparse_maze:SparseMaze", 100),
}


def register() -> None:
    for name, (place, limit) in _TASKS.items():
        if f"tolman/{name}" not in gym.registry:
            gym.register(f"tolman/{name}", f"tolman.tasks.{place}", max_episode_steps=limit)
