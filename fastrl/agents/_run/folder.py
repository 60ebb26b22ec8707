"""The files of a run."""

import csv
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fastrl._util.csv import write_csv
from fastrl._util.extras import MissingExtraError, require
from fastrl._util.files import atomic_write
from fastrl._util.formats import Format
from fastrl._version import __version__
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run import checkpoint

SETTINGS, METRICS, TENSORBOARD = "settings.json", "metrics.csv", "tensorboard"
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
    for name in (
        SETTINGS,
        METRICS,
        FILE_NAME,
        "learning_curve.png",
        f"{checkpoint.FOLDER}/{checkpoint.STATE}",
    ):
        if (path / name).exists():
            raise FileExistsError(
                f"out must not hold an earlier run, but {str(path)!r} has a {name}. Resume that run, "
                "choose another folder, or remove that one."
            )


class RunFolder:
    """Writes the settings at once, the metrics as they come, and the plot on `close`.

    Args:
        rows: The run's own list of metrics.
    """

    def __init__(
        self, path: Path, about: dict[str, Any], columns: Sequence[str], rows: list[Row], plot: Plot | None
    ) -> None:
        self._path, self._columns, self._rows, self._plot = path, columns, rows, plot
        about = {"version": FORMAT.version, "fastrl": __version__, **about}
        with atomic_write(path / SETTINGS) as file:
            file.write(f"{json.dumps(about, indent=2, default=repr, skipkeys=True)}\n".encode())
        self.write_metrics()
        if plot is not None:
            try:  # now, so that Ctrl-C does not wait for the import
                self._matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
            except MissingExtraError as error:
                warnings.warn(f"{plot.file} is left out. {error}", stacklevel=6)
                self._plot = None
        self._board = None
        if find_spec("tensorboard") is not None:
            from tensorboard.summary import Writer

            self._board = Writer(str((path / TENSORBOARD).resolve()))

    def write_metrics(self) -> None:
        write_csv(self._path / METRICS, self._columns, map(_cells, self._rows))

    def append_metrics(self, row: Row) -> None:
        with open(self._path / METRICS, "a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(_cells(row))
        if self._board is not None:
            (_, step), *others = row.items()
            for name, value in others:
                if not math.isnan(value):
                    self._board.add_scalar(name, value, step)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        if self._plot is not None:
            self._draw(self._plot)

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
