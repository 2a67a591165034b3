"""A data set: whole episodes end to end, checked against their spaces."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from tolman.buffers.buffer import ExperienceBuffer
from tolman.buffers.links import FIRST, LAST, TERMINAL
from tolman.core.errors import UsageError
from tolman.datasets.nested import each
from tolman.specs.action_frames import FRAMES, FRAMES_KEY, MAX_FRAMES
from tolman.specs.actions import ActionLayout
from tolman.specs.elements import PaddedEdges
from tolman.specs.inputs import graph_part
from tolman.specs.pointer import Pointer
from tolman.specs.readable import blank, left_out
from tolman.specs.spaces import Array, Arrays, Leaf, Space
from tolman.specs.spec import MASK_KEY, Spec

Where = Callable[[int, int], str]  # from an episode and a step in it, both from 0, to its place
SLACK = 1e-4  # of a continuous action's range, for rounding in a text file
MAX_OVERSHOOT = 1.0  # ranges past a bound; an action beyond that is likelier in other units


@dataclass(frozen=True)
class Recorded:
    """A data set as read from one file, with its episodes end to end, before it is checked.

    Observations and actions are nested in dicts and tuples as their spaces are.
    """

    name: str
    observations: Any  # one more for each episode than there are actions
    actions: Any  # None if it has none
    rewards: Array  # zeros if it has none
    lengths: Array  # actions in each episode
    terminal: Array  # for each episode
    masks: Array | None = None  # one for each observation
    observation_space: Space | None = None
    action_space: Space | None = None
    notes: tuple[str, ...] = ()  # whatever the user should know was assumed or left out
    where: Where | None = None
    frames: Array | None = None  # how long each action lasted
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # of a table, by role
    words: tuple[str, ...] = ()  # if the actions are words: the word for each action number
    probabilities: Array | None = None  # with which each action was chosen
    missing: Mapping[str, str] = field(default_factory=dict)  # as `names.require` returns it


def probabilities_of(plain: Array | None, logarithms: Array | None) -> Array | None:
    """The probabilities of a file's actions, which it may hold in either form, or in none."""
    return plain if plain is not None or logarithms is None else np.exp(logarithms)


@dataclass(frozen=True)
class Dataset:
    """A checked data set, with its episodes end to end and one array for each leaf of a space.

    `obs` has `rows` entries. `actions` and `rewards` have one for each step, and `lengths` and
    `terminal` one for each episode. `notes` tell the user what was assumed or left out.
    """

    name: str
    spec: Spec
    obs: Arrays  # by leaf, with `FRAMES` and any `mask`
    actions: Arrays
    rewards: Array
    lengths: Array
    terminal: Array
    notes: tuple[str, ...]
    missing: frozenset[str] = frozenset()  # the action or the reward, which are then filled in
    probabilities: Array | None = None  # with which each action was chosen

    @property
    def rows(self) -> int:
        """The number of buffer rows it needs: one for each step and each final observation."""
        return len(self.rewards) + len(self.lengths)

    @property
    def mean_return(self) -> float:
        """The mean undiscounted return of its episodes."""
        return float(self.rewards.sum(dtype=np.float64) / len(self.lengths))

    def truncated_at(self, limit: int | None) -> Dataset:
        """The same data, in which an episode that has lasted `limit` steps has not terminated.

        Many files have one flag for both kinds of end.
        """
        return dataclasses.replace(self, terminal=self.terminal & (self.lengths != limit))

    def fill(self, buffer: ExperienceBuffer, layout: ActionLayout) -> None:
        """Append every episode to `buffer` as stream 0, with actions encoded by `layout`."""
        lasts = np.cumsum(self.lengths + 1) - 1
        flags = np.zeros(self.rows, np.int64)
        flags[lasts - self.lengths] = FIRST
        flags[lasts] = LAST | TERMINAL * self.terminal
        action = np.zeros((self.rows, layout.size), "f")
        reward = np.zeros(self.rows, "f")
        action[flags & LAST == 0] = layout.vector(self.actions)
        reward[flags & FIRST == 0] = self.rewards
        rows = self.obs | {"action": action, "reward": reward}
        if "mask" in buffer.columns and "mask" not in rows:
            rows["mask"] = np.ones((self.rows, self.spec.mask_size), bool)
        buffer.extend(np.zeros(self.rows, np.int64), flags, rows, collected=False)


def _guess(values: Any, is_action: bool) -> Space:
    """Guess a space from its values, which are actions or else observations."""
    if isinstance(values, Mapping):
        return spaces.Dict([(key, _guess(part, is_action)) for key, part in values.items()])
    if isinstance(values, tuple):
        return spaces.Tuple([_guess(part, is_action) for part in values])
    shape = values.shape[1:]
    if not is_action:
        pixels = values.dtype == np.uint8
        return (
            spaces.Box(0, 255, shape, np.uint8)
            if pixels
            else spaces.Box(-np.inf, np.inf, shape or (1,))
        )
    finite = np.where(np.isfinite(values), values, 0)
    if values.dtype.kind != "f":
        low = np.minimum(finite.min(0), 0).astype(np.int64)
        high = finite.max(0).astype(np.int64)
        if math.prod(shape) == 1:
            return spaces.Discrete(max((high - low).item() + 1, 2), start=low.item())
        return spaces.MultiDiscrete(high - low + 1, start=low)
    reach = np.atleast_1d(np.maximum(np.abs(finite).max(0), 1)).astype(np.float32)
    return spaces.Box(-reach, reach)


