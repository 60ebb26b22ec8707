cimport cython
from libc.stdint cimport int64_t, uint8_t

from fastrl._core.algorithms.learner cimport Learner
from fastrl._core.nn.network cimport Network

ctypedef struct EpsilonGreedy:
    const float* obs
    const uint8_t* mask  # or NULL
    double epsilon
    int64_t* actions  # out

ctypedef struct Transitions:
    Py_ssize_t size
    const float* obs
    const int64_t* actions
    const float* rewards
    const float* next_obs
    const uint8_t* next_mask  # or NULL
    const uint8_t* terminated
    const float* discounts
    const float* weights  # of importance sampling, or NULL
    float* td_errors  # out, with weights: absolute values
    double loss  # out: the sum, added to what is here


@cython.final
cdef class QLearning(Learner):
    cdef Network target
    cdef bint double_q, huber

    cdef void select_actions(self, const EpsilonGreedy* batch, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil
    cdef void backward(self, Transitions* batch, Py_ssize_t start, Py_ssize_t size) noexcept nogil
