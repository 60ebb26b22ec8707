cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.samplers cimport Sampler
from fastrl._core.buffers.sum_tree cimport SumTree


cdef cnp.ndarray as_priorities(str name, value, tuple shape, const char* valid)


cdef class PrioritizedSampler(Sampler):
    cdef SumTree tree
    cdef readonly object leaves
    cdef object largest_array
    cdef double* largest  # of all weights so far
    cdef list levels
    cdef double alpha, eps

    cdef void set_priorities(self, int64_t* slots, double* priorities, Py_ssize_t count) noexcept nogil


cdef inline double max_weight_of(PrioritizedSampler sampler) noexcept nogil:
    return max(sampler.largest[0], 1)
