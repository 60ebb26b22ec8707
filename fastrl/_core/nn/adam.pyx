"""Adam, on one vector that holds all of a network's weights."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite, pow, sqrt

from fastrl._core.checks cimport as_int
from fastrl._core.cpu cimport simd_level
from fastrl._core.nn.arrays cimport floats
from fastrl._core.nn.denormals cimport flush_denormals, set_float_mode
from fastrl._core.nn.mlp cimport aligned_zeros

cnp.import_array()

cdef extern from "nn/adam.h" nogil:
    const int MAX_FLOATS
    const double ADAM_BETA1, ADAM_BETA2

    ctypedef struct AdamStep:
        float* weights
        float* gradient
        float* mean
        float* square
        Py_ssize_t size
        float scale, step_size, eps

    double sum_of_squares(int level, const float* x, Py_ssize_t size)
    void adam_step(int level, const AdamStep* step)


@cython.final
cdef class Adam:
    """The update of `torch.optim.Adam`, with gradient clipping, on vectors of at least `size` weights."""

    def __cinit__(self, size, *, double eps, double max_grad_norm):
        size = as_int("size", size, 1)
        size += -size % MAX_FLOATS
        self.weights, self.gradient, self.mean, self.square = [aligned_zeros(size) for _ in range(4)]
        self.size, self.eps, self.max_grad_norm = size, eps, max_grad_norm or INFINITY

    cdef bint step(self, double learning_rate) noexcept nogil:
        """One step down `gradient`. If that is not finite, returns False and changes nothing."""
        cdef AdamStep step = AdamStep(floats(self.weights), floats(self.gradient), floats(self.mean),
                                      floats(self.square), self.size, 0, 0, 0)
        mode = flush_denormals()
        cdef double norm = sqrt(sum_of_squares(simd_level(), step.gradient, step.size)), correction
        if isfinite(norm):
            self.updates += 1
            correction = sqrt(1 - pow(ADAM_BETA2, self.updates))
            step.scale = self.max_grad_norm / norm if norm > self.max_grad_norm else 1
            step.step_size = min(learning_rate * correction / (1 - pow(ADAM_BETA1, self.updates)), 1e38)
            step.eps = max(self.eps * correction, 1e-37)  # or else a weight without gradient gets 0 / 0
            adam_step(simd_level(), &step)
        set_float_mode(mode)
        return isfinite(norm)
