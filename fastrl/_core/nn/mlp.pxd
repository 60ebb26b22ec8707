cimport cython
cimport numpy as cnp

from fastrl._core.nn.team cimport SecondThread, Team

cdef extern from "nn/layers.h" nogil:
    ctypedef struct Layer:
        Py_ssize_t inputs, outputs
        const float* weight
        const float* bias
        float* weight_gradient
        float* bias_gradient

    ctypedef struct MLPView:
        Layer* layers
        Py_ssize_t depth, units, widest
        bint tanh
        const float* by_input
        Team* team

cdef enum:
    CHUNK = 64  # samples that go through an MLP together

cpdef cnp.ndarray aligned_zeros(count)


@cython.final
cdef class MLP:
    cdef MLPView view
    cdef list layers, gradients
    cdef SecondThread second_thread
    cdef cnp.ndarray by_input
    cdef Py_ssize_t inputs, outputs, parameters

    cdef Py_ssize_t scratch_size(self, Py_ssize_t size) noexcept nogil
    cdef void hold_weights(self, bint hold) noexcept nogil
    cdef void forward_chunk(self, const float* x, Py_ssize_t size, float* out, float* scratch,
                            bint training) noexcept nogil
    cdef void backward_chunk(self, const float* out_gradient, Py_ssize_t size, float* scratch,
                             bint accumulate) noexcept nogil
    cdef void input_gradient(self, const float* out_gradient, Py_ssize_t size, float* scratch,
                             Py_ssize_t count, float* out) noexcept nogil
