"""How far Deep CFR has come: its metrics, and when it computes NashConv and saves."""

import math
import time

import numpy as np

from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.folder import Plot, Row
from fastrl.agents._run.run import Run
from fastrl.agents.cfr._nash_conv import NashConvEvaluator
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._solver import Solver

_COLUMNS = ("iteration", "seconds", "nash_conv", "value", "regret_loss", "policy_loss", "rows")
_POLICY_EVERY = 5.0  # seconds between writes of the policy


class Progress:
    def __init__(self, run: Run, settings: CFRSettings, solver: Solver) -> None:
        self._run, self._settings, self._solver = run, settings, solver
        self._next_policy = 0.0

    def complete(self, game: str, evaluator: NashConvEvaluator | None) -> None:
        """Do the iterations that are left, or those until Ctrl-C, and save."""
        run, solver = self._run, self._solver
        lines, axes = {"nash_conv": ("average policy", "o-")}, {"ylabel": "NashConv", "ylim": (0, None)}
        plot = Plot("nash_conv.png", f"Deep CFR on {game}", "seconds", lines, axes) if evaluator else None
        run.start({"game": game}, _COLUMNS, plot, self._settings.checkpoint_every)
        with run.until_stopped():
            if evaluator and self._evaluation_due() and math.isnan(run.metrics[-1]["nash_conv"]):
                self._report(dict(run.metrics[-1]), evaluator)  # Ctrl-C had cut it short
            while solver.iterations < self._settings.iterations:
                solver.iterate(self._pause)
                self._report(self._new_row(), evaluator)
        with run.until_stopped():
            run.save_checkpoint()
        run.save_policy(solver.policy())

    def state(self) -> State:
        table = np.array([list(row.values()) for row in self._run.metrics], float)
        return {"steps": self._solver.begun, "seconds": self._run.seconds, "metrics": table}

    def restore(self, state: State) -> None:
        self._run.seconds = float(state["seconds"])
        self._run.metrics[:] = [_row(*values) for values in state["metrics"].tolist()]

    def _pause(self) -> None:
        run = self._run
        run.poll()
        if (now := time.perf_counter()) >= run.next_checkpoint:
            run.save_checkpoint()
        if now >= self._next_policy:
            with run.off_the_clock():
                run.save_policy(self._solver.policy())
            self._next_policy = time.perf_counter() + _POLICY_EVERY

    def _new_row(self) -> Row:
        solver, stats = self._solver, self._solver.stats
        with self._run.off_the_clock():
            losses, rows = (stats[1::2].mean(), stats[-1]), sum(map(len, solver.store.buffer))
            return _row(solver.iterations, self._run.seconds, math.nan, stats[0], *losses, rows)

    def _evaluation_due(self) -> bool:
        done, parts, total = self._solver.iterations, self._settings.evaluations, self._settings.iterations
        return done > 0 and done * parts // total > (done - 1) * parts // total

    def _report(self, row: Row, evaluator: NashConvEvaluator | None) -> None:
        try:
            if evaluator and self._evaluation_due():
                with self._run.off_the_clock():
                    row["nash_conv"] = evaluator.nash_conv(self._solver.policy(), self._run.poll)
        finally:
            self._run.log(row)


def _row(*values: float) -> Row:
    row = dict(zip(_COLUMNS, map(float, values), strict=True))
    return row | {name: int(row[name]) for name in ("iteration", "rows")}
