"""Supervised learning of a target for each legal action, which is how Deep CFR fits its networks."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport NAN, isfinite
from libc.stdint cimport uint8_t, uint64_t

from fastrl._core.algorithms.distributions cimport log_softmax
from fastrl._core.algorithms.interrupts cimport check_interrupts
from fastrl._core.checks cimport as_flags, as_floats, check_shape
from fastrl._core.nn.adam cimport Adam
from fastrl._core.nn.arrays cimport floats, total
from fastrl._core.nn.denormals cimport flush_denormals, set_float_mode
from fastrl._core.nn.mlp cimport CHUNK, MLP, aligned_zeros

cnp.import_array()

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
cdef float MASKED = -1e30  # the logit of an illegal action


@cython.final
cdef class Regression:
    """Least squares on the outputs of `mlp`, or with `softmax` the cross-entropy of their softmax.

    The weights and gradients of `mlp` must be those of `adam`. One thread at a time may use this.
    """

    cdef MLP mlp
    cdef Adam adam
    cdef bint softmax
    cdef cnp.ndarray scratch, outputs, probs
    cdef double next_check

    def __cinit__(self, MLP mlp not None, Adam adam not None, *, bint softmax):
        if mlp.gradients is None:
            raise ValueError("mlp must have gradients to be trained.")
        self.mlp, self.adam, self.softmax = mlp, adam, softmax
        self.scratch = aligned_zeros(mlp.scratch_size(CHUNK))
        self.outputs, self.probs = aligned_zeros(CHUNK * mlp.outputs), aligned_zeros(mlp.outputs)

    def step(self, inputs, targets, weights, legal, double learning_rate):
        """One step down the mean over B samples of weight times loss. `targets` and `legal` are (B, A).

        Returns that mean. If it or its gradient is not finite, returns NaN and changes no weight.
        """
        cdef cnp.ndarray x = as_floats("inputs", inputs, FLOAT32), y = as_floats("targets", targets, FLOAT32)
        cdef cnp.ndarray w = as_floats("weights", weights, FLOAT32), mask = as_flags("legal", legal)
        cdef Py_ssize_t count = cnp.PyArray_SIZE(w), actions = self.mlp.outputs, start = 0, size
        if not count:
            raise ValueError("weights must have at least one sample, got none.")
        check_shape("inputs", x, (count, self.mlp.inputs))
        check_shape("targets", y, (count, actions))
        check_shape("legal", mask, (count, actions))
        cdef const uint8_t* allowed = <const uint8_t*>cnp.PyArray_DATA(mask)
        cdef double loss = 0
        cdef uint64_t mode
        with nogil:
            while start < count:
                check_interrupts(&self.next_check, <PyObject*>None)
                size = min(CHUNK, count - start)
                mode = flush_denormals()
                self.mlp.forward_chunk(floats(x) + start * self.mlp.inputs, size, floats(self.outputs),
                                       floats(self.scratch), True)
                loss += self.to_gradient(floats(y) + start * actions, floats(w) + start,
                                         allowed + start * actions, size, 1.0 / count)
                self.mlp.backward_chunk(floats(self.outputs), size, floats(self.scratch), start > 0)
                set_float_mode(mode)
                start += size
            if not (isfinite(<float>loss) and self.adam.step(learning_rate)):
                loss = NAN
        return loss

    cdef double to_gradient(self, const float* targets, const float* weights, const uint8_t* legal,
                            Py_ssize_t size, float scale) noexcept nogil:
        """Replaces a chunk's outputs by the gradient of their part of the loss, and returns that part."""
        cdef Py_ssize_t i, at, actions = self.mlp.outputs
        cdef float* outputs = floats(self.outputs)
        cdef double loss = 0
        for i in range(size):
            at = i * actions
            if self.softmax:
                loss += cross_entropy(outputs + at, targets + at, legal + at, actions, weights[i] * scale,
                                      floats(self.probs))
            else:
                loss += squared_error(outputs + at, targets + at, legal + at, actions, weights[i] * scale)
        return loss


cdef inline float squared_error(float* outputs, const float* targets, const uint8_t* legal,
                                Py_ssize_t actions, float weight) noexcept nogil:
    cdef Py_ssize_t action
    cdef float error, loss = 0
    for action in range(actions):
        error = outputs[action] - targets[action] if legal[action] else 0
        loss += error * error
        outputs[action] = 2 * weight * error
    return weight * loss


cdef inline float cross_entropy(float* logits, const float* targets, const uint8_t* legal, Py_ssize_t actions,
                                float weight, float* probs) noexcept nogil:
    """The targets of illegal actions must be 0."""
    cdef Py_ssize_t action
    cdef float loss = 0, mass = total(targets, actions)
    for action in range(actions):
        logits[action] = logits[action] if legal[action] else MASKED
    log_softmax(logits, actions, probs)
    for action in range(actions):
        loss -= targets[action] * logits[action]
        logits[action] = weight * (mass * probs[action] - targets[action])
    return weight * loss
