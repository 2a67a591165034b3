"""Signs that agents who are taken for one team play against each other."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from tolman.core.actions import ActionLayout
from tolman.core.cast import Cast, stem
from tolman.core.streams import GAME
from tolman.envs.source import Source

STEPS = 30


def sign_of_rivalry(source: Source, cast: Cast) -> str | None:
    """It may play a few steps at random, on a copy of its own."""
    stems = {stem(name) for name in cast.names}
    if "adversary" in stems and len(stems) > 1:
        return "some of its agents are called adversary"
    if not source.repeatable or len(cast.names) < 2:
        return None
    layouts = {role: ActionLayout(spec.actions) for role, spec in cast.specs.items()}
    random, paid = np.random.default_rng(0), False
    with closing(source.for_evaluation(1, STEPS)) as env:
        steps = env.reset(0)
        for _ in range(STEPS):
            actions = {
                role: (
                    rows.streams,
                    layouts[role].random(len(rows.streams), rows.seen.get("mask"), random),
                )
                for role in layouts
                if (rows := steps[role].deciding) is not None
            }
            steps = env.step(actions)
            for role, step in steps.items():
                for rewards in (rows.reward for rows in (step.deciding, step.ended) if rows):
                    if role == GAME and not np.allclose(rewards, 0, atol=1e-12):
                        return None
                    paid |= bool(rewards.any())
    return "its rewards add up to zero" if paid else None
