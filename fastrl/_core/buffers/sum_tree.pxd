from libc.stdint cimport int64_t


cdef class SumTree:
    cdef readonly object leaves
    cdef object memory
    cdef int depth
    cdef double* levels[24]

    cdef double sum(self) noexcept nogil
    cdef double leaf(self, int64_t slot) noexcept nogil
    cdef void prefetch(self, int64_t slot) noexcept nogil
    cdef void set(self, int64_t* slots, const double* weights, Py_ssize_t count) noexcept nogil
    cdef void find(self, double* masses, int64_t* slots, Py_ssize_t count) noexcept nogil
