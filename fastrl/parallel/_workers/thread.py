"""Workers in threads of the caller's process."""

import socket
import threading
from collections.abc import Callable

from fastrl.parallel._workers.serve import serve
from fastrl.parallel._workers.worker import Worker


class ThreadWorker(Worker):
    def __init__(self, factory: bytes, respond: Callable[[bytes | bytearray], bytes]) -> None:
        end, worker_end = socket.socketpair()

        def run() -> None:
            with worker_end:
                serve(worker_end, respond)

        self._thread = threading.Thread(target=run, name="fastrl-worker", daemon=True)
        super().__init__(end, factory)
        self._thread.start()

    def _kill(self) -> str:
        """A thread cannot be killed: a busy one finishes its task, finds the socket closed, and exits."""
        self._close()
        self._thread.join(0.01)
        return "ended"
