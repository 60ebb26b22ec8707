"""The caller's side of `train_seeds`: it hands seeds to workers, and keeps what becomes of each."""

from __future__ import annotations

import tempfile
import warnings
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastrl._core.checks import describe
from fastrl._util.statistics import iqm_and_interval
from fastrl.agents import Result
from fastrl.agents._result import interruption
from fastrl.agents._run.folder import last_logged
from fastrl.agents._run.run import failed_in_a_run
from fastrl.experiments._seed_folder import SeedsFolder, seed_folder
from fastrl.experiments._seed_worker import SeedWorker
from fastrl.parallel import WorkerError, WorkerPool
from fastrl.parallel._workers.errors import summarise

if TYPE_CHECKING:
    from torch import nn


_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class SeedResults:
    """The outcome of `train_seeds`.

    Attributes:
        iqm: The interquartile mean of the results' `eval_return`; NaN if there is none.
        ci95: The low and the high end of its 95% bootstrap interval.
        seeds: Those whose runs finished, in the order in which they were given.
        results: One for each of those.
        failures: The error of each seed that failed.
        out: The folder that holds a folder for each seed, if there is one.
    """

    iqm: float
    ci95: tuple[float, float]
    seeds: list[int]
    results: list[Result] = field(repr=False)
    failures: dict[int, BaseException]
    out: Path | None


class SeedRuns:
    """What has become of each seed.

    Attributes:
        interrupted: The signal that asked them to stop, or 0.
        started: False while all that is known of the workers is that they refused the arguments.
    """

    def __init__(self, seeds: list[int], out: Path | None, steps: int, on_progress: Any) -> None:
        if on_progress is not None and not callable(on_progress):
            raise TypeError(f"on_progress must be a function, got {describe(on_progress)}.")
        self.seeds, self.out, self.steps, self._on_progress = seeds, out, steps, on_progress
        self.interrupted, self.started = 0, False
        self._results: dict[int, Result] = {}
        self._failures: dict[int, BaseException] = {}
        self._warnings: dict[str, None] = {}

    def missing(self, folder: SeedsFolder | None, network: nn.Module | None) -> dict[int, bool]:
        """Takes the results that the folder has. Returns the other seeds, each with whether it resumes."""
        if folder is None or folder.saved is None:
            return dict.fromkeys(self.seeds, False)
        for seed in self.seeds:
            try:
                if (result := folder.finished(seed, self.steps, network)) is not None:
                    self._results[seed] = result
            except (OSError, ValueError) as error:
                self._failures[seed] = error
        known = self._results.keys() | self._failures
        return {seed: folder.resumes(seed) for seed in self.seeds if seed not in known}

    def train(self, tasks: dict[int, bool], arguments: bytes, workers: int, backend: str) -> None:
        with ExitStack() as stack:
            place = (
                self.out.resolve() if self.out else Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
            (go := place / ".running").touch()
            stack.callback(go.unlink, missing_ok=True)
            worker = partial(SeedWorker, arguments, go, backend != "thread")
            pool = stack.enter_context(WorkerPool(worker, workers, queue_size=len(tasks), backend=backend))
            pending = {
                pool.submit(seed, self.out and seed_folder(place, seed), resume): seed
                for seed, resume in tasks.items()
            }
            try:
                while pending and not self.interrupted:
                    self._collect(pending)
                    self._report(pending)
            finally:
                for future in pending:
                    future.cancel()
                go.unlink(missing_ok=True)
                if pending and self.out is None:  # there is nothing to save
                    pool.close(0)
            while pending:
                self._collect(pending)
        if not (self.started or self._results or self.interrupted):
            raise self._failures[next(iter(tasks))]

    def outcome(self) -> SeedResults:
        seeds = [seed for seed in self.seeds if seed in self._results]
        failures = {seed: self._failures[seed] for seed in self.seeds if seed in self._failures}
        results = [self._results[seed] for seed in seeds]
        iqm, ci95 = iqm_and_interval([result.eval_return for result in results])
        for message in [*self._warnings, *(f"Seed {s} failed: {summarise(e)}" for s, e in failures.items())]:
            warnings.warn(message, stacklevel=3)
        outcome = SeedResults(iqm, ci95, seeds, results, failures, self.out)
        if self.interrupted:
            raise interruption(outcome, self.interrupted)
        return outcome

    def _collect(self, pending: dict[Future[Any], int]) -> None:
        for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
            seed = pending.pop(future)
            if future.cancelled():
                continue
            if (error := future.exception()) is None:
                result, messages = future.result()
                self._results[seed] = replace(result, out=self.out and seed_folder(self.out, seed))
                self._warnings |= dict.fromkeys(messages)
            elif not self.interrupted:  # then it may be what the signal did, and resuming tries again
                self._failures[seed] = error
            self.started |= (
                error is None or failed_in_a_run(error) or isinstance(error, WorkerError | InterruptedError)
            )

    def _report(self, pending: dict[Future[Any], int]) -> None:
        steps = self.steps * len(self._results)
        for future, seed in pending.items():
            if self.out is not None and future.running():
                steps += min(last_logged(seed_folder(self.out, seed)), self.steps)
        if self._on_progress is not None and (steps or self.started):
            self.started = True
            self._on_progress({"steps": steps, "finished": len(self._results), "failed": len(self._failures)})
