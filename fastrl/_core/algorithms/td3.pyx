"""TD3: a deterministic actor with a target network, noise on its actions, and delayed steps."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport copysignf, expf, fabsf

from fastrl._core.algorithms.twin_critics cimport TwinCritics, polyak
from fastrl._core.checks cimport as_int, as_out
from fastrl._core.nn.arrays cimport floats
from fastrl._core.nn.network cimport Network

cnp.import_array()


@cython.final
cdef class TwinDelayed(TwinCritics):
    """`target` is a network like the actor, on `target_weights`, a vector like that of the actor's Adam."""

    cdef Network target
    cdef cnp.ndarray target_weights
    cdef float action_noise, target_noise, noise_clip

    def __cinit__(self, *_arguments, Network target not None, target_weights, policy_delay, action_noise,
                  target_noise, noise_clip, **_options):
        own = self.network
        if (own.num_actions, target.num_actions, target.obs_size) != (self.dims, self.dims, own.obs_size):
            raise ValueError(f"network and target must have the same inputs, and {self.dims} outputs.")
        self.target, self.policy_delay = target, as_int("policy_delay", policy_delay, 1)
        shape = (len(self.adam.weights),)
        self.target_weights = as_out("target_weights", target_weights, shape, np.dtype("f4"))
        self.action_noise, self.target_noise, self.noise_clip = action_noise, target_noise, noise_clip

    cdef void explore(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size * self.dims):
            self.actions[i] = clip(tanh(self.network.outputs[i]) + self.action_noise * self.noise[i], 1)

    cdef void choose_next(self, const float* next_obs, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i
        self.target.forward(next_obs, NULL, size, False)
        for i in range(size * self.dims):
            noise = clip(self.target_noise * self.next_noise[i], self.noise_clip)
            self.actions[i] = clip(tanh(self.target.outputs[i]) + noise, 1)

    cdef void choose(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size * self.dims):
            self.actions[i] = tanh(self.network.outputs[i])

    cdef void actor_gradient(self, Py_ssize_t size, float scale, double* _sums) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size * self.dims):
            slope = 1 - self.actions[i] * self.actions[i]
            self.network.outputs[i] = -scale * self.action_gradient[i] * slope

    cdef void after_step(self) noexcept nogil:
        cdef Py_ssize_t count = cnp.PyArray_DIM(self.target_weights, 0)
        polyak(floats(self.target_weights), floats(self.adam.weights), count, self.tau)


cdef inline float tanh(float x) noexcept nogil:
    """Quicker than the C library's, and as exact in absolute terms."""
    cdef float e = expf(-2 * fabsf(x))
    return copysignf((1 - e) / (1 + e), x)


cdef inline float clip(float x, float limit) noexcept nogil:
    """NaN stays."""
    return limit if x > limit else -limit if x < -limit else x
