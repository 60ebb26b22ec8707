"""The memory of a process as Linux reports it, and calls in a new process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def _status_bytes(name, pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0])


def resident_bytes():
    return _status_bytes("VmRSS", "self")


def private_bytes():
    """Without the pages of mapped files, which the system may drop."""
    return _status_bytes("RssAnon", "self")


def peak_bytes(pid="self"):
    return _status_bytes("VmHWM", pid)


def with_peak_rise(call):
    """The result of `call()`, and by how many bytes the resident set rose at most while it ran."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = peak_bytes()
    result = call()
    return result, peak_bytes() - before


def in_new_process(function, *args):
    """`function(*args)` in a process that has no freed memory to reuse."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
