"""The caller's side of a worker. Whatever the backend, it is a socket and a way to terminate it."""

import os
import select
import socket
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from fastrl._core.checks import as_real
from fastrl.parallel._workers.channel import Channel
from fastrl.parallel._workers.serve import STOP
from fastrl.parallel._workers.spin import Spinner

NO_DEADLINE = float("inf")
EXIT_SECONDS = 5.0  # how long a worker that has been told to stop may take to exit
_MAX_WAIT_SECONDS = 86400.0  # poll's timeout overflows long before a float does

_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class Worker(ABC):
    """A worker that has been sent its factory. Its first reply says whether it started.

    Attributes:
        busy: It owes a reply.
        dead: Its end of the socket has closed.
        unread: It died without reading the last request, so nothing of that has run.
    """

    def __init__(self, end: socket.socket, factory: bytes) -> None:
        end.setblocking(False)
        self.channel = Channel(end)
        self.descriptor = end.fileno()
        self.busy = self.dead = self.unread = False
        self._exit_reason: str | None = None
        _workers.add(self)
        self.send(factory)

    def send(self, request: bytes) -> None:
        """Start sending. If `channel.unsent` is left, `advance` goes on with it."""
        self.busy = True
        with suppress(ConnectionError):  # `advance` detects it
            self.channel.send(request)

    def advance(self) -> bytes | bytearray | None:
        """Send and receive what the socket allows without waiting. Returns the reply once it is whole."""
        if self.dead:
            return None
        try:
            if self.channel.unsent:
                self.channel.flush()
                return None
            reply = self.channel.receive()
        except (EOFError, ConnectionError) as error:
            self.dead, self.unread = True, isinstance(error, ConnectionError)
            return None
        if reply is not None:
            self.busy = False
        return reply

    def disconnect(self) -> None:
        """Make the worker look dead to whichever thread is watching it."""
        with suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)

    def terminate(self) -> str:
        """Kill the worker and release its resources. Returns how it exited: "was killed by SIGKILL"."""
        if self._exit_reason is None:
            self.dead = True
            self._exit_reason = self._kill()
            self._close()
        return self._exit_reason

    @abstractmethod
    def _kill(self) -> str: ...

    def _close(self) -> None:
        self.channel.socket.close()

    def _disown(self) -> None:
        if self._exit_reason is None:
            self.dead, self._exit_reason = True, "belongs to the process that this one was forked from"
            self._close()


def _disown_all() -> None:
    """A forked child must neither keep its parent's workers alive nor terminate them."""
    for worker in list(_workers):
        worker._disown()


os.register_at_fork(after_in_child=_disown_all)


def deadline_after(timeout: float | None) -> float:
    return NO_DEADLINE if timeout is None else time.monotonic() + as_real("timeout", timeout, 0)


def seconds_until(deadline: float) -> float | None:
    return None if deadline == NO_DEADLINE else min(max(deadline - time.monotonic(), 0), _MAX_WAIT_SECONDS)


def wait_ready(workers: Iterable[Worker], deadline: float, spinner: Spinner | None = None) -> list[Worker]:
    """Sleep until some of `workers` can advance, and return those; none, if the deadline comes first."""
    poll, known = select.poll(), {}
    for worker in workers:
        poll.register(worker.descriptor, select.POLLOUT if worker.channel.unsent else select.POLLIN)
        known[worker.descriptor] = worker
    if spinner and spinner.should_spin() and (events := spinner.spin(partial(poll.poll, 0))):
        return [known[descriptor] for descriptor, _ in events]
    while True:
        seconds = seconds_until(deadline)
        events = poll.poll(None if seconds is None else seconds * 1000)
        if events or seconds == 0:
            return [known[descriptor] for descriptor, _ in events]


def replies(workers: list[Worker], deadline: float) -> Iterator[tuple[Worker, bytes | bytearray | None]]:
    """Each busy worker with its reply as that comes, or with None if it is dead. Stops at the deadline."""
    waiting = [worker for worker in workers if worker.busy and not worker.dead]
    while waiting and (active := wait_ready(waiting, deadline)):
        for worker in active:
            if (reply := worker.advance()) is not None or worker.dead:
                waiting.remove(worker)
                yield worker, reply


def stop_all(workers: list[Worker], deadline: float, *, busy_until: float = 0) -> list[bytes | bytearray]:
    """Let the workers clean up and exit, and terminate any that is left at the deadline.

    A busy worker has until `busy_until` to finish first. Returns the replies to the request to stop.
    """
    try:
        idle = [worker for worker in workers if not worker.busy and not worker.dead]
        busy = [worker for worker in workers if worker not in idle]
        for worker in idle:
            worker.send(STOP)
        for worker, reply in replies(busy, min(busy_until, deadline)):
            if reply is not None:
                worker.send(STOP)
                idle.append(worker)
        answers = [reply for _, reply in replies(idle, deadline) if reply is not None]
        for worker in idle:
            worker.busy = True  # so that `replies` waits for its socket to close
        list(replies(idle, min(deadline, deadline_after(EXIT_SECONDS))))
        return answers
    finally:
        for worker in workers:
            worker.terminate()
