"""A short busy-wait for a message, before blocking."""

import os
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

Found = TypeVar("Found")

_SECONDS = 200e-6
_MAX_BACKOFF = 1024


class Spinner:
    """Waking a sleeping core takes longer than many tasks do, so a waiter first spins for a moment.

    Spinning is wasted when the wait is long or all cores are busy, so it backs off exponentially.
    """

    def __init__(self) -> None:
        self._backoff = self._skips = 0

    def should_spin(self) -> bool:
        """Whether to spin during this wait."""
        if self._skips:
            self._skips -= 1
            return False
        return True

    def spin(self, poll: Callable[[], Found]) -> Found:
        """Call `poll` until it returns something true or the time is up, and return its result."""
        deadline = perf_counter() + _SECONDS
        while not (found := poll()) and perf_counter() < deadline:
            os.sched_yield()  # the other side may be waiting for this very core
        if perf_counter() < deadline:
            self._backoff //= 2
        else:
            self._skips = self._backoff
            self._backoff = min(2 * self._backoff + 1, _MAX_BACKOFF)
        return found
