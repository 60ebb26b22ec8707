"""The state of a pool, and the thread that moves its tasks along and replaces its workers."""

import itertools
import os
import select
import selectors
import socket
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fastrl.parallel._task import Slot, Task
from fastrl.parallel._workers.errors import WorkerDiedError, WorkerError
from fastrl.parallel._workers.pickling import loads
from fastrl.parallel._workers.spin import Spinner
from fastrl.parallel._workers.worker import (
    EXIT_SECONDS,
    NEVER,
    Worker,
    deadline_after,
    replies,
    seconds_until,
    stop_all,
)

_DELIVERIES = 5  # workers that may die before they have read one task, until the task is blamed
_STARTS = 3  # times in a row that a replacement's make_worker may raise
_KILLED_STARTS = 20  # and that it may be killed, which says less about the next try
_REST_SECONDS = 10.0  # after which a worker that could not be replaced is tried again, if tasks are waiting
_ASIDE_MILLISECONDS = 1


def start_error(worker: Worker, reply: bytes | bytearray | None) -> Exception | None:
    if reply is None:
        return WorkerDiedError(f"A worker {worker.end()} while it was starting.")
    failure = loads(reply)
    return None if failure is None else failure.rebuilt("make_worker")


class Dispatcher:
    """Gives each worker one task at a time, so that a worker's end is the failure of one known task.

    All state is guarded by one lock. Futures are settled outside it, since that runs the user's callbacks.
    Where Ctrl-C stops a caller in the middle of a message, the worker is disconnected, and so replaced.
    """

    def __init__(
        self, start: Callable[[], Worker], workers: int, queue_size: int, timeout: float | None
    ) -> None:
        self._start, self._size, self._queue_size, self._timeout = start, workers, queue_size, timeout
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._room = threading.Condition(self._lock)
        self._blocked = 0
        self._numbers = itertools.count()
        self._queue: deque[Task] = deque()
        self._slots: list[Slot] = []
        self._idle: list[Slot] = []
        self._outcomes: deque[tuple[Task, bytes | bytearray | BaseException]] = deque()
        self._alarm = self._closing_deadline = NEVER
        self._next_try = 0.0
        self._closing = False
        self._closed = threading.Event()
        self._selector = selectors.DefaultSelector()
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._bell_only = select.poll()
        self._bell_only.register(self._bell, select.POLLIN)
        self._collecting = self._aside = False
        self._spinner, self._callers_spinner = Spinner(), Spinner()
        self._thread = threading.Thread(target=self._run, name="fastrl-pool", daemon=True)
        try:
            for _ in range(workers):
                self._add(start(), 0)
            for worker, reply in replies([slot.worker for slot in self._slots], NEVER):
                if (error := start_error(worker, reply)) is not None:
                    raise error
        except BaseException:
            self._release(0)
            raise
        self._idle += self._slots
        self._thread.start()

    # What callers do

    def submit(self, request: bytes) -> Task:
        task = Task(self, request)
        if os.getpid() != self._pid:
            raise RuntimeError("The pool belongs to the process that this one was forked from.")
        with self._lock:
            # A callback runs on the thread that makes room, so it cannot wait for any.
            while self._full() and not self._closing and threading.current_thread() is not self._thread:
                self._blocked += 1
                try:
                    self._room.wait()
                finally:
                    self._blocked -= 1
            if self._closing:
                raise RuntimeError("The pool is closed.")
            task.number = next(self._numbers)
            if len(self._idle) != len(self._slots):
                self._recall_thread()
            if self._idle:
                slot = self._idle[-1]
                try:
                    self._assign(self._idle.pop(), task)
                except BaseException:
                    slot.worker.disconnect()
                    raise
            else:
                self._queue.append(task)
                if not self._slots:
                    self._ring()
        return task

    def collect(self, task: Task) -> None:
        """Let a caller who waits for the pool's only task read the reply, if that comes at once.

        The pool's thread stands aside meanwhile, so that neither it nor the caller has to be woken.
        """
        if (slot := task.slot) is None or self._queue or len(self._idle) + 1 != len(self._slots):
            return
        if self._callers_spinner.worthwhile():
            self._collecting = True
            incoming = select.poll()
            incoming.register(slot.worker.descriptor, select.POLLIN)
            if self._callers_spinner.spin(lambda: incoming.poll(0) or slot.task is not task):
                self._take_reply(slot, task)
        if task.request:
            self._recall_thread()

    def _take_reply(self, slot: Slot, task: Task) -> None:
        reply = None
        try:
            with self._lock:
                if slot.task is not task or slot.writing or self._closing:
                    return
                if (reply := slot.worker.advance()) is None:
                    return
                self._free(slot)
            task.settle(reply)
        except BaseException:
            slot.worker.disconnect()
            if reply is not None and slot.task is not task and not task.done():
                task.settle(reply)
            raise

    def _recall_thread(self) -> None:
        self._collecting = False
        if self._aside:
            self._aside = False
            self._ring()

    def withdraw(self, task: Task) -> None:
        with self._lock, suppress(ValueError):
            self._queue.remove(task)
            task.set_running_or_notify_cancel()
            self._room.notify()

    def occupancy(self) -> tuple[int, int]:
        with self._lock:
            return sum(slot.task is not None for slot in self._slots), len(self._queue)

    def begin_closing(self, deadline: float) -> None:
        """Takes no lock, so that the garbage collector may call it at any point."""
        if os.getpid() == self._pid:
            self._closing_deadline = min(self._closing_deadline, deadline)
            self._closing = True
            self._ring()

    def close(self, deadline: float) -> None:
        self.begin_closing(deadline)
        if os.getpid() == self._pid and threading.current_thread() is not self._thread:
            try:
                self._closed.wait()
            finally:  # after Ctrl-C, without waiting for the tasks
                self.begin_closing(0)
                self._thread.join()

    def _full(self) -> bool:
        return len(self._queue) >= self._queue_size and not self._idle and bool(self._slots)

    def _ring(self) -> None:
        with suppress(OSError):
            self._bell_push.send(b"!")

    # The thread

    def _run(self) -> None:
        try:
            while self._turn(self._wait()):
                self._settle()
        finally:
            with self._lock:
                self._closing = True
                self._room.notify_all()
                running = [slot.task for slot in self._slots if slot.task is not None]
                for task in [*running, *self._take_queue()]:
                    error = WorkerError(f"The pool was closed before task {task.number} had finished.")
                    self._outcomes.append((task, error))
                for slot in self._slots:
                    slot.task = None
            try:
                self._release(min(self._closing_deadline, deadline_after(EXIT_SECONDS)))
                self._settle()
            finally:
                self._closed.set()

    def _wait(self) -> list[tuple[selectors.SelectorKey, int]]:
        look = partial(self._selector.select, 0)
        if self._collecting:  # stand aside until recalled, or until callers have stopped collecting
            self._collecting, self._aside = False, True
            self._bell_only.poll(_ASIDE_MILLISECONDS)
            self._aside = False
            return look()
        if self._queue and self._spinner.worthwhile() and (events := self._spinner.spin(look)):
            return events
        return self._selector.select(seconds_until(self._alarm))

    def _turn(self, events: list[tuple[selectors.SelectorKey, int]]) -> bool:
        """Deal with all that is ready or overdue. Returns whether to go on."""
        with self._lock:
            for key, _ in events:
                if key.data is None:
                    self._bell.recv(4096)
                else:
                    self._advance(key.data)
            if self._alarm <= time.monotonic():
                self._enforce_time_limit()
            self._alarm = min(self._alarm, self._closing_deadline)
            missing = self._size - len(self._slots)
            if missing and self._queue and (not self._slots or time.monotonic() > self._next_try):
                for _ in range(missing):
                    self._replace(0)
            if not self._closing:
                return True
            self._room.notify_all()
            unfinished = bool(self._queue) or any(slot.task is not None for slot in self._slots)
            return unfinished and time.monotonic() < self._closing_deadline

    def _settle(self) -> None:
        while self._outcomes:
            task, outcome = self._outcomes.popleft()
            task.settle(outcome)

    def _release(self, deadline: float) -> None:
        self._selector.close()
        self._bell_push.close()
        self._bell.close()
        stop_all([slot.worker for slot in self._slots], deadline)

    # Steps taken with the lock held

    def _assign(self, slot: Slot, task: Task) -> None:
        if not task.deliveries and not task.set_running_or_notify_cancel():
            self._idle.append(slot)
            return
        task.deliveries += 1
        slot.task, task.slot = task, slot
        slot.worker.send(task.request)
        if slot.worker.channel.unsent:
            self._watch(slot)
        if self._timeout is not None:
            slot.deadline = time.monotonic() + self._timeout
            if slot.deadline < self._alarm:
                self._alarm = slot.deadline
                self._ring()

    def _watch(self, slot: Slot) -> None:
        slot.writing = bool(slot.worker.channel.unsent)
        events = selectors.EVENT_WRITE if slot.writing else selectors.EVENT_READ
        self._selector.modify(slot.worker.descriptor, events, slot)

    def _feed(self) -> None:
        while self._idle and self._queue:
            self._assign(self._idle.pop(), self._queue.popleft())
        if self._blocked:
            self._room.notify_all()

    def _advance(self, slot: Slot) -> None:
        worker = slot.worker
        starting = worker.busy and slot.task is None
        reply = worker.advance()
        if reply is None and not worker.gone:
            if slot.writing != bool(worker.channel.unsent):
                self._watch(slot)
        elif starting and (error := start_error(worker, reply)) is not None:
            self._remove(slot)
            self._retry(slot.failed_starts + 1, error)
        elif reply is None:
            self._lose(slot)
        else:
            if slot.task is not None:
                self._outcomes.append((slot.task, reply))
            self._free(slot)

    def _free(self, slot: Slot) -> None:
        slot.task, slot.deadline = None, NEVER
        self._idle.append(slot)
        self._feed()

    def _lose(self, slot: Slot) -> None:
        fate = self._remove(slot)
        if (task := slot.task) is not None:
            if slot.worker.unread and task.deliveries < _DELIVERIES:
                self._queue.appendleft(task)
                self._feed()
            else:
                self._outcomes.append((task, WorkerDiedError(f"The worker of task {task.number} {fate}.")))
        self._replace(0)

    def _enforce_time_limit(self) -> None:
        now, self._alarm = time.monotonic(), NEVER
        for slot in list(self._slots):
            if slot.task is not None and slot.deadline <= now:
                message = f"Task {slot.task.number} timed out: it ran past timeout={self._timeout:g} seconds."
                self._outcomes.append((slot.task, TimeoutError(message)))
                self._remove(slot)
                self._replace(0)
            else:
                self._alarm = min(self._alarm, slot.deadline)

    def _add(self, worker: Worker, failed_starts: int) -> None:
        slot = Slot(worker, failed_starts)
        self._slots.append(slot)
        self._selector.register(worker.descriptor, selectors.EVENT_READ, slot)
        self._watch(slot)

    def _remove(self, slot: Slot) -> str:
        self._selector.unregister(slot.worker.descriptor)
        self._slots.remove(slot)
        if slot in self._idle:
            self._idle.remove(slot)
        return slot.worker.end()

    def _replace(self, failed_starts: int) -> None:
        if self._closing and not self._queue:
            return
        try:
            self._add(self._start(), failed_starts)
        except Exception as error:
            self._retry(failed_starts + 1, error)

    def _retry(self, failed_starts: int, error: Exception) -> None:
        """Try again, or go on with one worker fewer for a while. With none left, the queued tasks fail."""
        self._next_try = time.monotonic() + _REST_SECONDS
        if failed_starts < (_KILLED_STARTS if isinstance(error, WorkerDiedError) else _STARTS):
            self._replace(failed_starts)
        elif self._slots:
            with suppress(RuntimeWarning):  # turned into an error, it would have nobody to reach
                message = f"A worker could not be replaced, which leaves {len(self._slots)}: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        else:
            for task in self._take_queue():
                failure = WorkerError(f"No worker could be started for task {task.number}: {error!r}")
                failure.__cause__ = error
                self._outcomes.append((task, failure))
            self._room.notify_all()

    def _take_queue(self) -> list[Task]:
        tasks = [task for task in self._queue if task.deliveries or task.set_running_or_notify_cancel()]
        self._queue.clear()
        return tasks
