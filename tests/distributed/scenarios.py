"""Runs on Ray. `test_ray.py` starts each as a program, in a network namespace of its own."""

import json
import sys
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from gymnasium import spaces

import tolman
from tolman.testing.probes import Fork
from tolman.testing.runs import assert_same_weights

QUICK = {"quiet": True, "eval.every": 0, "log.tensorboard": False, "net.hidden": (32,)}


def actors():
    return [
        x
        for x in psutil.Process().children(recursive=True)
        if x.status() != "zombie" and "RayActor" in x.name()
    ]


def metrics(agent):
    return [json.loads(line) for line in (agent.run / "metrics.jsonl").read_text().splitlines()]


class Kill(tolman.Callback):
    """Kills an actor once, and notes the processes and listening addresses of the cluster."""

    def __init__(self, at):
        self.at, self.before, self.after = at, [], set()

    def on_episode(self, run, episode):
        if not self.before and run.steps >= self.at and len(found := actors()) == 2:
            self.before, self.nodes = found, {x.ppid() for x in found}
            self.addresses = {x.laddr.ip for x in psutil.net_connections() if x.status == "LISTEN"}
            found[0].kill()
        elif self.before and run.steps > self.at + 600:
            self.after.add(episode.stream)
            if len(self.after) == 2:
                run.stop()
            time.sleep(0.02)  # the replacement takes seconds to start


class Offset(gym.ObservationWrapper):
    def __init__(self):
        super().__init__(Fork())
        self.observation_space = spaces.Box(1000, 1050, (3,))

    def observation(self, observation):
        return 1000 + 50 * observation


def local_cluster():
    """Learning, a kill, a resume and a fault, each on a cluster that the run starts itself."""
    kill = Kill(at=2500)
    algo = {"gamma": 0.75, "lr": 1e-2, "update_every": 8, "batch_size": 32, "target_every": 50}
    settings = {"steps": 10**6, "schedule_steps": 2500, "algo": algo, "actors": 2}
    agent = tolman.train(
        "dqn", Offset, **settings, **QUICK, ray={"levels": (0.5, 0)}, callbacks=[kill]
    )
    assert kill.after == {0, 1} and kill.addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert abs(agent.updates - (agent.steps - 125) / 8) <= 1
    assert 0 < max(row.get("max_staleness", 0) for row in metrics(agent)) <= 10**4
    assert abs(agent.values(1000 + 50 * Fork.START) - Fork.VALUES[0]) < 0.2
    episodes = (agent.run / "episodes.csv").read_text().count("\n")
    tolman.resume(agent.run, steps=agent.steps + 300, quiet=True, ray={"levels": (0, 0)})
    new = (agent.run / "episodes.csv").read_text().splitlines()[episodes:]
    assert {line.split(",")[4] for line in new} == {"1.5"}  # so they had weights and statistics


class Breaks(Fork):
    def step(self, action):
        raise ValueError("the motor is on fire")


def two_nodes():
    from tolman.distributed.cluster import loopback_only

    with loopback_only(Path.cwd()):
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 10**8}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            common = QUICK | {"actors": 2, "ray.address": cluster.address, "envs": 2}
            kill = Kill(at=500)
            agent = tolman.train("impala", "CartPole-v1", steps=10**6, **common, callbacks=[kill])
            assert len(kill.nodes) == 2 and kill.after == {0, 1}
            assert max(row.get("max_staleness", 0) for row in metrics(agent)) > 0

            first, second = (
                tolman.train(
                    "ppo", Offset, steps=512, **common, algo={"epochs": 1, "batch_size": 64}
                )
                for _ in range(2)
            )
            assert_same_weights(first, second)
            assert all(
                abs(row.get("kl", 0)) < 1e-6 and not row.get("staleness") for row in metrics(first)
            )

            game = tolman.train(
                "muzero",
                "classic/tictactoe-v3",
                steps=300,
                **common,
                algo={"simulations": 4, "batch_size": 8},
            )
            assert game.updates
            with pytest.raises(tolman.EnvError, match="(?s)In actor .*the motor is on fire"):
                tolman.train("dqn", Breaks, **common)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    _, alive = psutil.wait_procs(psutil.Process().children(recursive=True), 10)
    assert not alive, [x.cmdline() for x in alive]
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    assert counts[names.index("OutNoRoutes")] == "0", "Something was sent beyond loopback."
