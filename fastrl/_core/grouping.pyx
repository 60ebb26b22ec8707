"""Merging equal rows."""

import numpy as np

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp


def sum_by_key(const uint32_t[:, ::1] keys not None, const double[:, ::1] values not None):
    """Where each distinct row of `keys` first occurs, in that order, and the sum of its rows of `values`."""
    cdef Py_ssize_t rows = keys.shape[0], width = keys.shape[1], row, column, place, group, groups = 0
    if values.shape[0] != rows:
        raise ValueError(f"values must have {rows} rows, got {values.shape[0]}.")
    cdef int bits = int(2 * rows + 1).bit_length()
    first_rows, totals = np.empty(rows, np.int64), np.zeros((rows, values.shape[1]))
    cdef int64_t[::1] firsts = first_rows
    cdef double[:, ::1] sums = totals
    cdef int64_t[::1] table = np.full(<Py_ssize_t>1 << bits, -1, np.int64)  # of groups, by open addressing
    cdef uint32_t[::1] salts = np.empty(width, np.uint32)
    cdef uint64_t code = 0x9E3779B97F4A7C15ULL
    with nogil:
        for column in range(width):
            code = mixed(code)
            salts[column] = code >> 32 | 1
        for row in range(rows):
            code = 0
            for column in range(width):
                code += <uint64_t>salts[column] * keys[row, column]
            place = mixed(code) >> (64 - bits)
            while table[place] >= 0 and memcmp(&keys[firsts[table[place]], 0], &keys[row, 0], 4 * width):
                place = (place + 1) & (table.shape[0] - 1)
            if table[place] < 0:
                table[place], firsts[groups] = groups, row
                groups += 1
            group = table[place]
            for column in range(values.shape[1]):
                sums[group, column] += values[row, column]
    return first_rows[:groups], totals[:groups]


cdef inline uint64_t mixed(uint64_t code) noexcept nogil:
    return (code ^ (code >> 29)) * 0xBF58476D1CE4E5B9ULL
