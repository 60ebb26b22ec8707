"""Environments sharded over workers and called in lockstep."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from fastrl._core.checks import describe, is_iterable
from fastrl._core.cores import usable_cores
from fastrl.parallel._workers.backends import check_workers, launcher
from fastrl.parallel._workers.errors import Failure, WorkerDiedError, WorkerError
from fastrl.parallel._workers.pickling import dumps_argument, loads
from fastrl.parallel._workers.shard import Shard
from fastrl.parallel._workers.spin import Spinner
from fastrl.parallel._workers.worker import (
    EXIT_SECONDS,
    NO_DEADLINE,
    Worker,
    deadline_after,
    stop_all,
    wait_ready,
)

MAX_ENVS = 65_536  # making this many Python environments already takes tens of seconds and gigabytes
_ABANDONED_SECONDS = 0.5  # how long closing waits for a call that has failed elsewhere, or been interrupted


def as_factories(name: str, value: Iterable[Callable[[], Any]]) -> list[Callable[[], Any]]:
    if not is_iterable(value):
        raise TypeError(f"{name} must be a list of functions, got {describe(value)}.")
    factories = list(islice(value, MAX_ENVS + 1))
    if len(factories) > MAX_ENVS:
        raise ValueError(f"{name} must hold at most {MAX_ENVS:,} environments, got more.")
    if not factories:
        raise ValueError(f"{name} must hold at least one function that makes an environment, got none.")
    for index, factory in enumerate(factories):
        if not callable(factory):
            raise TypeError(
                f"{name}[{index}] must be a function that makes an environment, got {describe(factory)}."
            )
    return factories


def _finalize(workers: list[Worker]) -> None:
    stop_all(workers, deadline_after(EXIT_SECONDS), busy_until=deadline_after(_ABANDONED_SECONDS))


class EnvGroup:
    """One environment, of any interface, from each factory, with a contiguous shard of them in each worker.

    `call`, or `call_async` and `call_wait`, apply a function to every environment. `send` and `wait` call a
    method of each worker's `shard`. An environment's error is a `WorkerError` that gives its index, and
    leaves the group usable. A worker's death does not: the state of its environments is lost.

    Attributes:
        slices: The environments of each worker.
        pending: Whether a call has been sent and not yet collected.
    """

    def __init__(
        self,
        name: str,
        factories: Iterable[Callable[[], Any]],
        *,
        workers: int | None = None,
        backend: str = "process",
        shard: Callable[..., Shard] = Shard,
        descriptors: tuple[int, ...] = (),
    ) -> None:
        factories = as_factories(name, factories)
        self.size = len(factories)
        count = min(check_workers(usable_cores() if workers is None else workers, backend), self.size)
        self.slices = [slice(self.size * n // count, self.size * (n + 1) // count) for n in range(count)]
        self.pending, self.closed = True, False
        self._workers: list[Worker] = []
        self._results: dict[Worker, Any] = {}
        self._abandoned = self._mid_message = False
        self._spinner = Spinner() if backend == "process" else None
        self._finalizer = weakref.finalize(self, _finalize, self._workers)
        try:
            for part in self.slices:
                factory = partial(shard, factories[part], part.start)
                self._workers.append(launcher(backend, name, factory, descriptors)())
            self.wait()
        except BaseException:
            self._finalizer()
            raise

    def call(
        self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]] | None = None
    ) -> list[Any]:
        """`function(env, *arguments[index])` for every environment, in order."""
        self.call_async(function, arguments)
        try:
            return self.call_wait()
        finally:
            self.pending = False  # after Ctrl-C, this is no step for `wait` to collect

    def call_async(
        self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]] | None = None
    ) -> None:
        if arguments is None:
            arguments = [()] * self.size
        if len(arguments) != self.size:
            raise ValueError(
                f"Expected arguments for each of {self.size} environments, got {len(arguments)}."
            )
        self.send([("call", function, arguments[part]) for part in self.slices])

    def call_wait(self, timeout: float | None = None) -> list[Any]:
        return [loads(result) for results in self.wait(timeout) for result in results]

    def send(self, calls: Sequence[tuple[Any, ...]]) -> None:
        """Give each worker its call: a method's name, then the arguments. Sends all or none."""
        self.check_idle()
        requests = [dumps_argument("The arguments", call) for call in calls]
        if self._abandoned:
            self.drain()
        self._mid_message = True
        for worker, request in zip(self._workers, requests, strict=True):
            worker.send(request)
        self._results = {}
        self.pending, self._mid_message = True, False
        while sending := [worker for worker in self._workers if worker.channel.unsent]:
            for worker in wait_ready(sending, NO_DEADLINE):
                self._advance(worker)

    def wait(self, timeout: float | None = None) -> list[Any]:
        """Each worker's result. After a `TimeoutError` or Ctrl-C, the call is still pending."""
        self._check_usable()
        if not self.pending:
            raise RuntimeError("No step is pending: call step_async before step_wait.")
        deadline = deadline_after(timeout)
        self._abandoned = True
        while waiting := [worker for worker in self._workers if worker.busy]:
            if not (active := wait_ready(waiting, deadline, self._spinner)):
                late = ", ".join(self._envs_of(worker) for worker in waiting)
                raise TimeoutError(f"No answer from {late} within timeout={timeout:g} seconds.")
            for worker in active:
                if type(result := self._advance(worker)) is Failure:
                    self.pending = False
                    raise self._error(worker, result)
        self.pending = self._abandoned = False
        return [self._results[worker] for worker in self._workers]

    def drain(self) -> None:
        """Let the last call finish, and discard its results."""
        self._check_usable()
        while waiting := [worker for worker in self._workers if worker.busy]:
            for worker in wait_ready(waiting, NO_DEADLINE):
                self._advance(worker)
        self.pending = self._abandoned = False

    def check_idle(self) -> None:
        """Raise unless a new call could be sent."""
        self._check_usable()
        if self.pending:
            raise RuntimeError("A step is already pending: call step_wait first.")

    def close(self, timeout: float | None = None) -> None:
        """Close every environment and stop the workers, by force once `timeout` seconds have passed.

        Without a timeout, closing may take as long as it needs, but a pending call gets a few seconds.
        """
        deadline = deadline_after(timeout)
        self.closed = True
        if self._finalizer.detach() is None:
            return
        busy_until = deadline
        if timeout is None:
            busy_until = deadline_after(_ABANDONED_SECONDS if self._abandoned else EXIT_SECONDS)
        for reply in stop_all(self._workers, 0 if self._mid_message else deadline, busy_until=busy_until):
            if type(failure := loads(reply)) is Failure and failure.env_index is not None:
                raise failure.as_worker_error(f"Closing environment {failure.env_index}")

    def _check_usable(self) -> None:
        if self.closed:
            raise RuntimeError("The environments are closed.")
        if self._mid_message:
            raise WorkerError("A message to or from a worker was interrupted. Close these environments.")
        for worker in self._workers:
            if worker.dead:
                raise WorkerDiedError(f"The worker of {self._envs_of(worker)} {worker.terminate()}.")

    def _advance(self, worker: Worker) -> Any:
        self._mid_message = True
        reply = worker.advance()
        if reply is not None:
            try:
                self._results[worker] = loads(reply)
            except Exception as error:
                self._results[worker] = Failure.from_exception(error)
        self._mid_message = False
        if worker.dead:
            self._abandoned = True
            self._check_usable()
        return self._results.get(worker)

    def _error(self, worker: Worker, failure: Failure) -> WorkerError:
        if failure.env_index is None:
            return failure.as_worker_error(f"The worker of {self._envs_of(worker)}")
        return failure.as_worker_error(f"Environment {failure.env_index}")

    def _envs_of(self, worker: Worker) -> str:
        part = self.slices[self._workers.index(worker)]
        first, last = part.start, part.stop - 1
        return f"environment {first}" if first == last else f"environments {first} to {last}"
