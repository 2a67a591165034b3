"""Every algorithm's speed at its defaults: python -m benchmarks.algorithms [NAME or FAMILY ...].

A speed is steps for each second of processor time on one thread, over whole rounds of learning.
"""

from __future__ import annotations

import sys
import time
from typing import Any

import gymnasium as gym

from benchmarks.records import HERE, save
from benchmarks.stopwatch import time_training
from tolman.config import references, registry
from tolman.config.algo import OfflineConfig
from tolman.core.process import tune_allocator


def random_play(task: str) -> list[dict[str, Any]]:
    env = gym.make(task)
    episodes = []
    env.action_space.seed(0)
    for seed in range(20):
        rows = [(env.reset(seed=seed)[0], None, 0.0)]
        over = False
        while not over:
            obs, reward, *ends, _ = env.step(action := env.action_space.sample())
            rows = [*rows, (obs, action, float(reward))]
            over = any(ends)
        obs, actions, rewards = map(list, zip(*rows, strict=True))
        episodes.append({"obs": obs, "actions": actions[1:], "rewards": rewards[1:], "done": True})
    return episodes


def task_of(entry: registry.Entry) -> str:
    if entry.family == "multi-agent":
        return "mpe/simple_speaker_listener-v4"
    if "subtasks" in entry.inputs:
        return "tolman/SubtaskGraph-v0"
    is_actor_critic = entry.family == "actor-critic" or entry.name == "rlpd"
    discrete = not is_actor_critic and "discrete" in (entry.actions or ())
    return "CartPole-v1" if discrete else "Pendulum-v1"


def settings_of(entry: registry.Entry) -> dict[str, Any]:
    """The data or the teacher that an algorithm needs, and a short warm-up if it has one."""
    algo = references.resolve(entry.reference).Config
    settings: dict[str, Any] = {"steps": 100_000, "threads": 1, "device": "cpu"}
    if issubclass(algo, OfflineConfig):
        settings["dataset"] = random_play(task_of(entry))
    elif algo.off_policy:
        settings["replay.warmup"] = 200
    if algo.needs_teacher:
        settings["algo.teacher"] = f"{HERE.parent / 'examples' / 'rules.py'}:balance"
    return settings


def measure(entry: registry.Entry) -> None:
    task = task_of(entry)
    found: dict[str, Any] = {"family": entry.family, "task": task}
    settings = settings_of(entry)
    for name, mode in (("eager", "off"), ("compiled", "on")):
        timed = time_training(entry.name, task, time.process_time, settings | {"compile": mode})
        found |= {name: timed["speed"], "updates_per_step": timed["updates_per_step"]}
    save(f"algorithms/{entry.name}", found)


if __name__ == "__main__":
    tune_allocator()
    for each in registry.BUILT_IN:
        if not sys.argv[1:] or {each.name, each.family} & set(sys.argv[1:]):
            measure(each)
