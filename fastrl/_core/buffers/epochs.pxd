# An epoch's order: each row once, at random.

from libc.stdint cimport int64_t

from fastrl._core.buffers.storage cimport Storage, row_at
from fastrl._core.rng cimport Rng, rng_below


cdef inline Py_ssize_t list_slots(const Storage* storage, Py_ssize_t flag, int64_t* order) noexcept nogil:
    """The filled slots whose rows have a true byte at offset `flag`, or all with -1. Returns how many."""
    cdef Py_ssize_t slot, count = 0
    for slot in range(storage.size):
        order[count] = slot
        count += flag < 0 or row_at(storage, slot)[flag] != 0
    return count


cdef inline void shuffle(Rng* stream, int64_t* order, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The steps of a Fisher-Yates shuffle that settle `order[start:stop]`. They go from the end to 0."""
    cdef Py_ssize_t i, at
    cdef Rng rng = stream[0]  # a copy stays in registers
    for i in range(stop - 1, max(start, 1) - 1, -1):
        at = rng_below(&rng, i + 1)
        order[i], order[at] = order[at], order[i]
    stream[0] = rng
