"""Write the result files into docs/results.md and its pictures: python -m benchmarks.tables."""

from __future__ import annotations

import functools
import re
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.records import HERE, load
from benchmarks.scores import GROUPS, ROWS

PAGE = HERE.parent / "docs" / "results.md"
MINATAR = [name for name in ROWS if name.startswith("minatar-")]


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _each(results: list[dict[str, Any]], key: str, form: str = ".4g") -> str:
    return ", ".join(format(result[key], form) if key in result else "" for result in results)


def _verdict(row: dict[str, Any], results: list[dict[str, Any]]) -> str:
    median = statistics.median(result["best"] for result in results)
    if len(results) < row.get("seeds", 1):
        return "seeds missing"
    if "success" in row:
        rate = statistics.median(result["info"]["is_success"] for result in results)
        word = "met" if rate >= row["success"] else "**missed**"
        return f"success {rate:.0%} ≥ {row['success']:.0%}: {word}"
    if "losses" in row:
        lost = [rate for key, rate in results[0]["info"].items() if key.startswith("lost.")]
        word = "met" if max(lost) < row["losses"] else "**missed**"
        rates = " and ".join(f"{rate:.1%}" for rate in lost)
        return f"loses {rates} < {100 * row['losses']:g}%: {word}"
    if "data" in row:
        return _against_data(row, median)
    if "target" in row:
        return f"≥ {row['target']:g}: {'met' if median >= row['target'] else '**missed**'}"
    if "below" in row:
        return f"< {row['below']:g}: {'met' if median < row['below'] else '**missed**'}"
    return ""


def _against_data(row: dict[str, Any], score: float) -> str:
    task, kind = row["data"].split("-")
    means = load(f"datasets/{task}")[task]
    text = f"data {means[kind]:g}"
    if row["train"].startswith("bc "):
        share = (score - means["random"]) / (means["expert"] - means["random"])
        word = "met" if share >= 0.9 else "**missed**"
        return text + f"; {share:.0%} of the expert ≥ 90%: {word}" * (kind == "expert")
    cloned = _results(f"bc-{row['data']}")[0]["best"]
    word = "met" if score > means[kind] and score >= cloned else "**missed**"
    return f"above the {text} and `bc` {cloned:.4g}: {word}"


def _results(name: str) -> list[dict[str, Any]]:
    return [x for x in load(f"scores/{name}.*").values() if x["train"] == ROWS[name]["train"]]


def scores(group: str) -> str:
    rows = []
    for name, row in GROUPS[group].items():
        if results := _results(name):
            figures = _each(results, "best"), _each(results, "latest"), _verdict(row, results)
            steps = ", ".join(
                f"{round(x['steps'] / 1000, 2 * (x['steps'] < 10_000)):g}k" for x in results
            )
            cost = (
                f"{statistics.median(x['cpu_seconds'] for x in results if 'cpu_seconds' in x):.0f}"
            )
            rows.append([name, f"`{row['train']}`", *figures, steps, results[0]["episodes"], cost])
    return table("Row|`tolman train`|Best|Latest|Target|Steps run|Episodes|CPU s", rows)


def published() -> str:
    rows = [
        [name, _each(results, "best"), f"{results[0]['steps'] / 1000:,.0f}k", row["published"]]
        for name, row in ROWS.items()
        if "published" in row and (results := _results(name))
    ]
    return table("Row|Tolman|Steps|Published", rows)


def speed() -> str:
    def median(speeds: list[float], threads: int) -> str:
        return f"{statistics.median(speeds):,.0f} ({threads})"

    rows = [
        [
            name,
            median(x["tolman"], x["tolman_threads"]),
            median(x["peer"], x["peer_threads"]),
            f"**{x['ratio']:.1f}x**",
            f"{x['needed']:g}x: {'met' if x['ratio'] >= x['needed'] else '**missed**'}",
            f"{x['tolman_eager']:,.0f}",
            f"{x['cold_start']:.0f} / {x['warm_start']:.1f} / {x['peer_start']:.1f}",
        ]
        for name, x in load("speed/*").items()
    ]
    header = (
        "Workload|Tolman|Stable-Baselines3|Ratio|Needed|Tolman eager|Start-up s: cold / warm / peer"
    )
    return table(header, rows)


def steadiness() -> str:
    rows = []
    for name in [*MINATAR, "dqn-breakout"]:
        for x in load(f"scores/{name}.1").values():
            rates = (f"{x['info'][key]:.1%}" for key in ("reversal_rate", "switch_rate"))
            rows.append([name, f"{x['best']:.4g}", *rates])
    return table("Row|Best|Reversals|Switches", rows)


