"""A worker's side of `train_seeds`: it trains one seed a task, and stops when its caller does."""

import gc
import math
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from fastrl.agents import Interrupted, Result, train
from fastrl.agents._run.signals import interrupt
from fastrl.parallel._workers.pickling import loads

_WATCH_SECONDS = 0.1


class SeedWorker:
    """No signal reaches a worker, on this machine or another, so a file tells it whether to go on.

    Args:
        arguments: Those of `train`, pickled, so that each seed gets copies of its own.
        go: The file. Once it is gone, the run saves itself and stops.
        alone: Whether the worker has its process to itself.
    """

    def __init__(self, arguments: bytes, go: Path, alone: bool) -> None:
        self._arguments, self._go, self._alone = arguments, go, alone

    def __call__(self, seed: int, out: Path | None, resume: bool) -> tuple[Result, list[str]]:
        """The result, and the warnings."""
        caught: list[warnings.WarningMessage] = []
        with ExitStack() as stack:
            if _exists(self._go):
                stack.enter_context(_watching(self._go))
            elif out is not None:
                raise FileNotFoundError(
                    "out must be on a file system that all workers share, but one of them cannot see "
                    f"{str(out.parent)!r}."
                )
            if self._alone:
                stack.enter_context(redirect_stdout(sys.stderr))
                caught = stack.enter_context(warnings.catch_warnings(record=True))
            arguments = loads(self._arguments)
            arguments["settings"] = replace(arguments["settings"], seed=seed)
            try:
                result = train(**arguments, out=out, resume=resume)
            except Interrupted as stop:
                if math.isnan((result := stop.result).eval_return):  # else it came after the last evaluation
                    raise InterruptedError("A signal stopped the run.") from None
        return result, [str(each.message) for each in caught]

    def close(self) -> None:
        if self._alone:
            gc.freeze()  # or the caller would wait for the interpreter's last collections


@contextmanager
def _watching(go: Path) -> Iterator[None]:
    thread, over = threading.current_thread(), threading.Event()

    def watch() -> None:
        while not over.wait(_WATCH_SECONDS):
            if not _exists(go):
                interrupt(thread)

    watcher = threading.Thread(target=watch, name="fastrl-seed", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _exists(path: Path) -> bool:
    """Opening a file asks an NFS server, where `stat` may answer from a cache."""
    try:
        path.open("rb").close()
    except FileNotFoundError:
        return False
    except OSError:  # a stale handle, or no descriptor to spare
        return path.exists()
    return True
