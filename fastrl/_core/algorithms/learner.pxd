from fastrl._core.algorithms.batch cimport Batch
from fastrl._core.algorithms.distributions cimport bitgen_t
from fastrl._core.algorithms.normalizer cimport Normalizer
from fastrl._core.nn.adam cimport Adam
from fastrl._core.nn.network cimport Network

cdef enum:
    MAX_METRICS = 16


cdef class Learner:
    cdef public Normalizer normalizer  # between a batch's observations and the network, or None
    cdef bint in_python
    cdef bint values_when_acting  # whether `act` fills a batch's values too

    cdef int act(self, Batch batch) except -1 nogil
    cdef int predict_values(self, Batch batch) except -1 nogil
    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil


# A method that works on `size` samples of a batch from `start`, at most a chunk, and may add to `sums`.
ctypedef void (*Pass)(NativeLearner learner, Batch batch, Py_ssize_t start, Py_ssize_t size,
                      double* sums) noexcept nogil


cdef class NativeLearner(Learner):
    cdef public object poll
    cdef double next_check
    cdef Network network
    cdef Adam adam
    cdef object bit_generator
    cdef bitgen_t* rng
    cdef float* widened  # a chunk of observations that were uint8, or are normalised

    cdef const float* inputs(self, Batch batch, const char* obs, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil
    cdef int run(self, Pass method, Batch batch, double* sums) except -1 nogil
    cdef int check_actions(self, Batch batch) except -1 nogil
    cdef int minimize(self, double loss, double learning_rate) except -1 nogil
