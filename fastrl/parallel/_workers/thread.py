"""Workers in threads of the caller's process."""

import socket
import threading
from collections.abc import Callable

from fastrl.parallel._workers.serve import serve
from fastrl.parallel._workers.worker import Worker


class ThreadWorker(Worker):
    def __init__(self, factory: bytes, respond: Callable[[bytes | bytearray], bytes]) -> None:
        end, far_end = socket.socketpair()

        def run() -> None:
            with far_end:
                serve(far_end, respond)

        self._thread = threading.Thread(target=run, name="fastrl-worker", daemon=True)
        super().__init__(end, factory)
        self._thread.start()

    def _kill(self) -> str:
        """Nothing can stop a thread: one that is in a task finishes it, finds nobody listening, and ends."""
        self._close()
        self._thread.join(0.01)
        return "ended"
