"""Large allocations: refused at once when they cannot fit, and backed by pages only as they are written."""

import mmap
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastrl._core.cgroups import ROOT, memory_quota

_HUGE_PAGE = 2 << 20
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


@cache
def memory_limit(root: Path = ROOT) -> int:
    """Bytes of physical memory, or the container's or job's limit where that is lower."""
    return int(min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), memory_quota(root)))


def check_fits(what: str, nbytes: int) -> None:
    """Refuse a request that the system would grant now and end the process for later.

    `what` names the argument and its value, as in "capacity 1000".
    """
    if nbytes > memory_limit():
        nbytes = min(nbytes, 10**30)  # stays within a float
        raise MemoryError(
            f"{what} needs {nbytes / 1e9:,.1f} GB, but this machine has {memory_limit() / 1e9:,.1f} GB "
            "of memory."
        )


def allocate(what: str, nbytes: int, *, spare: int = 0) -> NDArray[np.uint8]:
    """Zeroed bytes that take up memory only once they are written.

    `spare` more bytes follow, for a worst case that is not expected and so need not fit.
    """
    check_fits(what, nbytes)
    nbytes += spare
    if nbytes < _HUGE_PAGE:
        return np.zeros(nbytes, np.uint8)
    try:
        pages = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except OSError as error:
        raise MemoryError(f"{what} needs {nbytes / 1e9:,.1f} GB, which the system refused.") from error
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # random reads miss the TLB far less often on huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)
