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
channel, lifeline, paths = map(int, sys.argv[1:4])
sys.path[:], sys.argv[:] = sys.argv[4 : 4 + paths], sys.argv[4 + paths :]
from fastrl.parallel._workers.child import main
main(channel, lifeline)
"""
# In a group of its own, a worker is out of Ctrl-C's reach and can be killed with all that it has started.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"start_new_session": True}
)


def import_paths() -> list[str]:
    return [os.path.abspath(path) for path in sys.path if isinstance(path, str)]


class ProcessWorker(Worker):
    def __init__(self, factory: bytes, paths: list[str], descriptors: tuple[int, ...]) -> None:
        with ExitStack() as theirs, ExitStack() as ours:
            end, far_end = socket.socketpair()
            ours.enter_context(end)
            theirs.enter_context(far_end)
            watched, held = os.pipe()
            theirs.callback(os.close, watched)
            self._lifeline = ours.enter_context(open(held, "wb", buffering=0))
            numbers = map(str, (far_end.fileno(), watched, len(paths)))
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *numbers, *paths, *sys.argv[:1]],
                stdin=subprocess.DEVNULL,
                pass_fds=(far_end.fileno(), watched, *descriptors),
                env={"OMP_NUM_THREADS": "1", **os.environ},
                **_OWN_GROUP,
            )
            ours.pop_all()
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
        self._lifeline.close()
