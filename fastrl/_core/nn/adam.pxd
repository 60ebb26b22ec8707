cimport cython
cimport numpy as cnp


@cython.final
cdef class Adam:
    cdef readonly cnp.ndarray weights, gradient, mean, square
    cdef public Py_ssize_t updates
    cdef Py_ssize_t size
    cdef double eps, max_grad_norm

    cdef bint step(self, double learning_rate) noexcept nogil
