cimport cython
from libc.stdint cimport uint8_t

from fastrl._core.algorithms.learner cimport Learner

ctypedef struct Step:
    const float* obs
    const uint8_t* mask  # or NULL
    void* actions  # out: an int64, or a Gaussian's float32 vector, for each observation
    float* log_probs  # out
    float* values  # out

ctypedef struct Minibatch:
    Py_ssize_t size
    const float* obs
    const uint8_t* mask  # or NULL
    const void* actions
    const float* log_probs
    const float* advantages
    const float* returns
    double objective, value_loss, entropy  # out: sums, added to what is here


@cython.final
cdef class PolicyGradient(Learner):
    cdef list log_std_arrays
    cdef const float* log_std  # NULL for a categorical policy
    cdef float* log_std_gradient
    cdef float* scratch  # one observation's probabilities, or the Gaussian's standard deviations
    cdef bint clips
    cdef float clip, value_coef, entropy_coef

    cdef void sample_actions(self, const Step* step, Py_ssize_t start, Py_ssize_t size) noexcept nogil
    cdef void predict_values(self, const Step* step, Py_ssize_t start, Py_ssize_t size) noexcept nogil
    cdef void backward(self, Minibatch* batch, Py_ssize_t start, Py_ssize_t size) noexcept nogil
