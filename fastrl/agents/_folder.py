"""The files of a run."""

import json
import math
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastrl._util.csv import write_csv
from fastrl._util.extras import MissingExtraError, require
from fastrl._util.files import atomic_write
from fastrl._version import __version__
from fastrl.agents import _checkpoint
from fastrl.agents._policy import Policy
from fastrl.agents._policy_file import FILE_NAME
from fastrl.agents._settings import Settings

SETTINGS, METRICS, CURVE, TENSORBOARD = "settings.json", "metrics.csv", "learning_curve.png", "tensorboard"
VERSION = 1


def check_unused(path: Path) -> None:
    for name in (SETTINGS, METRICS, FILE_NAME, CURVE, f"{_checkpoint.FOLDER}/{_checkpoint.STATE}"):
        if (path / name).exists():
            raise FileExistsError(
                f"out must not hold an earlier run, but {str(path)!r} has a {name}. Resume that run, "
                "choose another folder, or remove that one."
            )


class RunFolder:
    """Writes the settings at once, metrics and the best policy as they come, and the curve on `close`."""

    def __init__(
        self, path: Path, settings: Settings, env: str, env_kwargs: dict[str, Any], learner: str
    ) -> None:
        self._path = path
        self._title = f"{settings.algorithm.upper()} on {env}"
        self._rows: list[dict[str, float]] = []
        description = {
            "version": VERSION,
            "fastrl": __version__,
            "algorithm": settings.algorithm,
            "env": env,
            "env_kwargs": env_kwargs,
            "learner": learner,
            "settings": asdict(settings),
        }
        text = json.dumps(description, indent=2, default=repr, skipkeys=True)
        path.mkdir(parents=True, exist_ok=True)
        with atomic_write(path / SETTINGS) as file:
            file.write(f"{text}\n".encode())
        self._board = None
        if find_spec("tensorboard") is not None:
            from tensorboard.summary import Writer

            self._board = Writer(str((path / TENSORBOARD).resolve()))

    def write_rows(self, rows: list[dict[str, float]]) -> None:
        """Make these the rows of the table."""
        self._rows = [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]
        if not rows:
            (self._path / METRICS).unlink(missing_ok=True)
            return
        names = list(rows[0])
        write_csv(self._path / METRICS, names, ([row.get(name) for name in names] for row in self._rows))

    def log_last_row(self) -> None:
        if self._board is not None:
            row = self._rows[-1]
            for name in row.keys() - {"steps"}:
                self._board.add_scalar(name, row[name], row["steps"])

    def save_policy(self, policy: Policy) -> None:
        policy.save(self._path / FILE_NAME)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        try:
            self._draw_curve()
        except MissingExtraError as error:
            warnings.warn(f"{CURVE} was left out. {error}", stacklevel=2)

    def _draw_curve(self) -> None:
        matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
        figure = matplotlib.Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for name, label, style in (("episode_return", "training", "-"), ("eval_return", "evaluation", "o-")):
            rows = [row for row in self._rows if name in row]
            axes.plot([row["steps"] for row in rows], [row[name] for row in rows], style, ms=4, label=label)
        axes.set_title(self._title, parse_math=False)
        axes.set(xlabel="steps", ylabel="mean return of an episode")
        axes.grid(alpha=0.3)
        axes.legend()
        with atomic_write(self._path / CURVE) as file:
            figure.savefig(file, format="png", dpi=120)
