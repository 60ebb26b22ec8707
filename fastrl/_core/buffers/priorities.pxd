cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.sum_tree cimport SumTree


cdef class Priorities:
    cdef readonly SumTree tree
    cdef readonly double alpha, eps
    cdef public double largest
    cdef Ring ring

    cdef void admit(self, int64_t slot) noexcept
    cdef int draw(self, cnp.ndarray slots, cnp.ndarray space, double beta, cnp.ndarray weights,
                  cnp.ndarray keys) except -1
