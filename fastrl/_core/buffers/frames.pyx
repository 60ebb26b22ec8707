"""Observations stored once, however many transitions and frame stacks show them."""

from fastrl._core.memory import allocate

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

from fastrl._core.buffers.copy cimport LONG_ROW, Column, Gather, copy_bytes, gather_rows, gather_stacks
from fastrl._core.buffers.ring cimport Ring, integers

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

    cdef void gather(self, cnp.ndarray first, cnp.ndarray second, list obs, list next_obs,
                     Py_ssize_t start, Py_ssize_t stop) noexcept:
        """Copy a range of the frames numbered in `first` to `obs`, and of those in `second` to `next_obs`."""
        cdef Py_ssize_t i, stride = self.ring.layout.stride, count = stop - start
        if stride <= LONG_ROW:
            self.ring.gather_part(first, obs, start, stop)
            self.ring.gather_part(second, next_obs, start, stop)
            return
        cdef int64_t* these = integers(first) + start
        cdef int64_t* those = integers(second) + start
        cdef Column column
        cdef char* other
        for i in range(len(obs)):
            column = self.ring.layout.columns[i]
            column.array = cnp.PyArray_BYTES(<cnp.ndarray>obs[i]) + start * column.nbytes
            other = cnp.PyArray_BYTES(<cnp.ndarray>next_obs[i]) + start * column.nbytes
            if column.nbytes >= 64:
                gather_stacks(self.ring.rows + column.offset, stride, column.nbytes, these, those, count,
                              column.array, other)
            else:
                gather_rows(Gather(self.ring.rows, stride, self.used, these, count, &column, 1))
                column.array = other
                gather_rows(Gather(self.ring.rows, stride, self.used, those, count, &column, 1))

    cdef int reset(self, Py_ssize_t used) except -1:
        """Start again with frames [0, used) in place, each of which the caller goes on to hold."""
        if not 0 <= used <= self.ring.capacity:
            raise ValueError(f"{used} frames are more than the stored transitions can show.")
        memset(self.counts, 0, used * sizeof(int64_t))
        self.used, self.free = used, -1
        return 0
