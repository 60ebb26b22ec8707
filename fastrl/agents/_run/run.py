"""The run of any algorithm: its folder and lock, clock, metrics, checkpoints and signals."""

import math
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from fastrl._core.algorithms.errors import DivergedError
from fastrl._core.checks import as_bool, describe
from fastrl._util.files import StrPath, as_path
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run.checkpoint import Checkpoints, Memory, Saved, Stateful
from fastrl.agents._run.fields import RunSettings
from fastrl.agents._run.folder import RESULT, Plot, Row, RunFolder, check_unused, write_json
from fastrl.agents._run.lock import locked
from fastrl.agents._run.signals import deferring_signals

_CHECKPOINT_SHARE = 0.05  # of a run's time, at most, for writing a large buffer


class Savable(Protocol):
    def save(self, path: StrPath) -> None: ...


class _Stopped(BaseException):
    """Leaves an interrupted run's work at a point from which it can go on."""


class Run:
    """Holds `out` until `stack` closes. Call `attach`, `start`, then work within `saving`.

    Nothing is written before `start`, so whatever can be refused should be refused by then.

    Attributes:
        saved: The checkpoint to resume from, until `attach` has restored it.
        interrupted: The signal that asked the run to stop, or 0.
        seconds: The time spent on the work itself, as of the last `off_the_clock`.
        next_checkpoint: When one is due, by `time.perf_counter`.
    """

    def __init__(
        self, stack: ExitStack, out: StrPath | None, resume: bool, on_progress: Callable[[Row], object] | None
    ) -> None:
        if on_progress is not None and not callable(on_progress):
            raise TypeError(f"on_progress must be a function, got {describe(on_progress)}.")
        self.out: Path | None = None if out is None else as_path("out", out)
        if as_bool("resume", resume) and self.out is None:
            raise ValueError("resume needs out to be the folder of a run, got None.")
        self.saved = None
        if self.out is not None:
            stack.enter_context(locked(self.out))
            if resume:
                self.saved = Saved(self.out)
            else:
                check_unused(self.out)
        self.interrupted = 0
        self.metrics: list[Row] = []
        self.seconds = 0.0
        self.next_checkpoint = math.inf
        self._stack, self._on_progress = stack, on_progress
        self._resumed = self.saved is not None
        self._place = None if self.out is None else self.out.resolve()  # the work may change directory
        self._folder: RunFolder | None = None
        self._checkpoints: Checkpoints | None = None

    def attach(
        self,
        settings: RunSettings,
        task: Mapping[str, Any],
        progress: Stateful,
        learner: Stateful,
        memory: Memory,
        columns: Mapping[str, type],
    ) -> None:
        """Name what checkpoints hold, and restore it if the run is resumed. See `Checkpoints`.

        Args:
            columns: Of the metrics, each `int` or `float`.
        """
        self._settings, self._columns = settings, columns
        if self._place is not None:
            self._checkpoints = Checkpoints(self._place, settings, task, progress, learner, memory)
            if self.saved is not None:
                self._checkpoints.restore(self.saved)
                self.saved = None

    def start(self, about: Mapping[str, Any], plot: Plot | None, checkpoint_every: float) -> None:
        """Begin, or go on. The metrics lose whatever a killed run wrote after its last checkpoint.

        Args:
            about: For settings.json, beside the settings.
        """
        self._stack.enter_context(deferring_signals(self))
        self._clock, self._checkpoint_every = time.perf_counter(), checkpoint_every
        if not checkpoint_every:
            self._checkpoints = None
        elif self._resumed:
            self.next_checkpoint = self._clock + checkpoint_every
        else:
            self.save_checkpoint()  # first, so that the folder can be resumed from its first file on
        if self._place is not None:
            about = {"algorithm": self._settings.algorithm, **about, "settings": asdict(self._settings)}
            folder = RunFolder(self._place, about, list(self._columns), self.metrics, plot)
            self._folder = self._stack.enter_context(closing(folder))
        self._stack.push(_mark_as_failure)
        self._clock = time.perf_counter()

    @contextmanager
    def saving(self, save: Callable[[], None]) -> Iterator[None]:
        """However the block ends, short of divergence, `save` and a checkpoint follow.

        It ends without an error when a signal stops it, even if that signal broke the work, as by killing
        its worker processes.
        """
        try:
            yield
        except KeyboardInterrupt:  # it came at any point, which is no state to resume from
            self.interrupted, self._checkpoints = self.interrupted or signal.SIGINT, None
        except DivergedError:
            raise
        except (Exception, SystemExit, _Stopped):
            self._on_progress = None  # which may be what failed
            if not self.interrupted:
                with suppress(Exception):
                    self._save_all(save)
                raise
        self._save_all(save)

    def _save_all(self, save: Callable[[], None]) -> None:
        try:
            save()
        finally:
            try:
                self.save_checkpoint()
            except KeyboardInterrupt:
                self.interrupted = self.interrupted or signal.SIGINT

    def restore(self, seconds: float, metrics: Iterable[Iterable[float]]) -> None:
        self.seconds = float(seconds)
        self.metrics[:] = [self.row(*values) for values in metrics]

    def row(self, *values: float) -> Row:
        """A row of metrics, from its values in the order of the columns."""
        return {name: kind(x) for (name, kind), x in zip(self._columns.items(), values, strict=True)}

    def poll(self) -> None:
        """Stop here if that was asked for."""
        if self.interrupted:
            raise _Stopped

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        self.seconds += time.perf_counter() - self._clock
        try:
            yield
        finally:
            self._clock = time.perf_counter()

    def log(self, row: Row) -> None:
        """Add a row of metrics. It replaces one at the same position, which Ctrl-C had left unevaluated."""
        position = next(iter(row))
        with self.off_the_clock():
            if self.metrics and self.metrics[-1][position] == row[position]:
                self.metrics.pop()
                if self._folder is not None:
                    self._folder.write_metrics()
            self.metrics.append(row)
            if self._folder is not None:
                self._folder.append_metrics(row)
        if self._on_progress is not None:
            self._on_progress(dict(row))

    def save_policy(self, policy: Savable) -> None:
        if self._place is not None:
            policy.save(self._place / FILE_NAME)

    def save_result(self, result: Mapping[str, Any]) -> None:
        """Mark the run as finished, unless it was interrupted."""
        if self._place is not None and not self.interrupted:
            write_json(self._place / RESULT, result)

    def save_checkpoint(self) -> None:
        if self._checkpoints is not None:
            with self.off_the_clock():
                seconds = self._checkpoints.save()
            self.next_checkpoint = self._clock + max(self._checkpoint_every, seconds / _CHECKPOINT_SHARE)


def failed_in_a_run(error: BaseException) -> bool:
    """Whether the error came after a run had started, and so is no refusal of its arguments."""
    return "_in_run" in vars(error)


def _mark_as_failure(_kind: object, error: BaseException | None, _traceback: object) -> None:
    if error is not None:
        vars(error)["_in_run"] = True
