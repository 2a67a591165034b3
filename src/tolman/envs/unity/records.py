"""What one Unity agent says in one message."""

from __future__ import annotations

from dataclasses import dataclass

from tolman.specs.spaces import Arrays

Who = tuple[int, int]  # the player's number, and the agent's id in it
Group = tuple[int, str, int]  # the player's number, the team, and the group's id or 0


@dataclass(slots=True)
class AgentReport:
    """One Unity agent's observation, rewards and end flags, from one message."""

    who: Who
    behaviour: str
    group: Group
    done: bool
    truncated: bool
    reward: float  # since this agent's previous record, as is `group_reward`
    group_reward: float
    obs: Arrays
    survived_reset: bool = False  # whether this is its first decision after a RESET in its episode
    opposed: bool = False  # whether an opponent plays the other teams in its episode

    @property
    def team(self) -> str:
        """The agent's team id."""
        return self.group[1]

    @property
    def is_in_group(self) -> bool:
        """Whether the agent belongs to a `SimpleMultiAgentGroup`."""
        return self.group[2] != 0


def game_result(last: AgentReport, score: float) -> dict[str, float]:
    """The scores of an episode that was played against an opponent; none for any other episode.

    As in ML-Agents, the sign of the last reward tells a win from a loss.
    """
    if not last.opposed:
        return {}
    final = last.reward + last.group_reward if last.done and not last.truncated else 0.0
    result = {"team_return": score, "won": float(final > 0), "lost": float(final < 0)}
    return {f"{name}.{last.team}": value for name, value in result.items()}
