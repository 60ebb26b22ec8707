"""One side of a comparison: pytest, running each benchmark and each measurement when it is told to.

The side sends the ids of its benchmarks, and is sent one at a time. A benchmark sends an `Offer` for each of
its rows, answers each `Sample` with a cost, and goes on at None. Its last message is an `Outcome`.
"""

import os
import statistics
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from fastrl._bench.rows import OWN_CONTESTANTS, contestant
from fastrl._bench.selection import last_line


@dataclass(frozen=True)
class Offer:
    """A row that is ready to be measured. With `exclusive`, the other side must rest meanwhile."""

    name: str
    is_call: bool
    exclusive: bool


@dataclass(frozen=True)
class Sample:
    """Repeat the call for this long, and at least once. With `core`, on that core alone."""

    seconds: float = 0
    core: int | None = None


@dataclass(frozen=True)
class Outcome:
    """`status` is pytest's: passed, failed or skipped."""

    status: str
    detail: str = ""


def own_seconds():
    """A clock that stops while this thread waits for a core. Unlike CPU time, it counts sleep and I/O."""
    schedstat = Path("/proc/thread-self/schedstat")
    while True:
        before, now, after = schedstat.read_text(), time.perf_counter(), schedstat.read_text()
        if (waited := before.split()[1]) == after.split()[1]:
            return now - 1e-9 * int(waited)


def timed_calls(function, seconds, clock):
    """The mean time of a call, and the last result."""
    calls, start, deadline = 0, clock(), time.perf_counter() + seconds
    while True:
        result = function()
        calls += 1
        if time.perf_counter() >= deadline:
            return (clock() - start) / calls, result


class Lockstep:
    """The pytest plugin. The fixtures `race` and `record` call `time` and `read`."""

    __name__ = "lockstep"

    def __init__(self, connection):
        self._connection = connection
        self._uncollected = {}
        self._outcome = None

    def time(self, name, function, *, items=1, parallel=False):
        """Offer the seconds of `function()` for each item as a row. Returns its last result."""
        result, cores = None, os.sched_getaffinity(0)
        self._connection.send(Offer(name, is_call=True, exclusive=parallel))
        try:
            while sample := self._connection.recv():
                if sample.core is not None:
                    os.sched_setaffinity(0, {sample.core})
                clock = time.perf_counter if parallel else own_seconds
                seconds, result = timed_calls(function, sample.seconds, clock)
                self._connection.send(seconds / items)
        finally:
            os.sched_setaffinity(0, cores)
        return result

    def read(self, figure, function):
        """Offer the value of `function()` as a row. Returns it."""
        values = []
        self._connection.send(Offer(figure.work, is_call=False, exclusive=figure.timed))
        while self._connection.recv():
            values.append(float(function()))
            value = max(values[-1], figure.floor)
            self._connection.send(1 / value if figure.higher_is_better else value)
        return statistics.median(values)

    def pytest_collectreport(self, report):
        if report.failed:
            self._uncollected[report.nodeid] = Outcome("failed", last_line(report))

    def pytest_runtest_logreport(self, report):
        if not report.passed and self._outcome.status != "failed":
            self._outcome = Outcome(report.outcome, last_line(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        items = {item.nodeid: item for item in session.items if contestant(item) in OWN_CONTESTANTS}
        self._connection.send((list(items), self._uncollected))
        while nodeid := self._connection.recv():
            self._outcome = Outcome("passed")
            session.config.hook.pytest_runtest_protocol(item=items[nodeid], nextitem=None)
            self._connection.send(self._outcome)
        return True


def main():
    """The arguments are the descriptor of the connection, then pytest's."""
    # An editable install would supply the checkout's copy of any module that the base lacks.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable___fastrl" not in finder.__module__]
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    pytest.main(sys.argv[2:], plugins=[Lockstep(Connection(descriptor))])
