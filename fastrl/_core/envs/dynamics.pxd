cimport numpy as cnp
from libc.stdint cimport uint8_t

# What the methods of `Dynamics` return. With FAILED, a Python exception has been set.
cdef enum:
    FAILED = -1
    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2  # a flag, which a step may return with TERMINATED too


cdef class Dynamics:
    cdef Py_ssize_t num_envs
    cdef cnp.ndarray obs_like, actions_like  # the shape and dtype of a batch, without its memory
    cdef cnp.ndarray action_bounds  # (2, elements) int64, lowest and highest; None for continuous actions
    cdef Py_ssize_t mask_size  # 0 without action masks
    cdef bint in_use  # set by whoever steps these environments without the GIL

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil
    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil
    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil


cdef class ArrayDynamics(Dynamics):
    cdef double[:, ::1] states
    cdef size_t[::1] rngs  # the address of each environment's bitgen_t
    cdef list bit_generators  # which own those
    cdef dict generators