def guess_actions(parts: list[Recorded]) -> Space:
    """Guess the action space from the actions in all the files.

    Whole numbers are discrete choices. Others get symmetric bounds that span at least -1 to 1.
    """
    try:
        return _guess(
            each(lambda *xs: np.concatenate(xs), *(x.actions for x in parts)), is_action=True
        )
    except (KeyError, IndexError, TypeError, ValueError):
        raise UsageError(
            f"The actions of {', '.join(x.name for x in parts)[:300]} differ in shape."
        ) from None


class _Checker:
    """Checks one file's arrays against their spaces, and names the row of the first fault."""

    def __init__(self, recorded: Recorded, clips_all: bool) -> None:
        self.notes: list[str] = []
        self._recorded = recorded
        self._clips_all = clips_all

    def refuse_any(self, bad: Array, extra: int, problem: Callable[[int], str]) -> None:
        """Raise a `UsageError` for the first row in which `bad` is true, if there is one.

        `bad` has a row for each step, and `extra` more for each episode. `problem` gives the
        message for a row's index.
        """
        if bad.any():
            recorded = self._recorded
            index = int(bad.reshape(len(bad), -1).any(1).argmax())
            stops = np.cumsum(recorded.lengths + extra)
            episode = int(np.searchsorted(stops, index, "right"))
            step = index - int(stops[episode] - recorded.lengths[episode] - extra)
            place = (
                recorded.where(episode, step)
                if recorded.where
                else f"episode {episode + 1}, row {step + 1}"
            )
            raise UsageError(f"{recorded.name}, {place}: {problem(index)}.")

    def finite(self, name: str, values: Array, extra: int) -> None:
        """Refuse values that are NaN, infinite or too large for float32."""
        if values.dtype.kind == "f":
            bad = ~(np.abs(values) <= np.finfo(np.float32).max)
            self.refuse_any(
                bad, extra, lambda i: f"{name} holds {values[i : i + 1][bad[i : i + 1]][0]}"
            )

    def links(self, name: str, edges: Array, nodes: Array) -> None:
        """Refuse a graph's padded edges if one of them names a node that is not there."""
        links = edges[..., 1:3]
        count = (nodes[..., 0] != 0).sum(1)[:, None, None]
        bad = ((links < 0) | (links >= count) | (links % 1 != 0)) & (edges[..., :1] != 0)
        self.refuse_any(
            bad, 1, lambda i: f"{name} names node {links[i][bad[i]][0]:g}, which does not exist"
        )

    def leaf(self, leaf: Leaf, nested: Any, is_action: bool) -> Array:
        """Return one leaf's values, checked and in its shape and dtype.

        `is_action` says that they are actions. Continuous actions are clipped to their bounds.
        """
        name = self._recorded.name
        extra = int(not is_action)
        try:
            values = leaf.pick(nested)
        except (KeyError, IndexError, TypeError):
            role = leaf.name.replace("obs", "observation", 1) if not is_action else leaf.name
            hint = f" In a table, name its columns as in --data.columns {role}=NAME."
            if leaf.padded is not None:
                hint = " To do without it, name the other parts in env.observe."
            raise UsageError(f"{name} has no {leaf.name}, which its space has.{hint}") from None
        if not isinstance(values, np.ndarray):
            raise UsageError(f"{name} has several parts in {leaf.name}, and its space has one.")
        if leaf.padded is not None and values.ndim == 3 and values.shape[2] == leaf.shape[1]:
            values = leaf.padded.fitted(values, leaf.name)
        flat = values.ndim <= 2 and math.prod(values.shape[1:]) == leaf.size  # as in a table
        if values.shape[1:] != leaf.shape and not flat:
            raise UsageError(
                f"{name} has {leaf.name} of shape {values.shape[1:]}; its space is {leaf.space}."
            )
        values = values.reshape(-1, *leaf.shape)
        self.finite(leaf.name, values, extra)

        def outside(index: int) -> str:
            return f"{leaf.name} is {values[index].tolist()!s:.80}, which is outside {leaf.space}"

        if leaf.dtype.kind != "f":
            bad = (values < leaf.low) | (values > leaf.high)
            self.refuse_any(
                bad | (values % 1 != 0) if values.dtype.kind == "f" else bad, extra, outside
            )
        elif is_action:
            span = leaf.high.astype(np.float64) - leaf.low
            excess = np.maximum(leaf.low - values, values - leaf.high)
            if not self._clips_all:
                advice = ". If the environment clipped it, set data.clip_actions"
                self.refuse_any(excess > MAX_OVERSHOOT * span, 0, lambda i: outside(i) + advice)
            if beyond := int((excess > SLACK * span).sum()):
                self.notes.append(
                    f"{beyond:,} values of {leaf.name} lie past its bounds, and are clipped"
                )
            values = values.clip(leaf.low, leaf.high)
        return values.astype(leaf.dtype, copy=False)


