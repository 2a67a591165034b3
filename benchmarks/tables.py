"""The result files as the tables of the manual."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from benchmarks.records import load
from benchmarks.routing import STOPS
from benchmarks.scores import GROUPS, ROWS
from benchmarks.solving import TASKS

PEERS = {"sb3": "Stable-Baselines3", "sbx": "SBX", "rltools": "RLtools"}
ADAPTING = {"msgi_learned": "msgi, learned", "msgi_random": "msgi, random", "ppo": "Recurrent ppo"}
# The 97.5% quantile of Student's t distribution, for 2 to 10 seeds.
T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
SWUNG_UP = -200  # a return on Pendulum


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _each(results: list[dict[str, Any]], key: str, form: str = ".4g") -> str:
    return ", ".join(format(result[key], form) if key in result else "" for result in results)


def _beside(row: dict[str, Any], results: list[dict[str, Any]]) -> str:
    """What a row shows beside its scores: a published score, a rate, or the score of its data."""
    if "success" in row:
        rate = statistics.mean(result["info"]["is_success"] for result in results)
        return f"succeeds in {rate:.0%}"
    if "losses" in row:
        sides = [key for key in results[0]["info"] if key.startswith("lost.")]
        lost = [statistics.mean(result["info"][key] for result in results) for key in sides]
        return "loses " + " and ".join(f"{rate:.1%}" for rate in lost)
    if "data" in row:
        task, kind = row["data"].split("-")
        return f"the data scores {load(f'datasets/{task}')[task][kind]:g}"
    if "teacher" in row:
        share = statistics.mean(x["score"] for x in results) / load("teacher")["teacher"]["score"]
        return f"{share:.0%} of the teacher's score"
    if "published" in row:
        return row["published"]
    return ""


def results_of(name: str) -> list[dict[str, Any]]:
    """Each seed's result of a row."""
    return sorted(load(f"scores/{name}.*").values(), key=lambda result: result["seed"])


def interval(values: Any) -> tuple[Any, Any]:
    """The mean along the first axis, and half the width of its 95% Student's t interval."""
    values = np.asarray(values)
    count = len(values)
    return values.mean(0), T_QUANTILES[count - 2] * values.std(0, ddof=1) / count**0.5


def _score_row(name: str, row: dict[str, Any], results: list[dict[str, Any]]) -> list[object]:
    mean, half = interval([result["score"] for result in results])
    seconds = statistics.median(result["seconds"] for result in results)
    summary = f"**{mean:.4g}** ± {float(f'{half:.3g}'):g}"
    figures = _each(results, "score"), summary, _beside(row, results)
    return [name, f"`{results[0]['train']}`", *figures, results[0]["episodes"], f"{seconds:.0f}"]


def scores(group: str) -> str:
    """The table of a group's measured rows, and the picture of their curves."""
    results = {name: results_of(name) for name in GROUPS[group]}
    rows = [_score_row(name, ROWS[name], found) for name, found in results.items() if found]
    if not rows:
        return "No row of this group has been measured."
    figures = table("Row|Arguments|Each seed|Mean|Beside it|Episodes|Seconds", rows)
    return f"{figures}\n\n![Learning curves of these rows]({_images(group)}/curves-{group}.png)"


def _images(group: str) -> str:
    """The folder of pictures, as seen from the page that shows a group."""
    outside_families = ("reference", "basics", "tasks", "unity", "constraints", "simulators")
    return "images" if group in (*outside_families, "memory", "elements") else "../images"


def speed() -> str:
    rows = []
    for name, x in load("speed/*").items():
        ours = [f"{statistics.median(x['tolman']):,.0f} ({x['threads']})"]
        ours += [f"{x[key]:,.0f}" for key in ("floor", "eager")]
        for peer, ratio in x["ratios"].items():
            threads = f" ({x['sb3_threads']})" if peer == "sb3" else ""
            theirs = f"{statistics.median(x[peer]):,.0f}{threads}"
            rows.append([name, *ours, PEERS[peer], theirs, f"**{ratio:.2f}x**"])
            name = ""
            ours = [""] * len(ours)
    return table("Workload|Tolman|Floor|Eager|Peer|Its speed|Ratio", rows)


