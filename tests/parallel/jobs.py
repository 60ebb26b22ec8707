"""What the tests have workers do. Workers import this module, so it stays light."""

import os
import time
from pathlib import Path

PATIENCE = 30  # seconds allowed for what takes milliseconds, so that a busy machine fails nothing
FOREVER = 1000  # longer than pytest's timeout, so that a test which waits for it fails


def caller():
    """A `make_worker` whose tasks are a function and its arguments."""
    return lambda function, *args: function(*args)


def fail(message):
    raise ValueError(message)


def after(seconds, value):
    time.sleep(seconds)
    return value


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never came true.")
        time.sleep(0.005)


def wait_for(path, value=None):
    until(Path(path).exists)
    return value


def announce(path):
    Path(f"{path}.part").write_text(str(os.getpid()))
    os.rename(f"{path}.part", path)


def announce_and_sleep(path):
    announce(path)
    time.sleep(FOREVER)


def announced(path):
    return int(wait_for(path, Path(path)).read_text())


def alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