def _pointer_masks(masks: Array | None, spec: Spec, obs: Arrays) -> Array:
    """Return the data's masks, or ones that allow everything, without a pointer's padding."""
    rows = len(obs[FRAMES])
    flags = np.ones((rows, spec.mask_size), bool) if masks is None else masks.reshape(rows, -1) != 0
    if isinstance(spec.action_space, Pointer):  # they may be from fewer elements
        flags = np.pad(flags, ((0, 0), (0, max(spec.mask_size - flags.shape[1], 0))))
    return spec.hide_padding(flags, obs) if flags.shape[1] == spec.mask_size else flags


def checked(
    recorded: Recorded,
    observations: Space | None,
    actions: Space,
    observe: tuple[str, ...] = (),
    clips_all: bool = False,
) -> Dataset:
    """Check a file's contents against the spaces, and return them as a `Dataset`.

    The observation space is `observations` if given, else the file's own, else a guess. A part that
    `observe` leaves out may be missing or invalid. With `clips_all`, continuous actions are clipped
    however far past their bounds they lie.
    """
    name = recorded.name
    checker = _Checker(recorded, clips_all)
    observations = recorded.observation_space if observations is None else observations
    spec = Spec(
        _guess(recorded.observations, False) if observations is None else observations, actions
    )
    obs = {}
    unread = left_out(spec.observations, observe)
    for leaf in spec.observations.leaves:
        try:
            obs[leaf.name] = checker.leaf(leaf, recorded.observations, False)
        except UsageError:
            if leaf.name not in unread:
                raise
            rows = len(recorded.rewards) + len(recorded.lengths)
            obs[leaf.name] = np.broadcast_to(blank(leaf), (rows, *leaf.shape))
    for leaf in spec.observations.leaves:
        if isinstance(leaf.space, PaddedEdges):
            checker.links(leaf.name, obs[leaf.name], obs[graph_part(leaf.name, "nodes")])
    action_leaves = {
        x.name: np.broadcast_to(blank(x), (len(recorded.rewards), *x.shape))
        if recorded.actions is None
        else checker.leaf(x, recorded.actions, True)
        for x in spec.actions.leaves
    }
    checker.finite("the reward", recorded.rewards, 0)
    probabilities = recorded.probabilities
    if probabilities is not None and ActionLayout(spec.actions).continuous:
        probabilities = None
    if probabilities is not None:
        checker.refuse_any(
            ~((probabilities > 0) & (probabilities <= 1 + SLACK)),
            0,
            lambda i: f"the action's probability is {probabilities[i]}, and must be in (0, 1]",
        )
    frames = np.ones(len(recorded.rewards)) if recorded.frames is None else recorded.frames
    checker.refuse_any(
        ~((frames >= 1) & (frames <= MAX_FRAMES)),
        0,
        lambda i: f"{FRAMES_KEY} is {frames[i]}, and must be from 1 to {MAX_FRAMES:g}",
    )
    starts = np.cumsum(recorded.lengths) - recorded.lengths
    obs[FRAMES] = np.insert(frames.astype(np.float32), starts, 1)
    masks = obs.get(f"obs.{MASK_KEY}") if recorded.masks is None else recorded.masks
    masked = masks is not None
    if spec.pointers:
        masks = _pointer_masks(masks, spec, obs)
    if masks is not None and spec.mask_size:
        if (width := math.prod(masks.shape[1:])) != spec.mask_size:
            raise UsageError(f"{name} has masks of {width} flags, for {spec.mask_size} choices.")
        spec = dataclasses.replace(spec, masked=masked)
        layout = ActionLayout(spec.actions)
        masks = masks.reshape(-1, width) != 0
        lasts = np.cumsum(recorded.lengths + 1) - 1
        masks[lasts] |= layout.starved(masks[lasts])[:, None]
        choices = (
            layout.vector(action_leaves)[:, layout.continuous :].astype(int) + layout.mask_starts
        )
        legal = np.take_along_axis(np.delete(masks, lasts, 0), choices, 1)
        checker.refuse_any(
            ~legal[:, : 1 if layout.uses is not None else None] & (recorded.actions is not None),
            0,
            lambda _: "the mask forbids the action",
        )
        obs["mask"] = masks
    ends = (recorded.lengths, recorded.terminal)
    notes = (*recorded.notes, *checker.notes)
    return Dataset(
        name,
        spec,
        obs,
        action_leaves,
        recorded.rewards,
        *ends,
        tuple(f"{name}: {x}." for x in notes),
        frozenset(recorded.missing),
        probabilities,
    )
