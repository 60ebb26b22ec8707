"""Timing two calls in turns, so that whatever slows the machine slows both."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

TURN_SECONDS = 0.005
RACE_SECONDS = 0.25
MIN_TURNS = 5
MAX_TURNS_AT_ONCE = 7


@cache
def best_clock() -> Callable[[], float]:
    """The thread's CPU time, which stops while other programs have the core, unless it moves in ticks."""
    start = time.thread_time()
    while (step := time.thread_time() - start) == 0:
        pass
    return time.thread_time if step < TURN_SECONDS / 20 else time.perf_counter


@dataclass
class Turn:
    """`calls` calls of `function`, which take about `seconds` and do `items` items of a row's work."""

    function: Callable[[], Any]
    calls: int = 1
    items: int = 1
    seconds: float = 0

    @classmethod
    def of(cls, function: Callable[[], Any], items: int) -> "Turn":
        """As many calls as fill a turn."""
        calls = 1
        while (seconds := cls(function, calls).time()) < TURN_SECONDS / 4:
            calls *= 4
        filled = math.ceil(calls * TURN_SECONDS / seconds)
        return cls(function, filled, filled * items, filled * seconds / calls)

    def __call__(self) -> Any:
        function = self.function
        for _ in repeat(None, self.calls - 1):
            function()
        return function()

    def time(self) -> float:
        """Take the turn. Returns the seconds for an item."""
        clock = best_clock()
        start = clock()
        self()
        return (clock() - start) / self.items

    def time_beside(self, other: "Turn") -> float:
        """The same, but the median of several turns if `other` is long enough to leave the caches cold."""
        count = min(1 + int(other.seconds / self.seconds / 2), MAX_TURNS_AT_ONCE)
        return statistics.median(self.time() for _ in range(count))


def count_turns(*turns: Turn) -> int:
    return max(MIN_TURNS, round(RACE_SECONDS / sum(turn.seconds for turn in turns)))


def median_and_noise(ratios: list[float]) -> tuple[float, float]:
    """The median, and the half-width of its 95% interval as a share of it: the notch of a box plot."""
    low, median, high = np.percentile(np.log(ratios), [25, 50, 75])
    return math.exp(median), math.expm1(1.58 * (high - low) / math.sqrt(len(ratios)))
