import gc
import threading

import psutil
import pytest

from tests.parallel.jobs import until


@pytest.fixture(params=["process", "thread"])
def backend(request):
    return request.param


@pytest.fixture(autouse=True)
def nothing_is_left():
    """Every test here ends with no process, descriptor or pool thread that it did not begin with."""
    process = psutil.Process()
    children, descriptors = set(process.children()), process.num_fds()
    yield
    if process.num_fds() > descriptors:
        gc.collect()
    until(lambda: not set(process.children()) - children)
    until(lambda: process.num_fds() <= descriptors)
    until(lambda: all(thread.name != "fastrl-pool" for thread in threading.enumerate()))
