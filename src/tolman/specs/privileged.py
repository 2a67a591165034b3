"""Which components of an observation are privileged: seen in training, but not by the policy."""

from __future__ import annotations

import numpy as np

from tolman.core.errors import UsageError
from tolman.specs.selection import select
from tolman.specs.spaces import Arrays, Tree
from tolman.specs.spec import MASK_KEY

AUTO = ("auto",)
GROUPS = ("critic", "privileged_state")  # as Isaac Lab and MuJoCo Playground name them


def select_privileged(tree: Tree, privileged: tuple[str, ...], observe: tuple[str, ...]) -> Arrays:
    """For each leaf, flag the flattened components that `env.privileged` keeps from the policy."""
    observed = select(tree, observe, "env.observe")
    groups = [(name,) for name in GROUPS] if privileged else []
    hidden = {x.name: observed[x.name] & (x.path[:1] in groups) for x in tree.leaves}
    if privileged and privileged != AUTO:
        named = select(tree, privileged, "env.privileged")
        hidden = {name: flags | named[name] for name, flags in hidden.items()}
    for name, flags in hidden.items():
        if (flags & ~observed[name]).any():
            raise UsageError(f"env.privileged names components of {name} that env.observe omits.")
    others = [leaf.name for leaf in tree.leaves if leaf.path != (MASK_KEY,)]
    hides_any = any(flags.any() for flags in hidden.values())
    if not hides_any or any((observed[name] & ~hidden[name]).any() for name in others):
        return hidden
    if privileged != AUTO:
        raise UsageError("env.privileged leaves the policy nothing to see.")
    return {name: np.zeros_like(flags) for name, flags in hidden.items()}
