"""Adaptation to unseen subtask graphs: python -m benchmarks.subtask_graphs.

It needs the runs of the rows `msgi-meta-subtasks` and `ppo-subtasks`, which train on other graphs
of D1. After K episodes on a graph, each method plays four more. Their return is 0 at that of random
play, and 1 at that of GRProp on the true graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tolman
from benchmarks.records import save
from benchmarks.scores import RUNS
from tolman.subtasks.comparison import precision_and_recall
from tolman.subtasks.graph import Graph
from tolman.subtasks.grprop import GRProp
from tolman.subtasks.inference import Evidence, infer
from tolman.tasks.subtask_graph import SubtaskGraph

GRAPHS = 100
TESTS = 4
EPISODES = (1, 2, 5, 10, 20)
SETS = ("D1", "D2", "D3", "D4")
Played = tuple[list[Any], list[Any], list[Any]]  # observations, actions and rewards
Choose = Callable[[list[Any]], Any]  # an action for each observation


def play(envs: list[SubtaskGraph], choose: Choose, episodes: int, seed: int) -> list[list[Played]]:
    """The first episodes of each environment. `choose` is never told that one has ended."""
    obs = [env.reset(seed=seed + index)[0] for index, env in enumerate(envs)]
    logs: list[list[Played]] = [[([x], [], [])] for x in obs]
    while any(len(log) <= episodes for log in logs):
        for index, action in enumerate(choose(obs)):
            if len(log := logs[index]) <= episodes:
                after, reward, over, _, _ = envs[index].step(action)
                for part, value in zip(log[-1], (after, action, reward), strict=True):
                    part.append(value)
                if over or after["time_left"][1] != obs[index]["time_left"][1]:
                    after = envs[index].reset()[0] if over else after
                    log.append(([after], [], []))
                obs[index] = after
    return [log[:episodes] for log in logs]


def mean_return(logs: list[list[Played]]) -> float:
    return float(np.mean([sum(rewards) for log in logs for _, _, rewards in log]))


def measure(name: str) -> dict[str, Any]:
    envs = [SubtaskGraph(name, number) for number in range(GRAPHS)]
    random = np.random.default_rng(1)

    def at_random(obs: list[Any]) -> list[int]:
        return [random.choice(np.flatnonzero(x["action_mask"])) for x in obs]

    def planned(graphs: list[Graph]) -> float:
        policies = [GRProp(graph) for graph in graphs]
        return mean_return(play(envs, lambda obs: map(GRProp.act, policies, obs), TESTS, 10_000))

    low = mean_return(play(envs, at_random, 5 * TESTS, 10_000))
    high = planned([env.graph for env in envs])
    found: dict[str, Any] = {
        "random": round(low, 3),
        "grprop": round(high, 3),
    }

    ppo, explorer = (
        tolman.load(RUNS / f"{x}-subtasks" / x / "seed1") for x in ("ppo", "msgi-meta")
    )
    trials = [SubtaskGraph(name, number, max(EPISODES) + TESTS) for number in range(GRAPHS)]
    logs = play(trials, ppo.act, max(EPISODES) + TESTS, 0)
    scores = [mean_return([log[k : k + TESTS] for log in logs]) for k in EPISODES]
    found["ppo"] = {"reward": [round((x - low) / (high - low), 3) for x in scores]}

    learned = functools.partial(explorer.act, sample=True)
    for method, choose in (("msgi_random", at_random), ("msgi_learned", learned)):
        logs = play(envs, choose, max(EPISODES), 0)
        rows = []
        evidence = [Evidence(len(env.graph)) for env in envs]
        for k in EPISODES:
            for known, log in zip(evidence, logs, strict=True):
                for obs, actions, rewards in log[known.episodes : k]:
                    flags = ([x[part] for x in obs] for part in ("completion", "eligibility"))
                    known.add_episode(next(flags), next(flags), actions, rewards)
            graphs = [infer(known) for known in evidence]
            right = np.mean(list(map(precision_and_recall, graphs, (x.graph for x in envs))), 0)
            rows.append([(planned(graphs) - low) / (high - low), *right])
        columns = np.round(rows, 3).T.tolist()
        found[method] = dict(zip(("reward", "precision", "recall"), columns, strict=True))
    return found


if __name__ == "__main__":
    save("subtask-graphs", {"episodes": EPISODES} | {name: measure(name) for name in SETS})
