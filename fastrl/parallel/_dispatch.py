"""A pool's dispatcher: the thread that assigns tasks, collects results and restarts workers."""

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
    NO_DEADLINE,
    Worker,
    deadline_after,
    replies,
    seconds_until,
    stop_all,
)

_MAX_DELIVERIES = 5  # a task fails once this many workers have died before reading it
_MAX_FAILED_STARTS = 3  # consecutive restarts in which make_worker may raise
_MAX_KILLED_STARTS = 20  # or be killed, which is more likely to be transient
_BACKOFF_SECONDS = 10.0  # until a failed restart is retried, if tasks are queued
_PARK_MILLISECONDS = 1


def start_error(worker: Worker, reply: bytes | bytearray | None) -> Exception | None:
    if reply is None:
        return WorkerDiedError(f"A worker {worker.terminate()} while it was starting.")
    failure = loads(reply)
    return None if failure is None else failure.reraisable("make_worker")


class Dispatcher:
    """Gives each worker one task at a time, so that a worker's death fails exactly one task.

    All state is guarded by one lock. Futures are resolved outside it, since that runs the user's callbacks.
    Where Ctrl-C stops a caller in the middle of a message, the worker is disconnected, and so replaced.
    """

    def __init__(
        self, start: Callable[[], Worker], workers: int, queue_size: int, timeout: float | None
    ) -> None:
        self._start, self._size, self._queue_size, self._timeout = start, workers, queue_size, timeout
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._not_full = threading.Condition(self._lock)
        self._blocked_submitters = 0
        self._numbers = itertools.count()
        self._queue: deque[Task] = deque()
        self._slots: list[Slot] = []
        self._idle: list[Slot] = []
        self._outcomes: deque[tuple[Task, bytes | bytearray | BaseException]] = deque()
        self._next_deadline = self._closing_deadline = NO_DEADLINE
        self._next_restart = 0.0
        self._closing = False
        self._closed = threading.Event()
        self._selector = selectors.DefaultSelector()
        self._wakeup, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._selector.register(self._wakeup, selectors.EVENT_READ)
        self._wakeup_poll = select.poll()
        self._wakeup_poll.register(self._wakeup, select.POLLIN)
        self._collecting = self._parked = False
        self._spinner, self._caller_spinner = Spinner(), Spinner()
        self._thread = threading.Thread(target=self._run, name="fastrl-pool", daemon=True)
        try:
            for _ in range(workers):
                self._add(start(), 0)
            for worker, reply in replies([slot.worker for slot in self._slots], NO_DEADLINE):
                if (error := start_error(worker, reply)) is not None:
                    raise error
        except BaseException:
            self._shut_down(0)
            raise
        self._idle += self._slots
        self._thread.start()

    # Called from the user's threads

    def submit(self, request: bytes) -> Task:
        task = Task(self, request)
        if os.getpid() != self._pid:
            raise RuntimeError("The pool belongs to the process that this one was forked from.")
        with self._lock:
            # Callbacks run on the dispatcher thread, which would deadlock if it blocked here.
            while self._full() and not self._closing and threading.current_thread() is not self._thread:
                self._blocked_submitters += 1
                try:
                    self._not_full.wait()
                finally:
                    self._blocked_submitters -= 1
            if self._closing:
                raise RuntimeError("The pool is closed.")
            task.number = next(self._numbers)
            if len(self._idle) != len(self._slots):
                self._unpark()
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
                    self._wake()
        return task

    def collect(self, task: Task) -> None:
        """Fast path: a caller who waits for the pool's only task spins, and reads the reply itself.

        The dispatcher thread is parked meanwhile, which saves two context switches.
        """
        if (slot := task.slot) is None or self._queue or len(self._idle) + 1 != len(self._slots):
            return
        if self._caller_spinner.should_spin():
            self._collecting = True
            incoming = select.poll()
            incoming.register(slot.worker.descriptor, select.POLLIN)
            if self._caller_spinner.spin(lambda: incoming.poll(0) or slot.task is not task):
                self._take_reply(slot, task)
        if task.request:
            self._unpark()

    def _take_reply(self, slot: Slot, task: Task) -> None:
        reply = None
        try:
            with self._lock:
                if slot.task is not task or slot.writing or self._closing:
                    return
                if (reply := slot.worker.advance()) is None:
                    return
                self._free(slot)
            task.resolve(reply)
        except BaseException:
            slot.worker.disconnect()
            if reply is not None and slot.task is not task and not task.done():
                task.resolve(reply)
            raise

    def _unpark(self) -> None:
        self._collecting = False
        if self._parked:
            self._parked = False
            self._wake()

    def dequeue(self, task: Task) -> None:
        with self._lock, suppress(ValueError):
            self._queue.remove(task)
            task.set_running_or_notify_cancel()
            self._not_full.notify()

    def occupancy(self) -> tuple[int, int]:
        with self._lock:
            return sum(slot.task is not None for slot in self._slots), len(self._queue)

    def begin_closing(self, deadline: float) -> None:
        """Takes no lock, so that the garbage collector may call it at any point."""
        if os.getpid() == self._pid:
            self._closing_deadline = min(self._closing_deadline, deadline)
            self._closing = True
            self._wake()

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

    def _wake(self) -> None:
        with suppress(OSError):
            self._wakeup_writer.send(b"!")

    # The dispatcher thread

    def _run(self) -> None:
        try:
            while self._handle_events(self._select()):
                self._resolve_outcomes()
        finally:
            with self._lock:
                self._closing = True
                self._not_full.notify_all()
                running = [slot.task for slot in self._slots if slot.task is not None]
                for task in [*running, *self._drain_queue()]:
                    error = WorkerError(f"The pool was closed before task {task.number} had finished.")
                    self._outcomes.append((task, error))
                for slot in self._slots:
                    slot.task = None
            try:
                self._shut_down(min(self._closing_deadline, deadline_after(EXIT_SECONDS)))
                self._resolve_outcomes()
            finally:
                self._closed.set()

    def _select(self) -> list[tuple[selectors.SelectorKey, int]]:
        poll = partial(self._selector.select, 0)
        if self._collecting:  # park until woken, or until callers have stopped collecting
            self._collecting, self._parked = False, True
            self._wakeup_poll.poll(_PARK_MILLISECONDS)
            self._parked = False
            return poll()
        if self._queue and self._spinner.should_spin() and (events := self._spinner.spin(poll)):
            return events
        return self._selector.select(seconds_until(self._next_deadline))

    def _handle_events(self, events: list[tuple[selectors.SelectorKey, int]]) -> bool:
        """Handle ready sockets and expired deadlines. Returns whether to keep running."""
        with self._lock:
            for key, _ in events:
                if key.data is None:
                    self._wakeup.recv(4096)
                else:
                    self._advance(key.data)
            if self._next_deadline <= time.monotonic():
                self._enforce_timeout()
            self._next_deadline = min(self._next_deadline, self._closing_deadline)
            missing = self._size - len(self._slots)
            if missing and self._queue and (not self._slots or time.monotonic() > self._next_restart):
                for _ in range(missing):
                    self._replace(0)
            if not self._closing:
                return True
            self._not_full.notify_all()
            unfinished = bool(self._queue) or any(slot.task is not None for slot in self._slots)
            return unfinished and time.monotonic() < self._closing_deadline

    def _resolve_outcomes(self) -> None:
        while self._outcomes:
            task, outcome = self._outcomes.popleft()
            task.resolve(outcome)

    def _shut_down(self, deadline: float) -> None:
        self._selector.close()
        self._wakeup_writer.close()
        self._wakeup.close()
        stop_all([slot.worker for slot in self._slots], deadline)

    # Called with the lock held

    def _assign(self, slot: Slot, task: Task) -> None:
        if not task.deliveries and not task.set_running_or_notify_cancel():
            self._idle.append(slot)
            return
        task.deliveries += 1
        slot.task, task.slot = task, slot
        slot.worker.send(task.request)
        if slot.worker.channel.unsent:
            self._update_selector(slot)
        if self._timeout is not None:
            slot.deadline = time.monotonic() + self._timeout
            if slot.deadline < self._next_deadline:
                self._next_deadline = slot.deadline
                self._wake()

    def _update_selector(self, slot: Slot) -> None:
        slot.writing = bool(slot.worker.channel.unsent)
        events = selectors.EVENT_WRITE if slot.writing else selectors.EVENT_READ
        self._selector.modify(slot.worker.descriptor, events, slot)

    def _assign_queued(self) -> None:
        while self._idle and self._queue:
            self._assign(self._idle.pop(), self._queue.popleft())
        if self._blocked_submitters:
            self._not_full.notify_all()

    def _advance(self, slot: Slot) -> None:
        worker = slot.worker
        starting = worker.busy and slot.task is None
        reply = worker.advance()
        if reply is None and not worker.dead:
            if slot.writing != bool(worker.channel.unsent):
                self._update_selector(slot)
        elif starting and (error := start_error(worker, reply)) is not None:
            self._remove(slot)
            self._retry_start(slot.failed_starts + 1, error)
        elif reply is None:
            self._handle_death(slot)
        else:
            if slot.task is not None:
                self._outcomes.append((slot.task, reply))
            self._free(slot)

    def _free(self, slot: Slot) -> None:
        slot.task, slot.deadline = None, NO_DEADLINE
        self._idle.append(slot)
        self._assign_queued()

    def _handle_death(self, slot: Slot) -> None:
        exit_reason = self._remove(slot)
        if (task := slot.task) is not None:
            if slot.worker.unread and task.deliveries < _MAX_DELIVERIES:
                self._queue.appendleft(task)
                self._assign_queued()
            else:
                error = WorkerDiedError(f"The worker of task {task.number} {exit_reason}.")
                self._outcomes.append((task, error))
        self._replace(0)

    def _enforce_timeout(self) -> None:
        now, self._next_deadline = time.monotonic(), NO_DEADLINE
        for slot in list(self._slots):
            if slot.task is not None and slot.deadline <= now:
                message = f"Task {slot.task.number} timed out: it ran past timeout={self._timeout:g} seconds."
                self._outcomes.append((slot.task, TimeoutError(message)))
                self._remove(slot)
                self._replace(0)
            else:
                self._next_deadline = min(self._next_deadline, slot.deadline)

    def _add(self, worker: Worker, failed_starts: int) -> None:
        slot = Slot(worker, failed_starts)
        self._slots.append(slot)
        self._selector.register(worker.descriptor, selectors.EVENT_READ, slot)
        self._update_selector(slot)

    def _remove(self, slot: Slot) -> str:
        self._selector.unregister(slot.worker.descriptor)
        self._slots.remove(slot)
        if slot in self._idle:
            self._idle.remove(slot)
        return slot.worker.terminate()

    def _replace(self, failed_starts: int) -> None:
        if self._closing and not self._queue:
            return
        try:
            self._add(self._start(), failed_starts)
        except Exception as error:
            self._retry_start(failed_starts + 1, error)

    def _retry_start(self, failed_starts: int, error: Exception) -> None:
        """Restart again, or back off with one worker fewer. With none left, the queued tasks fail."""
        self._next_restart = time.monotonic() + _BACKOFF_SECONDS
        if failed_starts < (_MAX_KILLED_STARTS if isinstance(error, WorkerDiedError) else _MAX_FAILED_STARTS):
            self._replace(failed_starts)
        elif self._slots:
            with suppress(RuntimeWarning):  # under -W error, this thread has no caller to raise it to
                message = f"A worker could not be replaced, which leaves {len(self._slots)}: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        else:
            for task in self._drain_queue():
                failure = WorkerError(f"No worker could be started for task {task.number}: {error!r}")
                failure.__cause__ = error
                self._outcomes.append((task, failure))
            self._not_full.notify_all()

    def _drain_queue(self) -> list[Task]:
        tasks = [task for task in self._queue if task.deliveries or task.set_running_or_notify_cancel()]
        self._queue.clear()
        return tasks
