cimport cython
from libc.stdint cimport uint64_t

from fastrl._core.algorithms.batch cimport Batch
from fastrl._core.algorithms.learner cimport NativeLearner
from fastrl._core.nn.adam cimport Adam
from fastrl._core.nn.mlp cimport CHUNK, MLP
from fastrl._core.nn.team cimport SecondThread, Team

cdef enum:  # the metrics that every subclass starts with
    CRITIC_LOSS, ACTOR_LOSS, MEAN_Q


@cython.final
cdef class Critic:
    cdef MLP online, target
    cdef list owned
    cdef float* weights
    cdef float* target_weights
    cdef Py_ssize_t size  # of each of those
    cdef float* scratch
    cdef float* action_gradient
    cdef float[CHUNK] next_q, policy_q, errors
    cdef double loss, q_sum


cdef class TwinCritics(NativeLearner):
    cdef public double actor_loss  # of the actor's last step
    cdef Critic first, second
    cdef Adam critic_adam
    cdef SecondThread second_thread
    cdef Team* team
    cdef Py_ssize_t dims, random_steps
    cdef uint64_t key
    cdef float tau

    # What a subclass may set.
    cdef Py_ssize_t policy_delay
    cdef bint pessimistic  # whether the actor follows the lower critic, and not the first
    cdef float temperature

    # Each is (chunk, dims), or (chunk,).
    cdef float* noise
    cdef float* next_noise
    cdef float* actions
    cdef float* action_gradient  # of the chosen critic's value
    cdef float[CHUNK] log_probs, targets

    # Each is (chunk, obs_size + dims): observations beside actions.
    cdef float* stored_inputs
    cdef float* next_inputs
    cdef float* policy_inputs

    cdef void select_actions(self, Batch batch, Py_ssize_t start, Py_ssize_t size,
                             double* _sums) noexcept nogil
    cdef void backward(self, Batch batch, Py_ssize_t start, Py_ssize_t size, double* sums) noexcept nogil

    cdef void explore(self, Py_ssize_t size) noexcept nogil
    cdef void choose_next(self, const float* next_obs, Py_ssize_t size) noexcept nogil
    cdef void choose(self, Py_ssize_t size) noexcept nogil
    cdef void actor_gradient(self, Py_ssize_t size, float scale, double* sums) noexcept nogil
    cdef void before_step(self, Batch batch, double* metrics) noexcept nogil
    cdef void after_step(self) noexcept nogil


cdef inline void polyak(float* target, const float* online, Py_ssize_t count, float tau) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] += tau * (online[i] - target[i])
