"""Measures that come from counting: pattern divergences, and the cells on which pairs of levels agree."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log2
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    CELLS_AT_ONCE = 64
    ROWS_AHEAD = 8
    WORK_BETWEEN_SIGNALS = 1 << 22


cdef struct Pattern:
    int64_t counts[2]  # in the two pieces of the current pair
    int64_t seen_in  # the latest run of pairs that held it


cdef inline double js_term(double count, double total, double mixture) noexcept nogil:
    return 0.5 * count / total * log2(count / total / mixture) if count else 0


cdef inline double kl_term(double a, double a_total, double b, double b_total, double eps) noexcept nogil:
    cdef double p = a / a_total if a else 0, q = b / b_total if b else 0
    return 0.5 * (p - q) * log2((p + eps) / (q + eps))


def divergences(const Py_ssize_t[::1] ids, Py_ssize_t kinds, const Py_ssize_t[:, :, ::1] pairs, double eps):
    """Compare pairs of pieces, each a [start, stop) of `ids`, which are below `kinds`. `pairs` is (N, 2, 2).

    Returns the JS divergences if `eps` is 0, and otherwise the smoothed KL before its normalisation; and for
    each pair, how many patterns occur in it or in the pairs just before it that have the same first piece.
    """
    cdef double[::1] values = np.zeros(len(pairs))
    cdef int64_t[::1] distinct = np.zeros(len(pairs), np.int64)
    cdef int64_t[:, ::1] table = np.zeros((kinds + 1, 3), np.int64)
    cdef Py_ssize_t[::1] present = np.empty(kinds + 1, np.intp)
    cdef Pattern* patterns = <Pattern*>&table[0, 0]
    cdef Pattern* pattern
    cdef Py_ssize_t n = 0, run = 0, met = 0, work, found, side, i
    cdef double a, b, a_total, b_total, mixture
    while n < pairs.shape[0]:
        PyErr_CheckSignals()
        work = 0
        with nogil:
            while n < pairs.shape[0] and work < WORK_BETWEEN_SIGNALS:
                if n == 0 or pairs[n, 0, 0] != pairs[n - 1, 0, 0]:
                    run, met = n + 1, 0
                found = 0
                for side in range(2):
                    for i in range(pairs[n, side, 0], pairs[n, side, 1]):
                        pattern = &patterns[ids[i]]
                        present[found] = ids[i]
                        found += (pattern.counts[0] | pattern.counts[1]) == 0
                        pattern.counts[side] += 1
                a_total, b_total = pairs[n, 0, 1] - pairs[n, 0, 0], pairs[n, 1, 1] - pairs[n, 1, 0]
                for i in range(found):
                    pattern = &patterns[present[i]]
                    a, b = pattern.counts[0], pattern.counts[1]
                    if eps:
                        values[n] += kl_term(a, a_total, b, b_total, eps)
                    else:
                        mixture = (a + b) / (a_total + b_total)
                        values[n] += js_term(a, a_total, mixture) + js_term(b, b_total, mixture)
                    met += pattern.seen_in != run
                    pattern.counts[0] = pattern.counts[1] = 0
                    pattern.seen_in = run
                distinct[n] = met
                work += <Py_ssize_t>(a_total + b_total) + 1
                n += 1
    return np.asarray(values), np.asarray(distinct)


def agreements(const uint8_t[:, ::1] rows):
    """Over all pairs of rows, the number of columns in which the two hold the same value."""
    cdef uint32_t[CELLS_AT_ONCE][129] seen  # by ASCII code; the odd length spreads the rows over the cache
    cdef Py_ssize_t start, row, i, width
    cdef int64_t pairs
    cdef const uint8_t* cells
    cdef uint32_t* count
    total = 0
    for start in range(0, rows.shape[1], CELLS_AT_ONCE):
        PyErr_CheckSignals()
        with nogil:
            memset(seen, 0, sizeof(seen))
            pairs, width = 0, min(CELLS_AT_ONCE, rows.shape[1] - start)
            for row in range(rows.shape[0]):
                cells = &rows[row, start]
                __builtin_prefetch(&rows[min(row + ROWS_AHEAD, rows.shape[0] - 1), start + width - 1])
                for i in range(width):
                    count = &seen[i][cells[i] & 127]
                    pairs += count[0]
                    count[0] += 1
        total += pairs
    return total
