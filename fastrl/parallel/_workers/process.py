"""Workers in processes.

Each is a fresh interpreter: not a fork, which would inherit held locks and random state, and not one of
`multiprocessing`, which would run the caller's script again and load all that it imports.
"""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from fastrl.parallel._workers.worker import Worker

_PROGRAM = """\
import sys
channel, parent_pipe, paths = map(int, sys.argv[1:4])
sys.path[:], sys.argv[:] = sys.argv[4 : 4 + paths], sys.argv[4 + paths :]
from fastrl.parallel._workers.child import main
main(channel, parent_pipe)
"""
# In its own process group, a worker gets no SIGINT from the terminal, and can be killed with its children.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"start_new_session": True}
)


def import_paths() -> list[str]:
    return [os.path.abspath(path) for path in sys.path if isinstance(path, str)]


class ProcessWorker(Worker):
    def __init__(self, factory: bytes, paths: list[str], descriptors: tuple[int, ...]) -> None:
        with ExitStack() as child_side, ExitStack() as parent_side:
            end, worker_end = socket.socketpair()
            parent_side.enter_context(end)
            child_side.enter_context(worker_end)
            read_end, write_end = os.pipe()
            child_side.callback(os.close, read_end)
            self._parent_pipe = parent_side.enter_context(open(write_end, "wb", buffering=0))
            numbers = map(str, (worker_end.fileno(), read_end, len(paths)))
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *numbers, *paths, *sys.argv[:1]],
                stdin=subprocess.DEVNULL,
                pass_fds=(worker_end.fileno(), read_end, *descriptors),
                env={"OMP_NUM_THREADS": "1", **os.environ},
                **_OWN_GROUP,
            )
            parent_side.pop_all()
        super().__init__(end, factory)

    def _kill(self) -> str:
        with suppress(ProcessLookupError, PermissionError):  # not yet reaped, so the id is still its own
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        status = self._process.wait()
        if status >= 0:
            return f"exited with status {status}"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name} (signal {-status})"
        return f"was killed by signal {-status}"

    def _close(self) -> None:
        super()._close()
        self._parent_pipe.close()