def whole_process() -> str:
    rows = []
    for name, x in load("speed/*").items():
        if x["whole_process"]:
            ours, theirs = (statistics.median(x["seconds"][key]) for key in ("tolman", "sb3"))
            ratio = f"**{theirs / ours:.2f}x**"
            rows.append([name, f"{x['steps']:,}", f"{ours:.1f}", f"{theirs:.1f}", ratio])
    return table("Workload|Steps|Tolman|Stable-Baselines3|Ratio", rows)


def gpu() -> str:
    rows = [
        [
            name,
            *(f"{x[mode]:,.0f}" for mode in ("graphs", "eager", "processor")),
            f"**{x['graphs'] / x['processor']:.1f}x**",
        ]
        for name, x in load("gpu/*").items()
    ]
    return table("Workload|CUDA graphs|CUDA, eager|Processor, compiled|Graphs over processor", rows)


def beside_peers() -> str:
    rows = []
    for name, found in load("simulators/*").items():
        ours = statistics.median(found["libraries"]["Tolman"]["speeds"])
        for library, x in found["libraries"].items():
            speed = statistics.median(x["speeds"])
            is_ours = library == "Tolman"
            ratio = "" if is_ours else f"**{ours / speed:.1f}x**"
            scores = ", ".join(f"{score:.0f}" for score in x["scores"])
            rows.append([name if is_ours else "", library, f"{speed:,.0f}", ratio, scores])
    return table("Workload|Library|Steps a second|Tolman's ratio|Score of each seed", rows)


def flown_in_c() -> str:
    rows = [
        [
            x["seed"],
            x["seconds"],
            f"{x['info']['return_in_c']:.1f}",
            f"{x['info']['success_in_c']:.0%}",
        ]
        for x in results_of("ppo-random-quadcopter")
    ]
    return table("Seed|Seconds of training|Return of the C file|Its hovers that succeed", rows)


def compiling() -> str:
    rows = [
        [f"`{name}`", x["task"], f"{x['update']:.2f}", f"{x['others']:.2f}"]
        for name, x in load("compiling/*").items()
    ]
    return table("Algorithm|Task|Its update|All else", rows)


def _time_to_solve(run: dict[str, Any]) -> str:
    return f"{run['seconds']:g}" if run["solved"] else f"{run['seconds']:g} (unsolved)"


def solving() -> str:
    rows = []
    for name, task in TASKS.items():
        if seeds := list(load(f"solving/{name}.*").values()):
            sides = [[x[side] for x in seeds] for side in ("tolman", "sb3")]
            ours, theirs = (statistics.median(x["seconds"] for x in side) for side in sides)
            each = (", ".join(map(_time_to_solve, side)) for side in sides)
            share = f"**{ours / theirs:.2f}**"
            rows.append([f"`{task.algorithm} {task.env}`", task.score, *each, share])
    return table("Task|Score|Tolman|Stable-Baselines3|Share of its median", rows)


def every_algorithm() -> str:
    found = load("algorithms/*")
    rows = [
        [
            x["family"],
            f"`{name}`",
            x["task"],
            f"{x['eager']:,.0f}",
            f"{x['compiled']:,.0f}",
            f"{x['updates_per_step']:.3g}",
        ]
        for name, x in sorted(
            found.items(), key=lambda pair: (pair[1]["family"], -pair[1]["compiled"])
        )
    ]
    return table("Family|Algorithm|Task|Eager|Compiled|Updates a step", rows)


def option_use() -> str:
    rows = []
    for name in (name for name, row in ROWS.items() if "options" in row):
        for info in (x["info"] for x in results_of(name)):
            shares = ", ".join(
                f"{x:.0%}" for key, x in info.items() if key.startswith("option_share")
            )
            rows.append(
                [name, shares, f"{info['option_length']:.1f}", f"{info['options_in_training']:.1f}"]
            )
    return table(
        "Row|Shares of the options|Steps that one lasts|`options_in_use` as training ends", rows
    )


def costs() -> str:
    rows = []
    for name, row in GROUPS["constraints"].items():
        if found := [x["info"] for x in results_of(name)]:
            kinds = ("training_cost", "sampled_cost", "greedy_cost")
            rows.append([name, row["limit"], *(_each(found, kind, ".3g") for kind in kinds)])
    return table("Row|Limit|Last twentieth of training|Sampling|Greedy", rows)


