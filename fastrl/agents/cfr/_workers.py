"""Worker processes that each hold the game."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from fastrl.agents.cfr._rules import Rules
from fastrl.parallel import WorkerPool

T = TypeVar("T")

_AHEAD = 4  # tasks for each worker, whose results may wait for an earlier one


class Workers:
    def __init__(self, rules: Rules, count: int) -> None:
        try:
            self._pool = WorkerPool(partial(_serving, rules), count)
        except TypeError as error:
            raise TypeError(
                f"game must be picklable to reach {count} workers, but {rules.name} is not: "
                f"{error.__cause__ or error}"
            ) from error
        self._ahead = _AHEAD * count

    def map(self, tasks: Iterable[Callable[[Rules], T]], pause: Callable[[], None]) -> Iterator[T]:
        """`task(rules)` for each, in order. `pause` is called while waiting, and may raise."""
        submitted = map(self._pool.submit, tasks)
        futures = deque(islice(submitted, self._ahead))
        while futures:
            yield result_of(futures.popleft(), pause)
            futures += islice(submitted, 1)

    def close(self) -> None:
        self._pool.close(0)


def result_of(future: Future[T], pause: Callable[[], None]) -> T:
    pause()
    while not wait([future], 0.05).done:
        pause()
    return future.result()


def _serving(rules: Rules) -> Callable[[Callable[[Rules], Any]], Any]:
    return lambda task: task(rules)
