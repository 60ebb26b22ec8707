"""SAC: a squashed Gaussian, the actor's loss with its entropy bonus, and the temperature."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport M_PI, copysignf, expf, fabsf, log, logf

from fastrl._core.algorithms.batch cimport Batch
from fastrl._core.algorithms.twin_critics cimport ACTOR_LOSS, MEAN_Q, TwinCritics
from fastrl._core.checks cimport as_out
from fastrl._core.nn.arrays cimport floats

cnp.import_array()

cdef float LOG_NORMALIZER = 0.5 * log(2 * M_PI) + log(4)  # the Gaussian's, and the 4 in the slope of tanh

cdef enum:  # the further metrics
    ENTROPY = MEAN_Q + 1
    TEMPERATURE


@cython.final
cdef class SoftActorCritic(TwinCritics):
    """The actor gives the means, and then the log standard deviations, which are clipped to `log_std_range`.

    `log_temperature` is that weight and the array for its gradient. It stays put without a `target_entropy`.
    """

    cdef list log_temperature
    cdef const float* weight
    cdef float* gradient
    cdef float* std
    cdef float low, high, target_entropy
    cdef bint learns_temperature

    def __cinit__(self, *_arguments, log_temperature, target_entropy, log_std_range, **_options):
        if self.network.num_actions != 2 * self.dims:
            raise ValueError(f"network must have {2 * self.dims} outputs, got {self.network.num_actions}.")
        self.log_temperature = [as_out("log_temperature", x, (1,), np.dtype("f4")) for x in log_temperature]
        self.weight, self.gradient = floats(self.log_temperature[0]), floats(self.log_temperature[1])
        self.learns_temperature, self.target_entropy = target_entropy is not None, target_entropy or 0
        self.low, self.high = log_std_range
        self.pessimistic, self.std = True, self.network.reserve(self.network.chunk * self.dims)

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil:
        self.temperature = metrics[TEMPERATURE] = expf(self.weight[0])
        return TwinCritics.learn(self, batch, learning_rate, metrics)

    cdef void explore(self, Py_ssize_t size) noexcept nogil:
        sample(self, self.noise, size)

    cdef void choose_next(self, const float* next_obs, Py_ssize_t size) noexcept nogil:
        self.network.forward(next_obs, NULL, size, False)
        sample(self, self.next_noise, size)

    cdef void choose(self, Py_ssize_t size) noexcept nogil:
        sample(self, self.noise, size)

    cdef void actor_gradient(self, Py_ssize_t size, float scale, double* sums) noexcept nogil:
        """Of temperature * log_prob - Q. A log-probability has the slope 2 tanh(u) in the Gaussian's u."""
        cdef Py_ssize_t i, j, k, dims = self.dims
        cdef float action, slope, temperature = self.temperature
        cdef double log_probs = 0
        for i in range(size):
            means, log_stds = self.network.outputs + 2 * i * dims, self.network.outputs + (2 * i + 1) * dims
            log_probs += self.log_probs[i]
            for j in range(dims):
                k = i * dims + j
                action = self.actions[k]
                slope = 2 * temperature * action - self.action_gradient[k] * (1 - action * action)
                means[j] = scale * slope
                slope = slope * self.std[k] * self.noise[k] - temperature
                log_stds[j] = scale * slope if self.low <= log_stds[j] <= self.high else 0
        sums[ACTOR_LOSS] += temperature * log_probs
        sums[ENTROPY] -= log_probs

    cdef void before_step(self, Batch batch, double* metrics) noexcept nogil:
        metrics[ENTROPY] /= batch.size
        self.gradient[0] = metrics[ENTROPY] - self.target_entropy if self.learns_temperature else 0


cdef void sample(SoftActorCritic sac, const float* noise, Py_ssize_t size) noexcept nogil:
    """With e = exp(-2 |u|), tanh |u| is (1 - e) / (1 + e), and its slope 4 e / (1 + e)^2."""
    cdef Py_ssize_t i, j, k, dims = sac.dims
    cdef float log_std, log_prob, u, e
    for i in range(size):
        outputs, log_prob = sac.network.outputs + 2 * i * dims, -dims * LOG_NORMALIZER
        for j in range(dims):
            k = i * dims + j
            log_std = min(max(outputs[dims + j], sac.low), sac.high)
            sac.std[k] = expf(log_std)
            u = outputs[j] + sac.std[k] * noise[k]
            e = expf(-2 * fabsf(u))
            sac.actions[k] = copysignf((1 - e) / (1 + e), u)
            log_prob += 2 * (fabsf(u) + logf(1 + e)) - noise[k] * noise[k] / 2 - log_std
        sac.log_probs[i] = log_prob
