"""Ctrl-C as a request to stop, which a run honours where it can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Interruptible(Protocol):
    interrupted: bool


@contextmanager
def deferring_ctrl_c(run: Interruptible) -> Iterator[None]:
    """Let the first Ctrl-C end the run between two steps. A second one breaks into a step that is stuck."""

    def handle(*_: object) -> None:
        if run.interrupted:
            raise KeyboardInterrupt
        run.interrupted = True

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
