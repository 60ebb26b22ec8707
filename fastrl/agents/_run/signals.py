"""Ctrl-C, SIGTERM and SIGHUP as a request to stop, which a run honours where it can be saved."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 5  # a terminal or a supervisor often sends two signals for one request


class Interruptible(Protocol):
    interrupted: int


_runs: list[tuple[threading.Thread, Interruptible]] = []


def interrupt(thread: threading.Thread) -> None:
    """Ask what is running in that thread to stop, as Ctrl-C would."""
    for owner, run in _runs.copy():
        if owner is thread:
            run.interrupted = run.interrupted or signal.SIGINT


@contextmanager
def deferring_signals(run: Interruptible) -> Iterator[None]:
    """Let the first signal end the run between two steps. A later one breaks into a step that is stuck.

    A signal that the user's program handles or ignores is left to it.
    """
    owner, first = os.getpid(), 0.0
    before = {number: handler for number in _SIGNALS if _is_default(handler := signal.getsignal(number))}
    if threading.current_thread() is not threading.main_thread():
        before = {}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(number: int, _frame: object) -> None:
        nonlocal first
        if os.getpid() != owner:  # a forked child has no run to save
            restore()
            signal.raise_signal(number)
        elif not run.interrupted:
            run.interrupted, first = number, time.monotonic()
        elif number == signal.SIGINT or time.monotonic() > first + _ECHO_SECONDS:
            raise KeyboardInterrupt

    for number in before:
        signal.signal(number, handle)
    _runs.append(entry := (threading.current_thread(), run))
    try:
        yield
    finally:
        restore()
        _runs.remove(entry)


def _is_default(handler: object) -> bool:
    """Ray puts in a handler of its own for SIGTERM, which exits at once."""
    from_ray = str(getattr(handler, "__module__", "")).startswith("ray.")
    return from_ray or handler is signal.SIG_DFL or handler is signal.default_int_handler
