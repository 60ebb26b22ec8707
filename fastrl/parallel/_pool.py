"""A pool of workers that keep state."""

import atexit
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from fastrl._core.checks import as_int, as_iterable, as_real, describe
from fastrl.parallel._dispatch import Dispatcher
from fastrl.parallel._workers.backends import check_workers, launcher
from fastrl.parallel._workers.pickling import dumps_argument
from fastrl.parallel._workers.worker import NO_DEADLINE, deadline_after

_QUEUE_PER_WORKER = 64
_dispatchers: "weakref.WeakSet[Dispatcher]" = weakref.WeakSet()


class WorkerPool:
    """Runs tasks on workers that keep their state from one task to the next.

    A task that raises, runs out of time or loses its worker fails alone, and a lost worker is replaced. No
    task runs twice. Arguments and results are copied, by pickling, on every backend.

    Args:
        make_worker: Runs once in each worker and returns the function that serves tasks. If that has a
            `close` method, it is called when the pool closes.
        workers: How many workers to start. The constructor returns once all are ready.
        queue_size: How many tasks may wait for a worker before `submit` waits too; 64 a worker by default.
            With 0, `submit` waits for a free worker.
        timeout: Seconds that a task may take from when a worker gets it; it then fails with `TimeoutError`.
        backend: "process", "thread" or "ray".

    Example:
        >>> with WorkerPool(lambda: abs, 2) as pool:
        ...     pool.submit(-3).result(), pool.map([-1, 2])
        (3, [1, 2])
    """

    def __init__(
        self,
        make_worker: Callable[[], Callable[..., Any]],
        workers: int,
        *,
        queue_size: int | None = None,
        timeout: float | None = None,
        backend: str = "process",
    ) -> None:
        if not callable(make_worker):
            raise TypeError(f"make_worker must be callable, got {describe(make_worker)}.")
        workers = check_workers(workers, backend)
        queue_size = _QUEUE_PER_WORKER * workers if queue_size is None else as_int("queue_size", queue_size)
        if timeout is not None and (timeout := as_real("timeout", timeout)) <= 0:
            raise ValueError(f"timeout must be above 0, or None for no limit, got {timeout}.")
        start = launcher(backend, "make_worker", make_worker)
        self._dispatcher = Dispatcher(start, workers, queue_size, timeout)
        _dispatchers.add(self._dispatcher)
        weakref.finalize(self, self._dispatcher.begin_closing, NO_DEADLINE).atexit = False

    def submit(self, *args: Any) -> Future[Any]:
        """Have a worker call its function with `args`, as they are now. Waits while the queue is full.

        The future raises the task's own error, with the worker's traceback as its cause; `TimeoutError`; or
        `WorkerDiedError`. Errors number the tasks from 0, in the order of submission.
        """
        return self._dispatcher.submit(dumps_argument("A task's arguments", args))

    def map(self, items: Iterable[Any]) -> list[Any]:
        """The result for each item, in order. Raises the first failure, and drops the tasks not yet begun."""
        results = []
        futures: deque[Future[Any]] = deque()
        try:
            for item in as_iterable("items", items):
                futures.append(self.submit(item))
                while futures and futures[0].done():
                    results.append(futures.popleft().result())
            while futures:
                results.append(futures.popleft().result())
        finally:
            for future in futures:
                future.cancel()
        return results

    def occupancy(self) -> tuple[int, int]:
        """How many tasks are running, and how many are waiting in the queue."""
        return self._dispatcher.occupancy()

    def close(self, timeout: float | None = None) -> None:
        """Finish the tasks and end the workers. Any left after `timeout` seconds raise `WorkerError`."""
        self._dispatcher.close(deadline_after(timeout))

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close(0 if isinstance(error, KeyboardInterrupt | SystemExit) else None)


@atexit.register
def _close_all() -> None:
    deadline = deadline_after(0.5)
    for dispatcher in list(_dispatchers):
        dispatcher.close(deadline)
