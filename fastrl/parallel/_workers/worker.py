"""The caller's side of a worker. Whatever the backend, it is a socket and a way to end what is behind it."""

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

NEVER = float("inf")
EXIT_SECONDS = 5.0  # how long a worker that has been told to stop may take to exit
_LONGEST_WAIT = 86400.0  # the system's waits overflow long before a float does

_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class Worker(ABC):
    """A worker that has been sent its factory. Its first reply says whether it started.

    Attributes:
        busy: It owes a reply.
        gone: Its end of the socket has closed.
        unread: It went without reading the last request, so nothing of that has run.
    """

    def __init__(self, end: socket.socket, factory: bytes) -> None:
        end.setblocking(False)
        self.channel = Channel(end)
        self.descriptor = end.fileno()
        self.busy = self.gone = self.unread = False
        self._fate: str | None = None
        _workers.add(self)
        self.send(factory)

    def send(self, request: bytes) -> None:
        """Start sending. If `channel.unsent` is left, `advance` goes on with it."""
        self.busy = True
        with suppress(ConnectionError):  # `advance` meets it again
            self.channel.send(request)

    def advance(self) -> bytes | bytearray | None:
        """Send and receive what the socket allows without waiting. Returns the reply once it is whole."""
        if self.gone:
            return None
        try:
            if self.channel.unsent:
                self.channel.flush()
                return None
            reply = self.channel.receive()
        except (EOFError, ConnectionError) as error:
            self.gone, self.unread = True, isinstance(error, ConnectionError)
            return None
        if reply is not None:
            self.busy = False
        return reply

    def disconnect(self) -> None:
        """Make the worker look gone to whichever thread is watching it."""
        with suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)

    def end(self) -> str:
        """End the worker now, free all that it holds, and say how it went, as in "was killed by SIGKILL"."""
        if self._fate is None:
            self.gone = True
            self._fate = self._kill()
            self._close()
        return self._fate

    @abstractmethod
    def _kill(self) -> str: ...

    def _close(self) -> None:
        self.channel.socket.close()

    def _disown(self) -> None:
        if self._fate is None:
            self.gone, self._fate = True, "belongs to the process that this one was forked from"
            self._close()


def _disown_all() -> None:
    """A forked child must neither keep its parent's workers alive nor end them."""
    for worker in list(_workers):
        worker._disown()


os.register_at_fork(after_in_child=_disown_all)


def deadline_after(timeout: float | None) -> float:
    return NEVER if timeout is None else time.monotonic() + as_real("timeout", timeout, 0)


def seconds_until(deadline: float) -> float | None:
    return None if deadline == NEVER else min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT)


def ready(workers: Iterable[Worker], deadline: float, spinner: Spinner | None = None) -> list[Worker]:
    """Sleep until some of `workers` can advance, and return those; none, if the deadline comes first."""
    poll, known = select.poll(), {}
    for worker in workers:
        poll.register(worker.descriptor, select.POLLOUT if worker.channel.unsent else select.POLLIN)
        known[worker.descriptor] = worker
    if spinner and spinner.worthwhile() and (events := spinner.spin(partial(poll.poll, 0))):
        return [known[descriptor] for descriptor, _ in events]
    while True:
        seconds = seconds_until(deadline)
        events = poll.poll(None if seconds is None else seconds * 1000)
        if events or seconds == 0:
            return [known[descriptor] for descriptor, _ in events]


def replies(workers: list[Worker], deadline: float) -> Iterator[tuple[Worker, bytes | bytearray | None]]:
    """Each busy worker with its reply as that comes, or with None if it is gone. Stops at the deadline."""
    waiting = [worker for worker in workers if worker.busy and not worker.gone]
    while waiting and (active := ready(waiting, deadline)):
        for worker in active:
            if (reply := worker.advance()) is not None or worker.gone:
                waiting.remove(worker)
                yield worker, reply


def stop_all(workers: list[Worker], deadline: float, *, busy_until: float = 0) -> list[bytes | bytearray]:
    """Let the workers clean up and exit, and end any that is left at the deadline.

    A busy worker has until `busy_until` to finish first. Returns the replies to the request to stop.
    """
    try:
        idle = [worker for worker in workers if not worker.busy and not worker.gone]
        busy = [worker for worker in workers if worker not in idle]
        for worker in idle:
            worker.send(STOP)
        for worker, reply in replies(busy, min(busy_until, deadline)):
            if reply is not None:
                worker.send(STOP)
                idle.append(worker)
        answers = [reply for _, reply in replies(idle, deadline) if reply is not None]
        for worker in idle:
            worker.busy = True  # all that it still owes is its exit
        list(replies(idle, min(deadline, deadline_after(EXIT_SECONDS))))
        return answers
    finally:
        for worker in workers:
            worker.end()
