"""Check an ONNX file against the policy that it came from."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tolman.core.errors import RunError
from tolman.policies.policy import Policy
from tolman.policies.runner import PolicyRunner
from tolman.runtime.functions import Runtime
from tolman.specs.elements import Flagged, PaddedEdges
from tolman.specs.inputs import graph_part
from tolman.specs.spaces import Array, Arrays, Leaf

STEPS = 6
BATCHES = (1, 7)
TOLERANCE = 1e-4  # of a continuous action, relative to its size or to 1


def _plausible(leaf: Leaf, policy: Policy, size: int, random: np.random.Generator) -> Array:
    """Draw random values in a leaf's space, near its running statistics if it has any."""
    shape = (size, *leaf.shape)
    low, high = (np.clip(bound.astype(np.float64), -1e15, 1e15) for bound in (leaf.low, leaf.high))
    if leaf.dtype.kind != "f":
        low = np.clip(np.clip(0, low, high) - 1000, low, high)
        high = np.minimum(high, low + 2000)
        return np.floor(random.uniform(low, high + 1, shape)).astype(leaf.dtype)
    mean, std = policy.preprocessor.typical(leaf)
    return np.clip(mean + std * random.standard_normal(shape), low, high).astype(leaf.dtype)


def _shorten(leaf: Leaf, rows: Arrays, random: np.random.Generator) -> None:
    """Make random rows of a padded leaf into one element or more, followed by padding."""
    values = rows[leaf.name]
    if isinstance(leaf.space, Flagged):
        values[..., 0] = 1
    if isinstance(leaf.space, PaddedEdges):
        nodes = rows[graph_part(leaf.name, "nodes")][..., 0].sum(1)
        values[..., 1:3] = random.integers(nodes[:, None, None], size=values[..., 1:3].shape)
    values[np.arange(leaf.shape[0]) > random.integers(leaf.shape[0], size=(len(values), 1))] = 0


def sample_rows(policy: Policy, size: int, random: np.random.Generator) -> Arrays:
    """Draw `size` random observations, with action masks that leave some action legal."""
    spec = policy.spec
    rows = {leaf.name: _plausible(leaf, policy, size, random) for leaf in spec.inputs}
    for leaf in spec.inputs:
        if leaf.padded is not None:
            _shorten(leaf, rows, random)
    if spec.has_mask:
        every = np.ones((size, spec.mask_size), bool)
        some = spec.hide_padding(random.random(every.shape) < 0.6 if spec.masked else every, rows)
        is_starved = policy.layout.starved(some)[:, None]
        rows["mask"] = np.where(is_starved, spec.hide_padding(every, rows), some)
    return rows


def verify(
    play: Callable[[Arrays, Array], tuple[Arrays, Array]],
    policy: Policy,
    memory_size: int,
    expect: Callable[[Arrays], Arrays] = lambda actions: actions,
) -> None:
    """Raise `RunError` unless an exported model and the policy act alike for a few random steps.

    Each keeps its own recurrent memory. `play` runs the model, and returns its outputs and its next
    memory. `expect` converts the policy's actions to the outputs that the model should give.
    """
    random = np.random.default_rng(0)
    device = next(policy.buffers()).device
    for size in BATCHES:
        runner = PolicyRunner(policy, Runtime(device), None)
        memory = np.zeros((size, memory_size), "f")
        runner.reserve(size)
        for step in range(STEPS):
            rows = sample_rows(policy, size, random)
            actions, _ = runner.act(np.arange(size), rows, np.full(size, step == 0))
            outputs, memory = play(rows, memory)
            for name, ours in expect(actions).items():
                theirs = outputs[name]
                is_float = ours.dtype.kind == "f"
                tolerance = max(TOLERANCE, 2 * np.finfo(ours.dtype).eps) if is_float else 0
                same_form = (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype)
                if not same_form or not np.allclose(theirs, ours, tolerance, tolerance):
                    raise RunError(
                        f"The exported policy disagrees with the agent on {name}, so no file was "
                        f"written: it gave {theirs.ravel()[:6]}, and the agent {ours.ravel()[:6]}."
                    )