def others() -> str:
    found, rows = load("*"), []
    for mode in ("compiled", "eager") if "workers" in found else ():
        x = found["workers"][mode]
        speeds = (f"{statistics.median(x[key]):,.0f}" for key in ("two_workers", "no_workers"))
        figure = f"**{x['ratio']:.2f}x** ({' against '.join(speeds)} steps a second)"
        what = f"Default `ppo`, {mode}, with two workers against none; 8 copies at 1 ms a step"
        rows.append(["workers", what, figure, f"{found['workers']['needed']:g}x"])
    for name, run in found.get("overhead", {}).items():
        if isinstance(run, dict):
            what = f"Share of training time spent on logs, display and checkpoints: {name}"
            figure = (
                f"**{run['share']:.1%}** (evaluation, apart: {run['evaluation']:.0%} of the run)"
            )
            rows.append(["overhead", what, figure, f"under {found['overhead']['needed']:.0%}"])
    if x := found.get("replay-memory"):
        figure = f"{x['gb_at_100000']:.2f} GB and **{x['gb_at_1000000']:.2f} GB**"
        what = "Growth of the process with 100k and 1M Atari rows in replay"
        rows.append(["replay_memory", what, figure, f"under {x['needed_gb']:g} GB"])
    if x := found.get("atari-stepping"):
        figure = ", ".join(f"{x[key]:,}" for key in ("one_process", "two_workers", "native"))
        what = "Steps a second of 8 Breakouts alone: in one process, in two workers, native"
        rows.append(["atari_stepping", what, figure, ""])
    return table("`python -m benchmarks.`|Measures|Result|Needed", rows)


def unity_extras() -> str:
    rows = [
        [
            f"`{name}`: its export in the stand-in, deterministic and sampling",
            f"{x['info']['exported']:.4g} and {x['info']['exported_sampling']:.4g}",
            f"{x['best']:.4g}, as the agent",
        ]
        for name in GROUPS["unity"]
        for x in _results(name)
    ]
    for x in load("unity-watch").values():
        what = "Longest of {replies:,} waits, over {updates} PPO updates".format(**x["watch"])
        figure = f"**{x['watch']['longest_ms']} ms**; unwatched, {x['plain']['longest_ms']} ms"
        rows.append([what, figure, f"under {x['needed_ms']} ms"])
    return table("Measure|Result|Needed", rows)


def offline_extras() -> str:
    rows = [
        [f"Reading {kind}: 100k and 1M steps", " and ".join(f"{s} s, {mb} MB" for s, mb in sizes)]
        for x in load("loading").values()
        for kind, sizes in x["formats"].items()
    ]
    for x in load("unity-cloning").values():
        what = f"`bc` on {x['file']}: right on {x['held_out_steps']} held-out actions"
        rows.append([what, f"**{x['bc']:.0%}**; the most frequent action {x['most_frequent']:.0%}"])
    return table("Measure|Result", rows)


def search_extras() -> str:
    rows = [
        [
            "`muzero-tictactoe`: games drawn of 200 against perfect play",
            f"{x['info']['drawn_against_perfect']:.1%}",
            "100%",
        ]
        for x in _results("muzero-tictactoe")
    ]
    for x in load("search-speed").values():
        rates = (
            f"{x[key]:,} {key} (**{x[key] / x['plain']:.0f}x**)" for key in ("eager", "compiled")
        )
        what = (
            f"Simulations a second in {x['trees']} trees, against {x['plain']:,} in one plain tree"
        )
        rows.append([what, ", ".join(rates), f"{x['needed']}x"])
    for x in load("actors").values():
        figure = f"**{x['ratio']}x** ({x['two']:,.0f} against {x['one']:,.0f} steps a second)"
        rows.append(
            ["Collection by two actors against one, at 1 ms a step", figure, f"{x['needed']}x"]
        )
        for name, steps in (("dqn", 2), ("sac", 1)):
            limit = 1e6 / (x["row_us"] + x["update_us"][name] / steps)
            what = f"`{name}`: {x['row_us']} µs a row, {x['update_us'][name]:,} µs an update"
            rows.append([what, f"saturates at {limit:,.0f} steps a second", ""])
    return table("Measure|Result|Needed", rows)


def recurrence() -> str:
    rows = [
        [
            x["device"],
            x["off"]["updates"],
            x["on"]["updates"],
            f"**{x['on']['updates'] / x['off']['updates']:.1f}x**",
        ]
        for x in load("recurrence/*").values()
    ]
    return table("Device|Eager|Compiled|Gain", rows)


def wall_times() -> str:
    rows = [
        [name, f"{x['steps']:,}", x["seconds"]]
        for name in GROUPS["model_based"]
        if name.endswith("-pendulum")
        for x in _results(name)
    ]
    return table("Row|Real steps|Wall seconds", rows)


SECTIONS: dict[str, Callable[[], str]] = {
    **{group: functools.partial(scores, group) for group in GROUPS},
    "published": published,
    "speed": speed,
    "steadiness": steadiness,
    "others": others,
    **{
        x.__name__: x for x in (unity_extras, offline_extras, search_extras, recurrence, wall_times)
    },
}


def render(page: str) -> str:
    def fill(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{SECTIONS[match[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)


def draw(file: str, part: str, title: str) -> None:
    """The rows that have `part` in their names."""
    from tolman.analysis.curves import Curve
    from tolman.analysis.plot import plot

    curves = [
        Curve(
            Path(name),
            {"algorithm": name.replace(part, ""), "env.id": title},
            *np.array(x["curve"]).T,
        )
        for name in ROWS
        if part in name
        for x in _results(name)
    ]
    if curves:
        plot(curves, "eval", PAGE.parent / "images" / file)


if __name__ == "__main__":
    PAGE.write_text(render(PAGE.read_text("utf-8")), "utf-8")
    draw("minatar.png", "minatar-", "MinAtar Breakout")
    draw("breakout-ram.png", "-breakout-ram", "Breakout RAM")
    draw("spread.png", "-spread", "mpe/simple_spread-v4")
    draw("listener.png", "-listener", "mpe/simple_speaker_listener-v4")
