"""Ctrl-C at a chosen point inside a run."""

import signal
import sys
from contextlib import contextmanager


@contextmanager
def ctrl_c_at_poll(number):
    """Presses Ctrl-C once, at the given call of a `poll`.

    Traversals, fits and evaluations all poll their run before each batch.
    """

    def count(frame, event, _):
        nonlocal number
        if event == "call" and frame.f_code.co_name == "poll" and not (number := number - 1):
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(None)
