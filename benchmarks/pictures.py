"""The manual's charts, from the result files."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.records import load
from benchmarks.routing import STOPS
from benchmarks.scores import GROUPS
from benchmarks.tables import ADAPTING, interval, results_of
from tolman.analysis.plot import COLOURS

COLUMNS = 4


def _bands(path: Path, group: str) -> None:
    """For each row of a group, the mean evaluation return over its seeds, with its 95% interval."""
    rows = {name: results_of(name) for name in GROUPS[group]}
    rows = {name: x for name, x in rows.items() if x and x[0]["curve"]}
    if not rows:
        return
    lines = math.ceil(len(rows) / COLUMNS)
    figure = Figure((9, 1.8 * lines + 0.3), dpi=110, layout="constrained")
    for index, (name, results) in enumerate(rows.items()):
        curves = [np.array(result["curve"]).T for result in results]
        steps = np.linspace(max(x[0, 0] for x in curves), min(x[0, -1] for x in curves), 40)
        returns = np.array([np.interp(steps, *curve) for curve in curves])
        mean, half = interval(returns)
        low, high = (np.clip(x, returns.min(), returns.max()) for x in (mean - half, mean + half))
        axes = figure.add_subplot(lines, COLUMNS, index + 1)
        axes.fill_between(steps / 1000, low, high, color=COLOURS[0], alpha=0.2, lw=0)
        axes.plot(steps / 1000, mean, color=COLOURS[0])
        axes.set_title(name, fontsize=8)
        axes.set_xlim(0, steps[-1] / 1000)
        axes.tick_params(labelsize=8)
    figure.supxlabel("Thousands of steps", fontsize=9)
    figure.supylabel("Evaluation return", fontsize=9)
    figure.savefig(path)


def _adaptation(path: Path) -> None:
    (found,) = load("subtask-graphs").values()
    figure = Figure((9, 2.9), dpi=130, layout="constrained")
    for axes, name in zip(
        figure.subplots(1, 4, sharey=True), ("D1", "D2", "D3", "D4"), strict=True
    ):
        for colour, (method, label) in zip(COLOURS, ADAPTING.items(), strict=False):
            axes.plot(
                found["episodes"],
                found[name][method]["reward"],
                "o-",
                ms=3,
                color=colour,
                label=label,
            )
        axes.axhline(0, color="black", lw=1, ls=":", label="Random play")
        axes.axhline(1, color="black", lw=1, ls="--", label="GRProp on the true graph")
        axes.set(
            title=name,
            xlabel="Episodes, K",
            ylabel="Normalised reward" if name == "D1" else "",
            xlim=(0, 21),
        )
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
        fontsize=9,
    )
    figure.savefig(path)


def _routes(path: Path) -> None:
    """The first seed's agent and the greedy rule, on the first problem of each size."""
    (found,) = load("first-routes").values()
    figure = Figure((9, 2.55), dpi=120, layout="constrained")
    cases = itertools.product(STOPS, {"greedy": "Greedy rule", "agent": "ppo"}.items())
    for axes, (stops, (name, label)) in zip(figure.subplots(1, 4), cases, strict=True):
        points = np.array(found[f"{name}_{stops}"])
        length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        axes.plot(*points.T, "o-", ms=3, color=COLOURS[name == "greedy"])
        axes.plot(*points[0], "s", color="black")
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[], yticks=[], aspect="equal")
        axes.set_title(f"{label}, {stops} stops: {length:.2f}", fontsize=9)
    figure.savefig(path)


def draw_all(folder: Path) -> None:
    for group in GROUPS:
        _bands(folder / f"curves-{group}.png", group)
    _adaptation(folder / "subtasks.png")
    _routes(folder / "routing.png")
