"""The algorithms by name. This is plain data: reading it imports none of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from tolman.core.errors import UsageError, suggest
from tolman.core.references import is_reference

ENTRY_POINTS = "tolman.algorithms"

DISCRETE = ("discrete", "multi-discrete")
BOUNDED = (*DISCRETE, "continuous", "hybrid")
ANY_ACTION = (*BOUNDED, "unbounded")


@dataclass(frozen=True)
class Entry:
    """A name for an algorithm class, with the settings that the name implies."""

    name: str
    reference: str
    family: str = "custom"
    summary: str = ""
    actions: tuple[str, ...] | None = None  # None: as the class's own `actions` says
    settings: Mapping[str, Any] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()

    @property
    def supports(self) -> list[str]:
        return [*self.actions, "images", "masks", "memory"] if self.actions else []


def _built_in(name: str, place: str, summary: str, actions: tuple[str, ...], **more: Any) -> Entry:
    family = place.partition(".")[0].replace("_", "-")
    return Entry(name, f"tolman.algorithms.{place}", family, summary, actions, **more)


def _on_q(name: str, place: str, summary: str, **more: Any) -> Entry:
    return _built_in(name, f"value_based.{place}", summary, DISCRETE, **more)


def _on_policy(name: str, place: str, summary: str, **more: Any) -> Entry:
    return _built_in(name, f"policy_gradient.{place}", summary, ANY_ACTION, **more)


def _off_policy(name: str, place: str, summary: str, **more: Any) -> Entry:
    return _built_in(name, f"actor_critic.{place}", summary, BOUNDED, **more)


_NO_TARGETS = {"algo.target_networks": False}
_DUELING = {"algo.double": True, "algo.dueling": True}
_RAINBOW = _DUELING | {
    "algo.n_step": 3,
    "net.noisy": True,
    "replay.prioritized": True,
    "replay.alpha": 0.5,
    "explore.epsilon_start": 0,
    "explore.epsilon_end": 0,
}

BUILT_IN = (
    _on_policy("ppo", "ppo:PPO", "Proximal policy optimisation"),
    _on_policy("pg", "reinforce:Reinforce", "Monte Carlo policy gradient", aliases=("reinforce",)),
    _on_policy("ac", "ac:AC", "One-step actor-critic"),
    _on_policy("a2c", "a2c:A2C", "Advantage actor-critic"),
    _on_policy("npg", "trpo:TRPO", "Natural policy gradient", settings={"algo.backtracks": 0}),
    _on_policy("trpo", "trpo:TRPO", "Trust region policy optimisation"),
    _on_policy("cem", "cem:CEM", "Cross-entropy method"),
    _off_policy("sac", "sac:SAC", "Soft actor-critic"),
    _off_policy("sac-v", "sac_v:SACV", "Soft actor-critic with a value network"),
    _off_policy("tac", "sac_v:SACV", "Tsallis actor-critic", settings={"algo.entropic_index": 1.5}),
    _off_policy("tqc", "tqc:TQC", "Truncated quantile critics"),
    _off_policy("crossq", "crossq:CrossQ", "SAC with batch normalisation and no targets"),
    _off_policy("dpg", "ddpg:DDPG", "Deterministic policy gradient", settings=_NO_TARGETS),
    _off_policy("ddpg", "ddpg:DDPG", "Deep deterministic policy gradient"),
    _off_policy("td3", "td3:TD3", "Twin delayed DDPG"),
    _on_q("dqn", "dqn:DQN", "Deep Q-network"),
    _on_q("ddqn", "dqn:DQN", "Double DQN", settings={"algo.double": True}),
    _on_q("dueling-dqn", "dqn:DQN", "Dueling double DQN", settings=_DUELING, aliases=("dddqn",)),
    _on_q("averaged-dqn", "averaged_dqn:AveragedDQN", "DQN with targets from past networks"),
    _on_q("bootstrapped-dqn", "bootstrapped_dqn:BootstrappedDQN", "DQN exploring by an ensemble"),
    _on_q("sql", "sql:SQL", "Soft Q-learning"),
    _on_q("maxsqn", "maxsqn:MaxSQN", "Soft twin Q-network with a tuned temperature"),
    _on_q("c51", "c51:C51", "Categorical DQN"),
    _on_q("qrdqn", "qrdqn:QRDQN", "Quantile-regression DQN"),
    _on_q("iqn", "iqn:IQN", "Implicit quantile network"),
    _on_q("fqf", "fqf:FQF", "Fully parameterised quantile function"),
    _on_q("rainbow", "c51:C51", "C51 with five more improvements", settings=_RAINBOW),
    _on_q("pqn", "pqn:PQN", "Parallelised Q-network, without replay"),
)


def entries() -> list[Entry]:
    """The built-in names, then those that installed packages add."""
    taken = {name for entry in BUILT_IN for name in (entry.name, *entry.aliases)}
    added = [
        Entry(point.name.lower(), point.value, "plugin")
        for point in metadata.entry_points(group=ENTRY_POINTS)
        if point.name.lower() not in taken
    ]
    return [*BUILT_IN, *added]


def find(name: str) -> Entry:
    """The entry for a registered name in any letter case, or for a user's reference."""
    if is_reference(name):
        return Entry(name.rpartition(":")[2].lower(), name)
    wanted = name.strip().lower().replace("_", "-")
    for source in (lambda: BUILT_IN, entries):
        for entry in source():
            if wanted == entry.name.replace("_", "-") or wanted in entry.aliases:
                return entry
    names = [entry.name for entry in entries()]
    raise UsageError(f"There is no algorithm named {name!r}. {suggest(name, names)}")


def fitting(needs: set[str]) -> list[str]:
    """The built-in algorithms that support all these kinds of action."""
    return [entry.name for entry in BUILT_IN if needs <= set(entry.actions or ())]
