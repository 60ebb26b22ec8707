cimport numpy as cnp
from libc.stdint cimport uint8_t

from fastrl._core.algorithms.distributions cimport bitgen_t
from fastrl._core.nn.adam cimport Adam
from fastrl._core.nn.network cimport Network

# A learner's method that works on `size` samples from `start`, at most a chunk, of a batch of its own type.
ctypedef void (*Pass)(Learner learner, void* batch, Py_ssize_t start, Py_ssize_t size) noexcept nogil


cdef class Learner:
    cdef public object poll
    cdef Network network
    cdef Adam adam
    cdef object bit_generator
    cdef bitgen_t* rng

    cdef void run(self, Pass method, void* batch, Py_ssize_t start, Py_ssize_t end,
                  bint training) noexcept nogil
    cdef int run_interruptibly(self, Pass method, void* batch, Py_ssize_t size, bint training) except -1
    cdef int minimize(self, double loss, double learning_rate) except -1

    # Each checks one field of a batch. Hold the array for as long as its memory is read.
    cdef cnp.ndarray as_obs(self, str name, value, Py_ssize_t batch_size=*)
    cdef cnp.ndarray as_mask(self, str name, value, Py_ssize_t batch_size)
    cdef cnp.ndarray as_actions(self, value, Py_ssize_t batch_size)
    cdef cnp.ndarray as_column(self, str name, value, Py_ssize_t batch_size)


cdef inline Py_ssize_t training_batch_size(cnp.ndarray obs) except -1:
    if len(obs) == 0:
        raise ValueError("len(obs) must be at least 1, got 0.")
    return len(obs)


cdef inline void* data(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline const uint8_t* mask_from(const uint8_t* mask, Py_ssize_t offset) noexcept nogil:
    return mask if mask == NULL else mask + offset
