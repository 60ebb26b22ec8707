"""The run of any algorithm: its folder and lock, clock, metrics, checkpoints and signals."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from fastrl._core.checks import as_bool, describe
from fastrl._util.files import StrPath, as_path
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run.checkpoint import Checkpoints, Memory, Saved, Stateful
from fastrl.agents._run.fields import RunSettings
from fastrl.agents._run.folder import Plot, Row, RunFolder, check_unused
from fastrl.agents._run.lock import locked
from fastrl.agents._run.signals import deferring_ctrl_c


class Savable(Protocol):
    def save(self, path: StrPath) -> None: ...


class _Stopped(BaseException):
    """Leaves an interrupted run's work at a point from which it can go on."""


class Run:
    """Holds `out` until `stack` closes. Call `attach`, `start`, then work within `until_stopped`.

    Nothing is written before `start`, so whatever can be refused should be refused by then.

    Attributes:
        saved: The checkpoint to resume from, until `attach` has restored it.
        interrupted: Whether the run was asked to stop.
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
        self.interrupted = False
        self.metrics: list[Row] = []
        self.seconds = 0.0
        self.next_checkpoint = math.inf
        self._stack, self._on_progress = stack, on_progress
        self._begun = self.saved is not None and self.saved.steps > 0
        self._folder: RunFolder | None = None
        self._checkpoints: Checkpoints | None = None

    def attach(
        self,
        settings: RunSettings,
        task: Mapping[str, Any],
        progress: Stateful,
        learner: Stateful,
        memory: Memory,
    ) -> None:
        """Name what checkpoints hold, and restore it if the run is resumed. See `Checkpoints`."""
        self._settings = settings
        if self.out is not None:
            self._checkpoints = Checkpoints(self.out, settings, task, progress, learner, memory)
            if self.saved is not None:
                self._checkpoints.restore(self.saved)
                self.saved = None

    def start(
        self, about: Mapping[str, Any], columns: Sequence[str], plot: Plot | None, checkpoint_every: float
    ) -> None:
        """Begin, or go on. The folder loses whatever a killed run wrote after its last checkpoint.

        Args:
            about: For settings.json, beside the settings.
            columns: Of the metrics.
        """
        self._stack.enter_context(deferring_ctrl_c(self))
        if self.out is not None:
            about = {"algorithm": self._settings.algorithm, **about, "settings": asdict(self._settings)}
            folder = RunFolder(self.out, about, columns, self.metrics, plot)
            self._folder = self._stack.enter_context(closing(folder))
        self._clock = time.perf_counter()
        self._checkpoint_every = checkpoint_every
        if not checkpoint_every:
            self._checkpoints = None
        elif self._checkpoints is not None:
            self.next_checkpoint = self._clock + (checkpoint_every if self._begun else 0)

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """The block ends early, without an error, when `poll` or a second Ctrl-C stops it."""
        try:
            yield
        except _Stopped:
            pass
        except KeyboardInterrupt:  # it came at any point, which is no state to resume from
            self.interrupted, self._checkpoints = True, None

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
        if self.out is not None:
            policy.save(self.out / FILE_NAME)

    def save_checkpoint(self) -> None:
        if self._checkpoints is not None:
            with self.off_the_clock():
                self._checkpoints.save()
            self.next_checkpoint = self._clock + self._checkpoint_every
