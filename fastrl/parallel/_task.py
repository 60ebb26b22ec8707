"""A pool's tasks, and the worker slots that they run in."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from fastrl.parallel._workers.errors import Failure
from fastrl.parallel._workers.pickling import loads
from fastrl.parallel._workers.worker import NO_DEADLINE, Worker

if TYPE_CHECKING:
    from fastrl.parallel._dispatch import Dispatcher


class _Condition(threading.Condition):
    """Entered and left without running Python code, in which Ctrl-C could leave the lock held for ever."""

    __enter__ = property(attrgetter("_lock.__enter__"))
    __exit__ = property(attrgetter("_lock.__exit__"))


class Task(Future[Any]):
    """A future that knows its request and its worker."""

    def __init__(self, dispatcher: "Dispatcher", request: bytes) -> None:
        super().__init__()
        self._condition = _Condition()
        self._dispatcher = dispatcher
        self.request = request
        self.number = self.deliveries = 0
        self._has_callbacks = False
        self.slot: Slot | None = None

    def result(self, timeout: float | None = None) -> Any:
        if self.request and not self._has_callbacks:
            self._dispatcher.collect(self)
        return super().result(timeout)

    def add_done_callback(self, fn: Callable[[Future[Any]], object]) -> None:
        self._has_callbacks = True
        super().add_done_callback(fn)

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        self._dispatcher.dequeue(self)
        return True

    def resolve(self, outcome: bytes | bytearray | BaseException) -> None:
        self.request = b""
        if isinstance(outcome, BaseException):
            return self.set_exception(outcome)
        try:
            value = loads(outcome)
        except Exception as error:
            failure = Failure.from_exception(error)
            return self.set_exception(failure.as_worker_error(f"Unpickling task {self.number}'s result"))
        if type(value) is Failure:
            return self.set_exception(value.reraisable(f"Task {self.number}"))
        return self.set_result(value)


@dataclass(eq=False, slots=True)
class Slot:
    """A worker and what it is doing. A busy worker without a task is starting."""

    worker: Worker
    failed_starts: int = 0
    task: Task | None = None
    deadline: float = NO_DEADLINE
    writing: bool = False
