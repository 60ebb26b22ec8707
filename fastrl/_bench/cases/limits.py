"""The least that a row's work needs of the machine, as calls for the contestant `LIMIT`."""

import random
from itertools import cycle

import numpy as np
import psutil
import pytest

EMPTY_CALL = "An empty compiled call with the same arguments"
COPY = "A plain copy that moves as many bytes"
COPY_FROM_MEMORY = "A copy of as many bytes in one piece, from a random place in as large an array"


def copy(moved):
    """A call that reads and writes `moved` bytes in all."""
    source, target = (np.ones(moved // 2, np.uint8).data for _ in range(2))

    def run():
        target[:] = source

    return run


def _pieces(nbytes, among):
    return [piece.data for piece in np.ones((max(among // nbytes, 1), nbytes), np.uint8)]


def copy_from_memory(nbytes, among):
    """A call that copies `nbytes` adjacent bytes out of `among`, other ones each time."""
    pieces, target = _pieces(nbytes, among), np.ones(nbytes, np.uint8).data
    random.Random(0).shuffle(pieces)
    sources = cycle(pieces)

    def run():
        target[:] = next(sources)

    return run


def copy_to_memory(nbytes, among):
    """A call that copies `nbytes` to the next place among `among`."""
    targets, source = cycle(_pieces(nbytes, among)), np.ones(nbytes, np.uint8).data

    def run():
        next(targets)[:] = source

    return run


def skip_unless_free(nbytes):
    if psutil.virtual_memory().available < 1.2 * nbytes:
        pytest.skip(f"it needs {1.2e-9 * nbytes:.1f} GB of free memory")
