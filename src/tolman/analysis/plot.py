"""Draw learning curves: a panel per environment, a line per experiment, a band over its seeds."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tolman.analysis.curves import Curve, group
from tolman.core.errors import UsageError

# Okabe and Ito's palette, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
FORMATS = (".png", ".pdf", ".svg")
Y_LABELS = {"eval": "Evaluation return", "train": "Training return (mean of 100 episodes)"}
STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _draw(axes: Axes, groups: dict[str, list[Curve]], styles: dict[str, int]) -> None:
    lines, labels = [], []
    for label, curves in groups.items():
        style = styles.setdefault(label, len(styles))
        steps = np.unique(np.concatenate([curve.steps for curve in curves]))
        values = np.array([np.interp(steps, c.steps, c.values, np.nan, np.nan) for c in curves])
        colour, dash = COLOURS[style % len(COLOURS)], DASHES[style // len(COLOURS) % len(DASHES)]
        marker = "o" if len(steps) < 3 else ""
        lines += axes.plot(steps, np.nanmean(values, 0), dash, color=colour, lw=1.8, marker=marker)
        if len(curves) > 1:
            low, high = np.nanmin(values, 0), np.nanmax(values, 0)
            axes.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
        labels.append(label if len(curves) == 1 else f"{label} ({len(curves)} seeds)")
    banded = any(len(curves) > 1 for curves in groups.values())
    axes.legend(
        lines,
        labels,
        title="Line: mean. Band: lowest to highest seed." if banded else None,
        title_fontsize=8,
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.17),
        ncols=1 if max(map(len, labels)) > 24 else 2,
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)


def plot(curves: list[Curve], metric: str, to: Path, title: str | None = None) -> Figure:
    if to.suffix.lower() not in FORMATS:
        raise UsageError(f"A plot is written as {', '.join(FORMATS)}, not {to.name!r}.")
    by_env: dict[str, list[Curve]] = defaultdict(list)
    for curve in curves:
        by_env[str(curve.settings.get("env.id")).rpartition(":")[2]].append(curve)
    panels = {env: group(members) for env, members in by_env.items()}
    columns = min(len(panels), 3)
    rows, legend = math.ceil(len(panels) / columns), 0.2 * max(map(len, panels.values()))
    styles: dict[str, int] = {}
    with mpl.rc_context(STYLE):
        figure = Figure((5.2 * columns, (3.6 + legend) * rows), dpi=200, layout="constrained")
        for index, (env, groups) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.set(title=env, xlabel="Environment steps", ylabel=Y_LABELS.get(metric, metric))
            _draw(axes, groups, styles)
        if title:
            figure.suptitle(title)
        try:
            to.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(to)
        except OSError as error:
            raise UsageError(f"Cannot write {to}: {error.strerror}.") from None
    return figure
