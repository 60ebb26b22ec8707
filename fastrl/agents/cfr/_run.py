"""What surrounds the solver's iterations: metrics, NashConv, files and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from fastrl.agents._checkpoint import Checkpoints, State
from fastrl.agents.cfr._folder import COLUMNS, Folder
from fastrl.agents.cfr._judge import Judge
from fastrl.agents.cfr._policy import AveragePolicy
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._solver import Solver

_WRITE_EVERY = 5.0  # seconds


class _Stop(BaseException):
    """Leaves the solver at a pause."""


class Run:
    """Without a judge, `nash_conv` stays NaN."""

    def __init__(self, rules: Rules, settings: CFRSettings, solver: Solver) -> None:
        self.interrupted = False
        self.metrics: list[dict[str, float]] = []
        self.seconds = 0.0
        self.judge: Judge | None = None
        self.folder: Folder | None = None
        self.checkpoints: Checkpoints | None = None
        self._rules = rules
        self._settings = settings
        self._solver = solver

    def policy(self) -> AveragePolicy:
        return AveragePolicy(self._rules, self._solver.networks[-1])

    def complete(self, on_progress: Callable[[dict[str, float]], object] | None) -> None:
        """Do the iterations that are left, or those until Ctrl-C, and save."""
        solver = self._solver
        self._clock = self._next_write = time.perf_counter()
        self._next_checkpoint = self._clock + (self._settings.checkpoint_every if solver.begun else 0)
        try:
            with suppress(_Stop):
                self._evaluate()  # which Ctrl-C may have cut short
                while solver.iterations < self._settings.iterations:
                    solver.iterate(self._pause)
                    self._add_row()
                    self._evaluate()
                    if on_progress is not None:
                        on_progress(dict(self.metrics[-1]))
            self._save()
        except KeyboardInterrupt:  # it came at any point, which is no state to resume from
            self.interrupted = True
        if self.folder is not None:
            self.folder.write(self.policy(), self.metrics)
            self.folder.draw(self.metrics)

    def state(self) -> State:
        table = np.array([[row[name] for name in COLUMNS] for row in self.metrics], float)
        return {"steps": self._solver.begun, "seconds": self.seconds, "metrics": table}

    def restore(self, state: State) -> None:
        self.seconds = float(state["seconds"])
        self.metrics = [_row(*values) for values in state["metrics"].tolist()]

    def _pause(self) -> None:
        self._stop_if_asked()
        now = time.perf_counter()
        if self.checkpoints is not None and now >= self._next_checkpoint:
            self._save()
        if self.folder is not None and now >= self._next_write:
            with self._off_the_clock():
                self.folder.write(self.policy(), self.metrics)
            self._next_write = self._clock + _WRITE_EVERY

    def _save(self) -> None:
        with self._off_the_clock():
            if self.checkpoints is not None:
                self.checkpoints.save()
        self._next_checkpoint = self._clock + self._settings.checkpoint_every

    def _add_row(self) -> None:
        solver, figures = self._solver, self._solver.figures
        with self._off_the_clock():
            losses = figures[1::2].mean(), figures[-1]
            rows = sum(map(len, solver.store.buffer))
            self.metrics.append(_row(solver.iterations, self.seconds, math.nan, figures[0], *losses, rows))

    def _evaluate(self) -> None:
        done, parts, total = self._solver.iterations, self._settings.evaluations, self._settings.iterations
        due = done and done * parts // total > (done - 1) * parts // total
        if self.judge is not None and due and math.isnan(self.metrics[-1]["nash_conv"]):
            with self._off_the_clock():
                self.metrics[-1]["nash_conv"] = self.judge.nash_conv(self.policy(), self._stop_if_asked)

    def _stop_if_asked(self) -> None:
        if self.interrupted:
            raise _Stop

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        self.seconds += time.perf_counter() - self._clock
        try:
            yield
        finally:
            self._clock = time.perf_counter()


def _row(*values: float) -> dict[str, float]:
    row = dict(zip(COLUMNS, map(float, values), strict=True))
    return row | {name: int(row[name]) for name in ("iteration", "rows")}
