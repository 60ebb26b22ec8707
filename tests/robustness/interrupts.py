"""Ways to press Ctrl-C that do not depend on how busy the machine is."""

import signal
import sys
import time
from contextlib import contextmanager, suppress
from itertools import pairwise
from linecache import getline
from pathlib import Path

import pytest

import fastrl

PACKAGE = str(Path(fastrl.__file__).parent)


@contextmanager
def ticking(handler, seconds=0.002):
    """Runs `handler` as a signal's handler, whenever the process has used that much more CPU time."""
    before = signal.signal(signal.SIGPROF, lambda *_: handler())
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def longest_without_signals(call, limit):
    """The most CPU seconds on end in which `call` ran no signal handler, and its total, up to `limit`."""
    moments = [time.thread_time()]

    def note():
        moments.append(time.thread_time())
        if moments[-2] < moments[0] + limit <= moments[-1]:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), ticking(note, 0.01):
        call()
    moments.append(time.thread_time())
    return max(b - a for a, b in pairwise(moments)), moments[-1] - moments[0]


def delay(call, after):
    """The CPU seconds that `call` goes on for after Ctrl-C, which is pressed once it has used `after`."""
    due, pressed = time.process_time() + after, []

    def press():
        if not pressed and time.process_time() >= due:
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), ticking(press, 0.01):
        call()
    return time.process_time() - due


def interrupted_at_each_line(make, call):
    """Yields a new `make()` on which `call` was interrupted, once for each line of ours that it reaches."""
    seen = set()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        place = frame.f_code.co_filename, frame.f_lineno
        if event != "line" or getline(*place).lstrip().startswith("with "):  # also the step before __exit__
            return trace
        visits[place] = visit = visits.get(place, 0) + 1
        if visit <= 2 and (place, visit) not in seen:
            seen.add((place, visit))
            raise KeyboardInterrupt
        return trace

    while True:
        subject, visits, before = make(), {}, sys.gettrace()
        sys.settrace(trace)
        try:
            call(subject)
            return
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        yield subject
