cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.copy cimport Column
from fastrl._core.buffers.ring cimport Ring


cdef class Frames:
    cdef readonly Ring ring
    cdef readonly Py_ssize_t used
    cdef object memory
    cdef int64_t* counts
    cdef int64_t free

    cdef int64_t store(self, const Column* source, Py_ssize_t index) noexcept
    cdef bint equals(self, int64_t frame, const Column* source, Py_ssize_t index) noexcept
    cdef void hold(self, const int64_t* frames, Py_ssize_t count) noexcept
    cdef void drop(self, const int64_t* frames, Py_ssize_t count) noexcept
    cdef void gather(self, cnp.ndarray first, cnp.ndarray second, list obs, list next_obs,
                     Py_ssize_t start, Py_ssize_t stop) noexcept
    cdef int reset(self, Py_ssize_t used) except -1
