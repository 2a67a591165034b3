"""Who plays in a game of several agents: which of them share a policy, and which a side."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tolman.core.config import EnvConfig
from tolman.core.errors import UsageError, suggest
from tolman.core.spaces import Array, Space
from tolman.core.spec import Spec

MAX_AGENTS, MAX_ROLES = 1024, 64
ONE_TEAM = "team"

Spaces = tuple[Space, Space]  # of observations and of actions


@dataclass(frozen=True)
class Cast:
    """Arrays over all the agents list them role by role."""

    specs: Mapping[str, Spec]

    @cached_property
    def names(self) -> list[str]:
        return [name for spec in self.specs.values() for name in spec.names]

    @cached_property
    def teams(self) -> list[str]:
        return list(dict.fromkeys(team for spec in self.specs.values() for team in spec.teams))

    @cached_property
    def team_of(self) -> Array:
        """The index of each agent's team."""
        sides = [team for spec in self.specs.values() for team in spec.teams]
        return np.array([self.teams.index(team) for team in sides], np.int64)

    @cached_property
    def spans(self) -> dict[str, slice]:
        stops = np.cumsum([len(spec.names) for spec in self.specs.values()]).tolist()
        return dict(zip(self.specs, map(slice, [0, *stops], stops), strict=False))

    @cached_property
    def places(self) -> dict[str, tuple[str, int]]:
        """Each agent's role, and its index in that role."""
        pairs = self.specs.items()
        return {name: (role, i) for role, spec in pairs for i, name in enumerate(spec.names)}

    @property
    def turn_based(self) -> bool:
        return any(spec.turn_based for spec in self.specs.values())

    def lines(self) -> list[str]:
        """What a run says about its agents."""
        sides = np.array(self.names), self.team_of
        roles = [f"{role} ({_some(spec.names)})" for role, spec in self.specs.items()]
        teams = [f"{x} ({_some(sides[0][sides[1] == i])})" for i, x in enumerate(self.teams)]
        manner = "take turns" if self.turn_based else "act at once"
        return [
            f"Roles, each with one policy (env.roles): {', '.join(roles)}",
            f"Teams, whose agents {manner} (env.teams): {', '.join(teams)}",
        ]


def _some(names: tuple[str, ...] | Array) -> str:
    listed = list(names)
    return ", ".join(listed if len(listed) <= 6 else [*listed[:3], "...", listed[-1]])


def stem(name: str) -> str:
    return re.sub(r"[\W_]*\d+$", "", name) or "agent"


def _groups(given: Mapping[str, tuple[str, ...]], names: list[str], setting: str) -> dict[str, str]:
    """The group of each agent that a pattern names."""
    found: dict[str, str] = {}
    for group, items in given.items():
        if not re.fullmatch(r"[\w.-]+", group):
            raise UsageError(f"{setting}: {group!r} must be letters, digits, '_', '.' or '-'.")
        for pattern in (part.strip() for item in items for part in item.split(",")):
            matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
            if not matches:
                raise UsageError(f"{setting}: no agent is {pattern!r}. {suggest(pattern, names)}")
            for name in matches:
                if found.setdefault(name, group) != group:
                    raise UsageError(f"{setting}: {name} is in both {found[name]} and {group}.")
    return found


def _teams(names: list[str], config: EnvConfig, turn_based: bool) -> dict[str, str]:
    if not config.teams:
        return {name: name if turn_based else ONE_TEAM for name in names}
    teams = _groups(config.teams, names, "env.teams")
    if missing := tuple(name for name in names if name not in teams):
        raise UsageError(f"env.teams leaves out {_some(missing)}. Give every agent a team.")
    return teams


def _roles(
    spaces: Mapping[str, Spaces], teams: Mapping[str, str], config: EnvConfig, joint: bool
) -> dict[str, list[str]]:
    if config.roles and not config.share:
        raise UsageError("Give either env.roles, or env.share false.")
    chosen = _groups(config.roles, list(spaces), "env.roles")
    roles: dict[str, list[str]] = {}
    stems: dict[str, str] = {}  # of the roles that were not given
    for name in sorted(spaces, key=lambda name: name not in chosen):

        def fits(role: str, name: str = name) -> bool:
            first = roles[role][0]
            return spaces[first] == spaces[name] and (not joint or teams[first] == teams[name])

        if name in chosen:
            role = chosen[name]
            if role in roles and not fits(role):
                raise UsageError(
                    f"env.roles: {roles[role][0]} and {name} cannot share the role {role}, as they "
                    f"differ in their spaces{' or their team' * joint}."
                )
        else:
            wanted = stem(name) if config.share else name
            free = (x for x in (wanted, name, f"{name}.{len(roles)}") if x not in roles)
            role = next((x for x in stems if stems[x] == wanted and fits(x)), None) or next(free)
            stems[role] = wanted
        roles.setdefault(role, []).append(name)
    if len(roles) > MAX_ROLES:
        raise UsageError(f"There are {len(roles)} roles, and the limit is {MAX_ROLES}.")
    return roles


def assign(
    spaces: Mapping[str, Spaces], config: EnvConfig, turn_based: bool, masked: bool, joint: bool
) -> Cast:
    """With `joint`, a role never spans two teams."""
    if not 0 < len(spaces) <= MAX_AGENTS:
        raise UsageError(f"There are {len(spaces)} possible agents; 1 to {MAX_AGENTS} can play.")
    teams, specs = _teams(list(spaces), config, turn_based), {}
    for role, names in _roles(spaces, teams, config, joint).items():
        specs[role] = Spec(
            *spaces[names[0]],
            masked=masked and Spec(*spaces[names[0]]).mask_size > 0,
            names=tuple(names),
            teams=tuple(teams[name] for name in names),
            identified=config.agent_id and len(names) > 1,
            turn_based=turn_based,
        )
    return Cast(specs)
