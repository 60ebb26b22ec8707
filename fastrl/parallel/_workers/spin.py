"""A short look for a message before going to sleep."""

import os
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

Found = TypeVar("Found")

_SECONDS = 200e-6
_LONGEST_PAUSE = 1024


class Spinner:
    """Waking a sleeping core takes longer than many tasks do, so a waiter first stays awake for a moment.

    Staying awake is wasted when the wait is long or the cores are all taken. Each time it is, the next try
    is put off for twice as many waits.
    """

    def __init__(self) -> None:
        self._pause = self._skips = 0

    def worthwhile(self) -> bool:
        """Whether to spin during this wait."""
        if self._skips:
            self._skips -= 1
            return False
        return True

    def spin(self, look: Callable[[], Found]) -> Found:
        """Call `look` until it returns something true or the moment has passed, and return its result."""
        deadline = perf_counter() + _SECONDS
        while not (found := look()) and perf_counter() < deadline:
            os.sched_yield()  # the other side may be waiting for this very core
        if perf_counter() < deadline:
            self._pause //= 2
        else:
            self._skips = self._pause
            self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)
        return found