def estimation() -> str:
    found = list(load("estimation/*").values())
    rows = []
    for task in dict.fromkeys(x["task"] for x in found):
        own = [x for x in found if x["task"] == task]
        truth, value, low, high, supported = (
            np.concatenate([x[key] for x in own])
            for key in ("truth", "value", "low", "high", "supported")
        )
        held = (low <= truth) & (truth <= high)
        span = f"{truth.min():.0f} to {truth.max():.0f}"
        figures = f"{np.abs(value - truth).mean():.1f}", f"**{held.sum()}** of {len(held)}"
        rows.append([task, _each(own, "correlation", ".2f"), span, *figures, (~supported).sum()])
    header = (
        "Task|Rank correlation|True returns|Mean error|Interval held the truth|Called unsupported"
    )
    return table(header, rows)


def subtask_graphs() -> str:
    (found,) = load("subtask-graphs").values()
    rows = []
    for name in ("D1", "D2", "D3", "D4"):
        own = found[name]
        for method, label in ADAPTING.items():
            x = own[method]
            first = method == next(iter(ADAPTING))
            rewards = [f"{reward:.2f}" for reward in x["reward"]]
            right = [f"{x[key][-1]:.2f}" if key in x else "" for key in ("precision", "recall")]
            scale = f"{name} ({own['random']:.2f} to {own['grprop']:.2f})" if first else ""
            rows.append([scale, label, *rewards, *right])
    episodes = "|".join(f"K = {k}" for k in found["episodes"])
    return table(f"Set (raw returns)|Method|{episodes}|Precision|Recall", rows)


def steadiness() -> str:
    rows = []
    for name in (name for name, row in ROWS.items() if "steadiness" in row):
        results = results_of(name)
        found = [x["info"] for x in results]
        rates = (_each(found, key, ".1%") for key in ("reversal_rate", "switch_rate"))
        rows.append([name, _each(results, "score"), *rates])
    return table("Row|Score|Reversals|Switches", rows)


def others() -> str:
    found = load("*")
    rows = []
    for mode in ("compiled", "eager") if "workers" in found else ():
        x = found["workers"][mode]
        speeds = (f"{statistics.median(x[key]):,.0f}" for key in ("two_workers", "no_workers"))
        figure = f"**{x['ratio']:.2f}x** ({' against '.join(speeds)} steps a second)"
        what = f"Default `ppo`, {mode}, with two workers against none; 8 copies at 1 ms a step"
        rows.append(["workers", what, figure])
    for name, run in found.get("overhead", {}).items():
        if isinstance(run, dict):
            what = f"Share of training time spent on logs, display and checkpoints: {name}"
            figure = (
                f"**{run['share']:.1%}** (evaluation, apart: {run['evaluation']:.0%} of the run)"
            )
            rows.append(["overhead", what, figure])
    if x := found.get("demo"):
        what = (
            "Seconds that the training of `make demo` takes as a whole process, with an empty PATH"
        )
        rows.append(["demo", what, f"**{statistics.median(x['seconds']):.1f}**"])
    if x := found.get("replay-memory"):
        figure = f"{x['gb_at_100000']:.2f} GB and **{x['gb_at_1000000']:.2f} GB**"
        what = "Growth of the process with 100k and 1M Atari rows in replay"
        rows.append(["replay_memory", what, figure])
    if x := found.get("growth"):
        what = "Size of the process at steps 100k and 500k of `dqn-cartpole`, with a full replay"
        rows.append(
            [
                "growth",
                what,
                "{first:.0f} MB and **{last:.0f} MB**".format(**x["memory_mb"]),
            ]
        )
        for name, (small, large) in x["step_us"].items():
            what = f"Its cost for each step, with 100k and 1M rows in {name} replay"
            rows.append(["growth", what, f"{small:.0f} µs and **{large:.0f} µs**"])
    if x := found.get("atari-stepping"):
        figure = ", ".join(f"{x[key]:,}" for key in ("one_process", "two_workers", "native"))
        what = "Steps a second of 8 Breakouts alone: in one process, in two workers, native"
        rows.append(["atari_stepping", what, figure])
    return table("`python -m benchmarks.`|Measures|Result", rows)


