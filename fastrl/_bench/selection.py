"""The process that `fastrl bench` times in: pytest, with a plugin that picks and reports the cases."""

import os
import re
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection

import pytest

from fastrl._bench.rows import HELD_TO_AVX2, Race, contestant


@dataclass(frozen=True)
class Selection:
    """The hot paths, unless `word` or `rows` picks others.

    Attributes:
        word: Picks the rows that have it in their name, or in that of their case or its file.
        rows: Picks these rows, each with fastrl and the one peer that it maps to.
    """

    word: str | None = None
    rows: dict[str, str] | None = None

    def has(self, item: pytest.Item) -> bool:
        who, work = contestant(item), work_of(item)
        if who in (None, HELD_TO_AVX2):
            return False
        if self.rows is not None:
            return work in self.rows and who in ("fastrl", self.rows[work])
        if self.word is None:
            return item.get_closest_marker("hot_path") is not None
        names = work, item.name.partition("[")[0].removeprefix("test_"), item.path.stem.removeprefix("test_")
        return any(_plain(self.word) in _plain(name) for name in names) and bool(_plain(self.word))


@dataclass(frozen=True)
class Ending:
    """How a contestant's case ended. `status` is pytest's: passed, failed or skipped."""

    work: str
    who: str
    status: str
    detail: str = ""


def _plain(text: str) -> str:
    return " ".join(re.sub("[`,]", "", text).replace("_", " ").replace("×", "x").casefold().split())


def work_of(item: pytest.Item) -> str:
    parameters = (
        item.callspec.params.values() if isinstance(item, pytest.Function) and item.name[-1] == "]" else ()
    )
    return next((value.work for value in parameters if isinstance(value, Race)), item.name)


def last_line(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message.strip().splitlines()[0] if crash else report.longreprtext.splitlines()[-1]


class Reporter:
    """Is sent a `Selection`. Sends the work of each case that it picks, and then their `Ending`s."""

    def __init__(self, connection: "Connection[object, Selection]") -> None:
        self._connection = connection
        self._selection = connection.recv()
        self._items: dict[str, pytest.Item] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = filter(self._selection.has, items)
        self._items = {item.nodeid: item for item in items}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.testsfailed:
            self._connection.send([work_of(item) for item in session.items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or (report.when == "setup" and not report.passed):
            item, detail = self._items[report.nodeid], "" if report.passed else last_line(report)
            self._connection.send(Ending(work_of(item), str(contestant(item)), report.outcome, detail))


def main() -> None:
    """The arguments are the descriptor of the connection, then pytest's."""
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    pytest.main(sys.argv[2:], plugins=[Reporter(Connection(descriptor))])
