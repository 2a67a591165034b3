"""Stop bad numbers and impossible masks at the door, before they reach a row or a statistic."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tolman.core.actions import ActionLayout
from tolman.core.errors import EnvError
from tolman.core.spaces import Array
from tolman.core.spec import Spec
from tolman.core.streams import Deciding, Ended
from tolman.runtime.jit import jit

Describe = Callable[[int, bool], str]  # a stream, and whether its row follows an episode's end

_LARGEST = float(np.finfo(np.float32).max)


@jit
def _all_finite(values: Array) -> bool:
    finite = True
    for value in values.flat:
        finite &= abs(value) <= _LARGEST
    return finite


class Validator:
    def __init__(self, spec: Spec, layout: ActionLayout, describe: Describe) -> None:
        self._floats = [name for name, (_, kind) in spec.seen_columns().items() if kind.kind == "f"]
        self._layout, self._masked, self._describe = layout, spec.masked, describe

    def check(self, rows: Deciding, ended: Ended | None = None) -> None:
        """`ended` holds the episodes that end in the same step, before `rows`."""
        if not _all_finite(rows.reward):
            self._refuse(rows, ended, "reward", rows.reward)
        for name in self._floats:
            values = rows.seen[name]
            if not _all_finite(values if values.itemsize > 2 else values.astype(np.float32)):
                self._refuse(rows, ended, name, values)
        if self._masked:
            stuck = self._layout.starved(rows.seen["mask"])
            if "present" in rows.seen:
                stuck = np.asarray((stuck & rows.seen["present"]).any(-1))
            if isinstance(rows, Ended):  # nothing is chosen there; a bootstrap may use any action
                rows.seen["mask"][stuck] = True
            elif stuck.any():
                raise EnvError(
                    f"{self._place(rows.streams[stuck.argmax()], ended)}: the mask leaves no legal "
                    "action. End the episode there, or keep one action legal."
                )

    def _place(self, stream: int, ended: Ended | None) -> str:
        return self._describe(stream, ended is not None and stream in ended.streams)

    def _refuse(self, rows: Deciding, ended: Ended | None, name: str, values: Array) -> None:
        row, *place = np.argwhere(~(np.abs(values.astype(np.float64)) <= _LARGEST))[0].tolist()
        value = float(values[(row, *place)])
        shown = "NaN" if math.isnan(value) else "infinite" if math.isinf(value) else f"{value:g}"
        raise EnvError(
            f"{self._place(rows.streams[row], ended)}: {name}{place or ''} is {shown}. "
            "Nothing was learned from it. Fix the environment; `tolman check` can help."
        )
