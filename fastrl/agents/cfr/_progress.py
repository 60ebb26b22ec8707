"""How far Deep CFR has come: its metrics, and when it evaluates and saves."""

import math
import time

import numpy as np

from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.folder import Row, last_logged
from fastrl.agents._run.run import Run
from fastrl.agents.cfr._evaluation import Evaluator
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._solver import Solver
from fastrl.agents.cfr._workers import Workers

_MEASURED = ("seconds", "nash_conv", "value", "regret_loss", "policy_loss")
_MATCHES = ("vs_uniform", "vs_uniform_ci95", "vs_earlier", "vs_earlier_ci95")
COLUMNS = {"iteration": int, **dict.fromkeys(_MEASURED, float), "rows": int, **dict.fromkeys(_MATCHES, float)}
_POLICY_EVERY = 5.0  # seconds between writes of the policy


class Progress:
    def __init__(self, run: Run, settings: CFRSettings, solver: Solver) -> None:
        self._run, self._settings, self._solver = run, settings, solver
        self._next_policy = 0.0
        # The folder's policy may come from after the checkpoint, and then stays until the run has caught up.
        self._done_before = last_logged(run.saved.out) if run.saved else 0
        if settings.iterations < self._done_before:
            raise ValueError(
                f"iterations must be at least the {self._done_before} that {str(run.out)!r} has done, "
                f"got {settings.iterations}."
            )

    def complete(self, game: str, evaluator: Evaluator | None, workers: Workers | None) -> None:
        """Do the iterations that are left, or those until Ctrl-C, and save."""
        run, solver = self._run, self._solver
        run.start({"game": game}, evaluator.plot if evaluator else None, self._settings.checkpoint_every)
        with run.saving(self._save_policy):
            if evaluator and self._evaluation_due() and math.isnan(run.metrics[-1][evaluator.column]):
                self._report(dict(run.metrics[-1]), evaluator)  # Ctrl-C had cut it short
            while solver.iterations < self._settings.iterations:
                solver.iterate(self._pause, workers)
                self._report(self._new_row(), evaluator)

    def state(self) -> State:
        table = np.array([list(row.values()) for row in self._run.metrics], float)
        return {"steps": self._solver.begun, "seconds": self._run.seconds, "metrics": table}

    def restore(self, state: State) -> None:
        self._run.restore(state["seconds"], state["metrics"].tolist())

    def _save_policy(self) -> None:
        if self._solver.iterations >= self._done_before:
            self._run.save_policy(self._solver.policy())

    def _pause(self) -> None:
        run = self._run
        run.poll()
        if (now := time.perf_counter()) >= run.next_checkpoint:
            run.save_checkpoint()
        if now >= self._next_policy:
            with run.off_the_clock():
                self._save_policy()
            self._next_policy = time.perf_counter() + _POLICY_EVERY

    def _new_row(self) -> Row:
        solver, stats = self._solver, self._solver.stats
        with self._run.off_the_clock():
            losses, rows = (stats[1::2].mean(), stats[-1]), sum(map(len, solver.store.buffer))
            measured = self._run.seconds, math.nan, stats[0], *losses
            return self._run.row(solver.iterations, *measured, rows, *[math.nan] * len(_MATCHES))

    def _evaluation_due(self) -> bool:
        done, parts, total = self._solver.iterations, self._settings.evaluations, self._settings.iterations
        return done > 0 and done * parts // total > (done - 1) * parts // total

    def _report(self, row: Row, evaluator: Evaluator | None) -> None:
        try:
            if evaluator and self._evaluation_due():
                with self._run.off_the_clock():
                    row |= evaluator.evaluate(self._solver, self._run.poll)
        finally:
            self._run.log(row)
