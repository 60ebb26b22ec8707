"""A comparison of runs, as text, CSV and Markdown."""

import html
import json
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from fastrl._util.csv import write_csv
from fastrl._util.extras import MissingExtraError
from fastrl._util.files import StrPath, as_path, atomic_write, make_folder
from fastrl._util.text import printable
from fastrl.agents._run.folder import Row
from fastrl.experiments._curves import draw_curves

_HEADER = [
    "run",
    "algorithm",
    "seeds",
    "steps",
    "seconds",
    "return (IQM)",
    "95% interval",
    "settings that differ",
]
_NUMBERS = range(2, 7)  # those columns
_MARKUP = re.compile(r"[\\`*\[\]|~$#!:{}@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


@dataclass(frozen=True)
class Summary:
    """A row of a `Comparison`: one run, or the seeds of one.

    Attributes:
        name: Its folder.
        env: The environment, with any arguments and wrappers.
        algorithm: Such as "ppo".
        returns: Each seed's `eval_return`.
        iqm: Their interquartile mean.
        ci95: The low and the high end of its 95% bootstrap interval.
        steps: The median over the seeds.
        seconds: The median time spent training.
        differences: The settings in which it differs from another row with this `env`.
        note: What is amiss with its runs, or "".
    """

    name: str
    env: str
    algorithm: str
    returns: list[float]
    iqm: float
    ci95: tuple[float, float]
    steps: int
    seconds: float
    differences: dict[str, Any]
    note: str
    _metrics: list[list[Row]] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`. Print it for a table of each environment.

    Attributes:
        rows: Those of one environment follow each other.
    """

    rows: list[Summary]

    def __str__(self) -> str:
        parts = []
        for env, table, notes in self._tables():
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines = [
                "  ".join(
                    f"{cell:{'>' if i in _NUMBERS else '<'}{widths[i]}}" for i, cell in enumerate(cells)
                )
                for cells in table
            ]
            parts.append("\n".join([env, *map(str.rstrip, lines), *notes]))
        return "\n\n".join(parts)

    def save(self, folder: StrPath) -> list[Path]:
        """Write comparison.csv, comparison.md and comparison.png, which has the learning curves.

        Returns:
            The files. Without the `plot` extra, a warning takes the place of the last.
        """
        make_folder("folder", place := as_path("folder", folder))
        table, markdown, plot = (place / f"comparison.{kind}" for kind in ("csv", "md", "png"))
        settings = list(
            dict.fromkeys(name for row in self.rows for name in row.differences if name != "steps")
        )
        header = [
            "run",
            "env",
            "algorithm",
            "seeds",
            "steps",
            "seconds",
            "iqm",
            "ci95_low",
            "ci95_high",
            "note",
        ]
        write_csv(table, [*header, *settings], (_csv_cells(row, settings) for row in self.rows))
        with atomic_write(markdown) as file:
            file.write(self._markdown().encode())
        try:
            draw_curves(
                plot, {env: [(row.name, row._metrics) for row in rows] for env, rows in self._by_env()}
            )
        except MissingExtraError as error:
            warnings.warn(f"{plot.name} is left out. {error}", stacklevel=2)
            return [table, markdown]
        return [table, markdown, plot]

    def _markdown(self) -> str:
        parts = []
        for env, table, notes in self._tables():
            head, *body = (f"| {' | '.join(map(_escaped, cells))} |" for cells in table)
            rule = "|" + "".join(" --: |" if i in _NUMBERS else " --- |" for i in range(len(table[0])))
            parts += [f"## {_escaped(env)}", "\n".join([head, rule, *body]), *map(_escaped, notes)]
        return "\n\n".join(parts) + "\n"

    def _by_env(self) -> Iterator[tuple[str, list[Summary]]]:
        return ((env, list(rows)) for env, rows in groupby(self.rows, lambda row: row.env))

    def _tables(self) -> Iterator[tuple[str, list[list[str]], list[str]]]:
        """Each environment, its cells and its notes, all printable."""
        for env, rows in self._by_env():
            columns = len(_HEADER) - (not any(row.differences for row in rows))
            table = [list(map(printable, cells[:columns])) for cells in [_HEADER, *map(_cells, rows)]]
            yield (
                printable(env),
                table,
                [printable(f"Note on {row.name}: {row.note}") for row in rows if row.note],
            )


def shown(value: object) -> str:
    """A setting's value as the command line takes it."""
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "[]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def rounded(value: float) -> str:
    """A return, with a decimal or with three digits."""
    return "-" if math.isnan(value) else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _cells(row: Summary) -> list[str]:
    interval = " to ".join(map(rounded, row.ci95)) if len(row.returns) > 1 else "-"
    numbers = str(len(row.returns)), f"{row.steps:,}", f"{row.seconds:,.2f}", rounded(row.iqm), interval
    differences = " ".join(f"{name}={shown(value)}" for name, value in row.differences.items())
    return [row.name, row.algorithm, *numbers, differences]


def _csv_cells(row: Summary, settings: list[str]) -> list[object]:
    figures = [None if math.isnan(value) else value for value in (row.iqm, *row.ci95)]
    values = [shown(x) if isinstance(x := row.differences.get(name), tuple) else x for name in settings]
    return [
        row.name,
        row.env,
        row.algorithm,
        len(row.returns),
        row.steps,
        row.seconds,
        *figures,
        row.note,
        *values,
    ]


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is."""
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)
