cimport cython
cimport numpy as cnp

from fastrl._core.nn.team cimport SecondThread, Team


@cython.final
cdef class Adam:
    cdef readonly cnp.ndarray weights, gradient, mean, square
    cdef public Py_ssize_t updates
    cdef readonly list starts
    cdef cnp.ndarray bounds
    cdef SecondThread second_thread
    cdef Team* team
    cdef double eps, max_grad_norm

    cdef bint step(self, double learning_rate) noexcept nogil
