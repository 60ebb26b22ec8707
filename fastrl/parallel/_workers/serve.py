"""The worker's side: the one loop that every backend runs.

The first request carries the factory, each later one the arguments of a call, and an empty one says to stop.
Each gets one reply: a pickled value, or a pickled `Failure`.
"""

import select
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from fastrl.parallel._workers.channel import Channel
from fastrl.parallel._workers.errors import Failure
from fastrl.parallel._workers.pickling import dumps, loads
from fastrl.parallel._workers.spin import Spinner

Factory = Callable[[], Callable[..., Any]]
STOP = b""


class Service:
    """Holds a worker's state, and turns each request into its reply."""

    importing = False  # whether this process is importing the modules that a factory comes from

    def __init__(self, factory: Factory | None = None) -> None:
        self._factory = factory
        self._function: Callable[..., Any] | None = None

    def respond(self, request: bytes | bytearray) -> bytes:
        try:
            if self._function is None:
                self._start(request)
            elif request:
                return dumps(self._function(*loads(request)))
            elif hasattr(self._function, "close"):
                self._function.close()
            return dumps(None)
        except BaseException as error:
            return dumps(Failure.from_exception(error))

    def _start(self, request: bytes | bytearray) -> None:
        if self._factory is None:
            Service.importing = True
            try:
                self._factory = loads(request)
            finally:
                Service.importing = False
        function = self._factory()
        if not callable(function):
            raise TypeError(
                f"make_worker must return the function that serves tasks, got {type(function).__name__}."
            )
        self._function = function


def serve(
    end: socket.socket, respond: Callable[[bytes | bytearray], bytes], spinner: Spinner | None = None
) -> None:
    """Answer requests until told to stop, or until the caller is gone."""
    channel = Channel(end)
    end.setblocking(True)
    incoming = select.poll()
    incoming.register(end, select.POLLIN)
    poll = partial(incoming.poll, 0)
    with suppress(EOFError, OSError):
        while True:
            # Waiting apart from reading, a worker that is killed while idle leaves its next request
            # unread, and the caller can tell that the request is safe to give to another.
            if not (spinner and spinner.should_spin() and spinner.spin(poll)):
                incoming.poll()
            if (request := channel.receive()) is not None:
                channel.send(respond(request))
                if request == STOP:
                    return
