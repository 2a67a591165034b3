"""Share out a scene's reports among the routers of its learners and of their opponents."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tolman.config.sections import EnvConfig
from tolman.envs.base import Step, rival
from tolman.envs.unity.agent_counter import AgentCounter
from tolman.envs.unity.agent_router import AgentRouter
from tolman.envs.unity.group_router import GroupRouter
from tolman.envs.unity.records import AgentReport, Group, Who
from tolman.specs.agent_groups import ONE_TEAM
from tolman.specs.spaces import Array
from tolman.specs.spec import AGENT, Spec

Router = AgentRouter | GroupRouter


@dataclass(frozen=True)
class Learners:
    """Which behaviours are learned by a team algorithm.

    Attributes:
        joint: Whether the run's algorithm is one.
        apart: The same for each behaviour that has an algorithm of its own.
    """

    joint: bool = False
    apart: Mapping[str, bool] = dataclasses.field(default_factory=dict)


class _Seat(NamedTuple):
    """The side on which an agent plays its episode, and the group that it began that in."""

    opposed: bool  # whether an opponent takes part in its episode
    is_opponent: bool
    group: Group


class SceneRouter:
    """Makes a role of each behaviour, and turns the agents' reports into those roles' steps.

    An agent plays for the learner or for the opponent from the start of its episode to the end.
    One that joins a group whose game is in progress plays on the side of that group.

    Attributes:
        roles: The role of each behaviour.
        specs: The spec of each role.
        in_game: The roles of the run's team algorithm, for which `GAME` is counted.
    """

    def __init__(
        self,
        specs: Mapping[str, Spec],
        counter: AgentCounter,
        team_size: Mapping[str, int],
        learners: Learners,
        config: EnvConfig,
        limit: int | None,
    ) -> None:
        together = [name for name in specs if name not in learners.apart]
        is_named = learners.joint or len(specs) > 1 or not together
        self.roles = {name: name if is_named else AGENT for name in specs}
        self.specs: dict[str, Spec] = {}
        self.widths = {rival(role): counter.agents[name] for name, role in self.roles.items()}
        for name, role in self.roles.items():
            is_joint = learners.apart.get(name, learners.joint)
            size = team_size.get(name, counter.in_group[name]) if is_joint else 0
            agents = tuple(f"{name}_{i}" for i in range(size)) or ((name,) if is_named else ())
            self.specs[role] = dataclasses.replace(
                specs[name],
                masked=specs[name].masked and config.masks,
                agents=size,
                names=agents,
                teams=(ONE_TEAM,) * len(agents),
                asynchronous=is_joint,
            )
            self.widths[role] = counter.groups if is_joint else counter.agents[name]
        self.in_game = together if learners.joint else []
        self._config = config
        self._limit = limit
        self._rivals = AgentRouter({x: rival(role) for x, role in self.roles.items()}, limit)
        self._routers: dict[str, Router] = {}
        self._add_router(together, learners.joint)
        for name in specs.keys() & learners.apart.keys():
            self._add_router([name], learners.apart[name])
        self._seats: dict[Who, _Seat] = {}

    def _add_router(self, names: Collection[str], joint: bool) -> None:
        roles = {name: self.roles[name] for name in names}
        router: Router = AgentRouter(roles, self._limit, len(self.roles) > 1)
        if joint:
            specs = {name: self.specs[role] for name, role in roles.items()}
            reads_history = self._config.stack > 1 or self._config.previous_action
            is_game = set(names) <= set(self.in_game)
            router = GroupRouter(roles, specs, self._limit, is_game, reads_history)
        self._routers |= dict.fromkeys(names, router)

    def _all(self, with_rivals: bool) -> list[Router]:
        own = list(dict.fromkeys(self._routers[name] for name in self.roles))
        return [*own, self._rivals] if with_rivals else own

    def place(self, report: AgentReport) -> tuple[str, tuple[int, ...]]:
        """The role of an agent that is deciding, and its stream followed by any slot."""
        role = self.roles[report.behaviour]
        if self._seats[report.who].is_opponent:
            return rival(role), self._rivals.place(report)
        return role, self._routers[report.behaviour].place(report)

    def is_opponent(self, report: AgentReport) -> bool:
        """Whether the opponent controls this agent in its present episode."""
        return report.who in self._seats and self._seats[report.who].is_opponent

    def forget(self) -> dict[str, Array]:
        """Drop every episode in progress, and return their streams by role."""
        self._seats.clear()
        return {role: x for router in self._all(True) for role, x in router.forget().items()}

    def route(
        self, reports: list[AgentReport], team: str | None, with_rivals: bool
    ) -> dict[str, Step]:
        """Turn reports into a `Step` for each role, and with `with_rivals` for each opponent.

        In the episodes that start now, the learner plays `team` alone, or all teams if it is None.
        """
        shares: dict[Router, list[AgentReport]] = {x: [] for x in self._all(with_rivals)}
        for report in sorted(reports, key=lambda report: not report.done):
            seat = self._seats.pop(report.who, None) or self._new_seat(report, team)
            if not report.done:
                self._seats[report.who] = seat
            report.opposed = seat.opposed
            if not self.specs[self.roles[report.behaviour]].masked:
                report.obs.pop("mask", None)
            router = self._rivals if seat.is_opponent else self._routers[report.behaviour]
            shares[router].append(report)
        return {role: x for router, own in shares.items() for role, x in router.route(own).items()}

    def _new_seat(self, report: AgentReport, team: str | None) -> _Seat:
        drawn = _Seat(team is not None, team not in (None, report.team), report.group)
        if not report.is_in_group:
            return drawn
        return next((seat for seat in self._seats.values() if seat.group == report.group), drawn)

    def counts(self, role: str) -> bool:
        """Whether a role's steps and episodes are counted and scored by themselves."""
        return role in self.specs and role not in self.in_game
