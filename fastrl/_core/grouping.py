"""Merging equal rows, compiled by Numba on first use. The caller checks every argument."""

import numpy as np
from numpy.typing import NDArray

from fastrl._core.jit import jit


@jit
def sum_by_key(
    keys: NDArray[np.uint32], values: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Where each distinct row of `keys` first occurs, in that order, and the sum of its rows of `values`."""
    rows, width = keys.shape
    bits = 1
    while 1 << bits < 2 * rows:
        bits += 1
    table = np.full(1 << bits, -1, np.int32)  # of groups, by open addressing
    firsts, sums = np.empty(rows, np.int64), np.zeros(values.shape)
    salts = np.empty(width, np.uint64)
    salt = np.uint64(0x9E3779B97F4A7C15)
    for column in range(width):
        salt = (salt ^ (salt >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        salts[column] = salt | np.uint64(1)
    groups = 0
    for row in range(rows):
        code = np.uint64(0)
        for column in range(width):
            code += salts[column] * np.uint64(keys[row, column])
        place = np.int64(code >> np.uint64(64 - bits))
        while table[place] >= 0:
            first, difference = firsts[table[place]], np.uint32(0)
            for column in range(width):
                difference |= keys[first, column] ^ keys[row, column]
            if not difference:
                break
            place = (place + 1) & np.int64(len(table) - 1)
        if table[place] < 0:
            table[place], firsts[groups] = groups, row
            groups += 1
        for column in range(values.shape[1]):
            sums[table[place], column] += values[row, column]
    return firsts[:groups], sums[:groups]
