"""Observations stored once, however many transitions and frame stacks show them."""

from fastrl._core.memory import allocate

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

from fastrl._core.buffers.copy cimport Column, copy_bytes
from fastrl._core.buffers.ring cimport Ring

cnp.import_array()


cdef class Frames:
    """A ring's rows, lent out by reference count instead of in turn.

    An episode of L steps has L + 1 frames, so the number needed lies between one and two a transition. Room
    for the worst case is only address space: a freed frame is reused before a new one is touched, so memory
    follows the most frames that were ever live, `used`.

    `counts` has the number of references to each live frame, and for a free one the next free frame.
    """

    def __cinit__(self, fields, expected, spare, str what):
        self.ring = Ring(fields, expected, seed=0, spare=spare, what=what)
        self.memory = allocate(what, 8 * expected, spare=8 * spare)
        self.counts = <int64_t*>cnp.PyArray_DATA(self.memory)
        self.free = -1

    cdef int64_t store(self, const Column* source, Py_ssize_t index) noexcept:
        """Copy in entry `index` of the arrays of `source`. Nothing holds the new frame yet."""
        cdef int64_t frame = self.free
        if frame >= 0:
            self.free = self.counts[frame]
        else:
            frame = self.used
            self.used += 1
        self.counts[frame] = 0
        cdef char* row = self.ring.rows + frame * self.ring.layout.stride
        cdef Py_ssize_t i, n
        for i in range(self.ring.layout.width):
            n = source[i].nbytes
            copy_bytes(row + self.ring.layout.columns[i].offset, source[i].array + index * n, n)
        return frame

    cdef bint equals(self, int64_t frame, const Column* source, Py_ssize_t index) noexcept:
        cdef char* row = self.ring.rows + frame * self.ring.layout.stride
        cdef Py_ssize_t i, n
        for i in range(self.ring.layout.width):
            n = source[i].nbytes
            if memcmp(row + self.ring.layout.columns[i].offset, source[i].array + index * n, n):
                return False
        return True

    cdef void hold(self, const int64_t* frames, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        for i in range(count):
            self.counts[frames[i]] += 1

    cdef void drop(self, const int64_t* frames, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        for i in range(count):
            self.counts[frames[i]] -= 1
            if self.counts[frames[i]] == 0:
                self.counts[frames[i]] = self.free
                self.free = frames[i]

    cdef int reset(self, Py_ssize_t used) except -1:
        """Start again with frames [0, used) in place, each of which the caller goes on to hold."""
        if not 0 <= used <= self.ring.capacity:
            raise ValueError(f"{used} frames are more than the stored transitions can show.")
        memset(self.counts, 0, used * sizeof(int64_t))
        self.used, self.free = used, -1
        return 0
