"""The files of a run."""

import json
import math
import warnings
from dataclasses import asdict
from pathlib import Path

from fastrl._util.csv import write_csv
from fastrl._util.extras import MissingExtraError, require
from fastrl._util.files import atomic_write
from fastrl._version import __version__
from fastrl.agents._folder import METRICS, SETTINGS, VERSION
from fastrl.agents._policy_file import FILE_NAME
from fastrl.agents.cfr._policy import AveragePolicy
from fastrl.agents.cfr._settings import CFRSettings

PLOT = "nash_conv.png"
COLUMNS = ("iteration", "seconds", "nash_conv", "value", "regret_loss", "policy_loss", "rows")


class Folder:
    """Writes the settings at once, and the rest on request."""

    def __init__(self, path: Path, settings: CFRSettings, game: str, *, plots: bool) -> None:
        self._path = path
        self._game = game
        description = {
            "version": VERSION,
            "fastrl": __version__,
            "algorithm": settings.algorithm,
            "game": game,
            "settings": asdict(settings),
        }
        with atomic_write(path / SETTINGS) as file:
            file.write(f"{json.dumps(description, indent=2)}\n".encode())
        self._matplotlib = None
        if plots:
            try:  # now, so that Ctrl-C does not wait for the import
                self._matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
            except MissingExtraError as error:
                warnings.warn(f"{PLOT} is left out. {error}", stacklevel=4)

    def write(self, policy: AveragePolicy, rows: list[dict[str, float]]) -> None:
        policy.save(self._path / FILE_NAME)
        cells = ([None if math.isnan(row[name]) else row[name] for name in COLUMNS] for row in rows)
        write_csv(self._path / METRICS, COLUMNS, cells)

    def draw(self, rows: list[dict[str, float]]) -> None:
        points = [(row["seconds"], row["nash_conv"]) for row in rows if not math.isnan(row["nash_conv"])]
        if self._matplotlib is None or not points:
            return
        figure = self._matplotlib.Figure(figsize=(7, 4))
        figure.subplots_adjust(left=0.1, right=0.97, bottom=0.12, top=0.92)
        axes = figure.subplots()
        axes.plot(*zip(*points, strict=True), "o-", ms=4)
        axes.set_title(f"Deep CFR on {self._game:.60}", parse_math=False)
        axes.set(xlabel="seconds", ylabel="NashConv", xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
        with atomic_write(self._path / PLOT) as file:
            figure.savefig(file, format="png", dpi=120)
