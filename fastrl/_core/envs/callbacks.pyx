"""Environments whose reset, step and observe are compiled at run time, by numba_env.py."""

cimport cython
from libc.stdint cimport uint8_t

from fastrl._core.envs.dynamics cimport ArrayDynamics

ctypedef int (*Reset)(double* state, void* rng) noexcept nogil
ctypedef int (*Step)(double* state, const void* action, void* rng, double* reward) noexcept nogil
ctypedef int (*Observe)(const double* state, void* obs, uint8_t* mask) noexcept nogil


@cython.final
cdef class Callbacks(ArrayDynamics):
    """Takes the three Numba cfuncs, and then the arguments of `ArrayDynamics`."""

    cdef Reset reset
    cdef Step step
    cdef Observe observe
    cdef tuple cfuncs  # which own the machine code

    def __init__(self, cfuncs, *args):
        super().__init__(*args)
        self.cfuncs = cfuncs
        self.reset = <Reset><size_t>cfuncs[0].address
        self.step = <Step><size_t>cfuncs[1].address
        self.observe = <Observe><size_t>cfuncs[2].address

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        return self.reset(&self.states[i, 0], <void*>self.rngs[i])

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        return self.step(&self.states[i, 0], action, <void*>self.rngs[i], reward)

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        return self.observe(&self.states[i, 0], obs, mask)
