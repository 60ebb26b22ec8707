"""The entry point of a worker process."""

import fcntl
import io
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from fastrl.parallel._workers.serve import Service, serve
from fastrl.parallel._workers.spin import Spinner


def main(channel: int, parent_pipe: int) -> None:
    for descriptor in (channel, parent_pipe):
        os.set_inheritable(descriptor, False)
    _die_with_parent(parent_pipe)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    end = socket.socket(fileno=channel)
    os.register_at_fork(after_in_child=end.close)  # a copy would hide this process's death from the parent
    serve(end, Service().respond, Spinner())
    end.detach()  # left open, it tells the parent when the interpreter has finished exiting


def _die_with_parent(parent_pipe: int) -> None:
    """Kill this process, and any that it starts, once the parent's end of the pipe closes."""

    def watch() -> None:
        with suppress(BlockingIOError):
            os.read(parent_pipe, 1)
            os.killpg(os.getpid(), signal.SIGKILL)

    if sys.platform == "linux":  # the kernel sends the signal, so it works while a task holds the GIL
        fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent_pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        watch()  # the parent may have gone already
    else:
        threading.Thread(target=watch, daemon=True).start()
