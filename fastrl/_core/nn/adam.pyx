"""Adam, on one vector that holds all of a network's weights."""

import numpy as np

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
        const Py_ssize_t* bounds
        Py_ssize_t pieces
        float scale, step_size, eps
        double squares[2]

    void sum_squares(int level, Team* team, AdamStep* step)
    void adam_step(int level, Team* team, AdamStep* step)

cdef enum:
    LARGE_ARRAY = 1 << 13  # weights


@cython.final
cdef class Adam:
    """The update of `torch.optim.Adam`, with gradient clipping, on arrays of these `sizes`.

    They lie in one vector, each on a cache line at its entry of `starts`. A `second_thread` takes the
    weights whose gradient it has computed: the arrays in the range `its_own`, or else the second half of each
    large one.
    """

    def __cinit__(self, sizes, *, double eps, double max_grad_norm, SecondThread second_thread=None,
                  its_own=None):
        self.starts, bounds, end = [], [0], 0
        for size in sizes:
            self.starts.append(end)
            lines = (as_int("size", size, 1) - 1) // MAX_FLOATS + 1
            if size >= LARGE_ARRAY and its_own is None:
                bounds += [end + lines // 2 * MAX_FLOATS, end + lines * MAX_FLOATS]
            end += lines * MAX_FLOATS
        if its_own is not None:
            bounds += [[*self.starts, end][index] for index in (its_own.start, its_own.stop)]
        self.weights, self.gradient, self.mean, self.square = [aligned_zeros(end) for _ in range(4)]
        self.bounds = np.array([*bounds, end], np.intp)
        self.eps, self.max_grad_norm = eps, max_grad_norm or INFINITY
        if second_thread is not None and len(bounds) > 1:
            self.second_thread, self.team = second_thread, &second_thread.team

    cdef bint step(self, double learning_rate) noexcept nogil:
        """One step down `gradient`. If that is not finite, returns False and changes nothing."""
        cdef AdamStep step
        step.weights, step.gradient = floats(self.weights), floats(self.gradient)
        step.mean, step.square = floats(self.mean), floats(self.square)
        step.bounds = <Py_ssize_t*>cnp.PyArray_DATA(self.bounds)
        step.pieces = cnp.PyArray_DIM(self.bounds, 0) - 1
        step.squares[0] = step.squares[1] = 0
        mode = flush_denormals()
        sum_squares(simd_level(), self.team, &step)
        cdef double norm = sqrt(step.squares[0] + step.squares[1]), correction
        if isfinite(norm):
            self.updates += 1
            correction = sqrt(1 - pow(ADAM_BETA2, self.updates))
            step.scale = self.max_grad_norm / norm if norm > self.max_grad_norm else 1
            step.step_size = min(learning_rate * correction / (1 - pow(ADAM_BETA1, self.updates)), 1e38)
            step.eps = max(self.eps * correction, 1e-37)  # or else a weight without gradient gets 0 / 0
            adam_step(simd_level(), self.team, &step)
        set_float_mode(mode)
        return isfinite(norm)
