"""Learning curves over seeds: the interquartile mean, in a band of its bootstrap interval."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fastrl._util.extras import require
from fastrl._util.files import atomic_write
from fastrl._util.statistics import Floats, bootstrap_interval, interquartile_mean
from fastrl._util.text import printable
from fastrl.agents._run.folder import Row

_POINTS, _RESAMPLES = 200, 2000
_COLOURS, _LINES = 10, ("-", "--", ":", "-.")
_MAX_PIXELS = 30_000  # of a side

Curves = list[tuple[str, list[list[Row]]]]  # each name, with the metrics of each of its seeds


def draw_curves(path: Path, by_env: dict[str, Curves]) -> None:
    """A row of the figure for each environment: against steps, and against seconds."""
    matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
    heights = [max(3.8, 1 + 0.2 * len(curves)) for curves in by_env.values()]  # with room for the legend
    figure = matplotlib.Figure(figsize=(13, sum(heights)), layout="constrained")
    grid = figure.subplots(len(by_env), 2, squeeze=False, sharey="row", height_ratios=heights)
    for (env, curves), (left, right) in zip(by_env.items(), grid, strict=True):
        evaluated = all(
            len(_measured(rows, "steps", "eval_return")[0]) for _, seeds in curves for rows in seeds
        )
        y, kind = ("eval_return", "evaluation") if evaluated else ("episode_return", "training")
        _draw(left, curves, "steps", y)
        lines = _draw(right, curves, "seconds", y)
        left.set(xlabel="steps", ylabel=f"{kind} return (IQM, 95% interval)")
        right.set(xlabel="seconds of training")
        left.set_title(_shortened(env, 70), parse_math=False)
        legend = right.legend(lines, ["-"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
        for text, (name, _) in zip(legend.get_texts(), curves, strict=True):
            text.set(text=_shortened(name, 40), parse_math=False)  # a legend hides names that begin with "_"
    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=min(110, _MAX_PIXELS / sum(heights)))


def _draw(axes: Any, curves: Curves, x: str, y: str) -> list[Any]:
    lines, ends = [], []
    for index, (_, seeds) in enumerate(curves):
        grid, values = _on_one_grid([each for rows in seeds if len((each := _measured(rows, x, y))[0])])
        style = {"color": f"C{index % _COLOURS}", "linestyle": _LINES[index // _COLOURS % len(_LINES)]}
        lines += axes.plot(grid, interquartile_mean(values), marker="o" * (len(grid) == 1), **style)
        if len(values) > 1:
            low, high = bootstrap_interval(values, _RESAMPLES)
            axes.fill_between(grid, low, high, color=style["color"], alpha=0.2, linewidth=0)
        ends += grid[-1:].tolist()
    if ends and 0 < 5 * min(ends) < max(ends):  # or the quickest would be a line at the edge
        axes.set_xscale("log")
    else:
        axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.grid(alpha=0.3)
    return lines


def _measured(rows: list[Row], x: str, y: str) -> Floats:
    """(2, points)"""
    return (
        np.array(sorted((row[x], row[y]) for row in rows if not math.isnan(row[y])), float).reshape(-1, 2).T
    )


def _on_one_grid(seeds: list[Floats]) -> tuple[Floats, Floats]:
    """From where all seeds have begun to where the last ends. One that has ended keeps its last value."""
    if not seeds:
        return np.empty(0), np.empty((1, 0))
    grid = np.unique(np.concatenate([x for x, _ in seeds]))
    grid = grid[grid >= max(x[0] for x, _ in seeds)]
    grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), _POINTS)).round().astype(int)]
    return grid, np.array([np.interp(grid, x, y) for x, y in seeds])


def _shortened(name: str, length: int) -> str:
    """A path's end says the most."""
    name = printable(name)
    return name if len(name) <= length else f"\N{HORIZONTAL ELLIPSIS}{name[1 - length :]}"
