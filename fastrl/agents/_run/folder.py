"""The files of a run."""

import csv
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastrl._util.csv import write_csv
from fastrl._util.extras import require
from fastrl._util.files import atomic_write
from fastrl._util.formats import Format
from fastrl._version import __version__
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run import checkpoint
from fastrl.agents._run.tensorboard import Board

SETTINGS, METRICS, RESULT, TENSORBOARD = "settings.json", "metrics.csv", "result.json", "tensorboard"
FORMAT = Format[dict[str, Any]]("run folder")

Row = dict[str, float]  # of metrics. The first is the run's position, and one that was not measured is NaN.


class Plot(NamedTuple):
    """Columns of the metrics against the column `x`.

    Attributes:
        lines: Each column's label and Matplotlib format.
        axes: Arguments of Matplotlib's `Axes.set`.
    """

    file: str
    title: str
    x: str
    lines: Mapping[str, tuple[str, str]]
    axes: Mapping[str, object]


def check_unused(path: Path) -> None:
    """What a run leaves that was killed before it had anything to save does not count."""
    names = [FILE_NAME, f"{checkpoint.FOLDER}/{checkpoint.STATE}", RESULT]
    if "fastrl" not in _about(path) or lists_seeds(path) or last_logged(path):
        names = [SETTINGS, METRICS, *names, "learning_curve.png"]
    for name in names:
        if (path / name).exists():
            raise FileExistsError(
                f"out must not hold an earlier run, but {str(path)!r} has a {name}. Resume that run, "
                "choose another folder, or remove that one."
            )


def lists_seeds(path: Path) -> bool:
    """Whether the folder has a run for each of several seeds, and none of its own."""
    return "seeds" in _about(path)


def _about(path: Path) -> dict[str, Any]:
    with suppress(OSError, RecursionError, TypeError, ValueError):
        if (path / SETTINGS).is_file():
            return dict(json.loads((path / SETTINGS).read_bytes()))
    return {}


def write_settings(path: Path, about: Mapping[str, Any]) -> None:
    write_json(path / SETTINGS, {"version": FORMAT.version, "fastrl": __version__, **about})


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(f"{json.dumps(content, indent=2, default=repr, skipkeys=True)}\n".encode())


def last_logged(path: Path) -> int:
    """The position in the last row of the folder's metrics, or 0."""
    with suppress(IndexError, OSError, ValueError):
        if (path / METRICS).is_file():
            return int((path / METRICS).read_bytes().splitlines()[-1].partition(b",")[0])
    return 0


class RunFolder:
    """Writes the settings at once, the metrics as they come, and the plot on `close`.

    Args:
        rows: The run's own list of metrics.
    """

    def __init__(
        self, path: Path, about: dict[str, Any], columns: Sequence[str], rows: list[Row], plot: Plot | None
    ) -> None:
        path = path.resolve()
        self._board: Board | None = None
        self._path, self._columns, self._rows, self._plot = path, columns, rows, plot
        (path / RESULT).unlink(missing_ok=True)  # a run that goes on has not finished
        write_settings(path, about)
        self.write_metrics()
        if plot is not None:
            try:  # now, so that Ctrl-C does not wait for the import
                self._matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
            except Exception as error:
                warnings.warn(f"{plot.file} is left out. {error}", stacklevel=6)
                self._plot = None

    def write_metrics(self) -> None:
        write_csv(self._path / METRICS, self._columns, map(_cells, self._rows))
        if self._board is not None:
            self._board.close()
        self._board = Board(self._path / TENSORBOARD, self._rows)

    def append_metrics(self, row: Row) -> None:
        try:
            with open(self._path / METRICS, "a", encoding="utf-8", newline="") as file:
                csv.writer(file).writerow(_cells(row))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path / METRICS)) from None
        if self._board is not None:
            self._board.add(row)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        if self._plot is not None:
            try:
                self._draw(self._plot)
            except Exception as error:  # the run's own work is saved by now
                warnings.warn(f"{self._plot.file} is left out. {error}", stacklevel=2)

    def _draw(self, plot: Plot) -> None:
        figure = self._matplotlib.Figure(figsize=(7, 4))
        figure.subplots_adjust(left=0.12, right=0.97, bottom=0.12, top=0.92)
        axes = figure.subplots()
        for name, (label, style) in plot.lines.items():
            rows = [row for row in self._rows if not math.isnan(row[name])]
            axes.plot([row[plot.x] for row in rows], [row[name] for row in rows], style, ms=4, label=label)
        axes.set_title(f"{plot.title:.72}", parse_math=False)
        axes.set(xlabel=plot.x, **plot.axes)
        axes.grid(alpha=0.3)
        axes.legend()
        with atomic_write(self._path / plot.file) as file:
            figure.savefig(file, format="png", dpi=120)


def _cells(row: Row) -> list[float | None]:
    return [None if math.isnan(value) else value for value in row.values()]
