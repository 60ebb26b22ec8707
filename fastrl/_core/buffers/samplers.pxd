from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.ring cimport Ring

# The choice of one batch's rows. The caller owns all of its memory. It calls `begin`, then `choose` and then
# `weigh`, those two for [0, count) or for consecutive parts of that, and gathers `slots` from the ring.
cdef struct Draw:
    Py_ssize_t count
    bint replace  # for uniform sampling
    double beta  # for prioritized sampling
    int64_t* slots
    int64_t* scratch  # `scratch_words` zeros
    char** outputs  # an array for each field of the sampler's `outputs`
    Py_ssize_t size  # the filled slots, as `begin` found them


cdef class Sampler:
    cdef Ring ring
    cdef Layout outputs

    cdef void on_write(self, int64_t slot) noexcept nogil
    cdef int begin(self, Draw* draw) except -1 nogil
    cdef Py_ssize_t scratch_words(self, const Draw* draw) noexcept nogil
    cdef void choose(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void weigh(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