def unity_extras() -> str:
    rows = []
    for name in GROUPS["unity"]:
        found = [x["info"] for x in results_of(name)]
        figures = f"{_each(found, 'exported')}; {_each(found, 'exported_sampling')}"
        rows.append([f"`{name}`: its exports in the stand-in, deterministic; sampling", figures])
    for x in load("unity-watch").values():
        what = "Longest of {replies:,} waits, over {updates} PPO updates".format(**x["watch"])
        figure = f"**{x['watch']['longest_ms']} ms**; unwatched, {x['plain']['longest_ms']} ms"
        rows.append([what, figure])
    return table("Measure|Result", rows)


def unity_parity() -> str:
    def each(values: Any) -> str:
        return ", ".join(f"{value:.3g}" for value in values)

    rows = []
    for name, result in load("unity-parity/*").items():
        seeds = result["seeds"]
        exports = [each(x["exported"][package] for x in seeds) for package in seeds[0]["exported"]]
        early = zip(*(x.get("against_early", ()) for x in seeds), strict=True)
        rows.append(
            [f"`{name}`", each(x["agent"] for x in seeds), *exports, "; ".join(map(each, early))]
        )
    return table(
        "Row|The agent|Its export in 2.0.1|In 3.0.0|In 4.1.0|Won against early versions", rows
    )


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
    rows = []
    if found := [x["info"] for x in results_of("muzero-tictactoe")]:
        drawn = _each(found, "drawn_against_perfect", ".1%")
        rows.append(["`muzero-tictactoe`: games drawn of 200 against perfect play", drawn])
    for x in load("search-speed").values():
        rates = (
            f"{x[key]:,} {key} (**{x[key] / x['plain']:.0f}x**)" for key in ("eager", "compiled")
        )
        what = (
            f"Simulations a second in {x['trees']} trees, against {x['plain']:,} in one plain tree"
        )
        rows.append([what, ", ".join(rates)])
    for x in load("actors").values():
        figure = f"**{x['ratio']}x** ({x['two']:,.0f} against {x['one']:,.0f} steps a second)"
        rows.append(["Collection by two actors against one, at 1 ms a step", figure])
        for name, steps in (("dqn", 2), ("sac", 1)):
            limit = 1e6 / (x["row_us"] + x["update_us"][name] / steps)
            what = f"`{name}`: {x['row_us']} µs a row, {x['update_us'][name]:,} µs an update"
            rows.append([what, f"saturates at {limit:,.0f} steps a second"])
    return table("Measure|Result", rows)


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


def routes() -> str:
    found = [x["info"] for x in results_of("ppo-routing")]
    rows = [
        [
            stops,
            _each(found, f"agent_{stops}", ".3f"),
            f"{found[0][f'greedy_{stops}']:.3f}",
            _each(found, f"shorter_{stops}", ".0%"),
        ]
        for stops in STOPS
    ]
    return table(
        "Stops|Length of the agent's routes|Of the greedy rule's|The agent's is shorter", rows
    )


def graph_sizes() -> str:
    least, *cases = load("graph-sizes")["graph-sizes"]["cases"]
    rows = [
        [
            "Sequence" if x["edges"] is None else "Graph",
            f"{x['elements']:,}",
            "" if x["edges"] is None else f"{x['edges']:,}",
            f"{x['ms']:.3g}",
            f"{x['mb'] - least['mb']:,}",
        ]
        for x in cases
    ]
    return table("Part|Elements|Edges|Milliseconds a step|Further memory, in MB", rows)


def steps_to_swing_up() -> str:
    def first_step(result: dict[str, Any]) -> str:
        return next((f"{step:,}" for step, score in result["curve"] if score >= SWUNG_UP), "never")

    rows = [
        [name, "; ".join(map(first_step, results_of(name)))]
        for name in GROUPS["model_based"]
        if name.endswith("-pendulum")
    ]
    return table("Row|Real steps on each seed", rows)


SECTIONS: dict[str, Callable[[], str]] = {
    **{group: functools.partial(scores, group) for group in GROUPS},
    **{x.__name__: x for x in (speed, whole_process, gpu, compiling, beside_peers, flown_in_c)},
    "steadiness": steadiness,
    "routes": routes,
    "graph_sizes": graph_sizes,
    "others": others,
    "costs": costs,
    "estimation": estimation,
    **{
        x.__name__: x
        for x in (unity_extras, unity_parity, offline_extras, search_extras, recurrence)
    },
    **{x.__name__: x for x in (solving, every_algorithm, option_use, subtask_graphs)},
    "steps_to_swing_up": steps_to_swing_up,
}
