cimport numpy as cnp
from libc.stdint cimport int64_t


cdef class Normalizer:
    cdef readonly cnp.ndarray mean, variance, scale, limit
    cdef public int64_t count
    cdef cnp.ndarray adapts
    cdef Py_ssize_t width

    # `obs` has `size` numbers, a multiple of `width`: uint8 if `is_bytes`, and otherwise float32.
    cdef void observe(self, const char* obs, bint is_bytes, Py_ssize_t size) noexcept nogil
    cdef void apply(self, const char* obs, bint is_bytes, Py_ssize_t size, float* out) noexcept nogil
    cdef void rescale(self) noexcept nogil
