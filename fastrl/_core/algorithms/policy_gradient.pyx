"""PPO and A2C: sampling from a categorical or Gaussian policy, and the losses of actor and critic."""

import numpy as np

from fastrl._core.algorithms.errors import diverged

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport M_PI, expf, fabsf, isfinite, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastrl._core.algorithms.batch cimport Batch, data, mask_from
from fastrl._core.algorithms.distributions cimport categorical, log_softmax, standard_normal
from fastrl._core.algorithms.learner cimport NativeLearner, Pass
from fastrl._core.checks cimport as_out
from fastrl._core.nn.arrays cimport floats, total
from fastrl._core.nn.team cimport SecondThread, Team

cnp.import_array()

cdef extern from "nn/team.h" nogil:
    void team_share(Team* team, void (*task)(void* job, int part, int parts) noexcept nogil, void* job)

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
cdef double LOG_SQRT_TWO_PI = 0.5 * log(2 * M_PI)

cdef enum:  # the metrics
    POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION

cdef struct Chunk:
    PyObject* policy
    PyObject* batch
    const float* obs
    Py_ssize_t start, size
    double* sums


@cython.final
cdef class PolicyGradient(NativeLearner):
    """PPO, or without `clip` A2C.

    The network's outputs are the logits of independent choices, each among one of `counts` actions. They are
    a Gaussian's means if `log_std` has its log standard deviations and the array for their gradient.
    A `second_thread` takes the critic, and needs a `side_by_side` network.
    """

    cdef cnp.ndarray counts
    cdef Py_ssize_t choices
    cdef float* entropies  # of one observation's choices
    cdef list log_std_arrays
    cdef const float* log_std  # NULL for a categorical policy
    cdef float* log_std_gradient
    cdef float* scratch  # one observation's probabilities, or the Gaussian's standard deviations
    cdef SecondThread second_thread
    cdef Team* team
    cdef bint clips
    cdef float clip, value_coef, entropy_coef

    def __cinit__(self, network, adam, rng, log_std, *, counts, clip, double value_coef, double entropy_coef,
                  SecondThread second_thread):
        if self.network.value_net is None or self.network.dueling:
            raise ValueError("network must have a value_net, and no dueling head.")
        self.clips, self.clip = clip is not None, clip or 0
        self.value_coef, self.entropy_coef = value_coef, entropy_coef
        if second_thread is not None:
            self.second_thread, self.team = second_thread, &second_thread.team
        self.scratch = self.network.reserve(self.network.num_actions)
        if log_std is None:
            if min(counts) < 1 or sum(counts) != self.network.num_actions:
                raise ValueError(f"counts must be positive, with a sum of {self.network.num_actions}.")
            self.counts, self.choices = np.array(counts, np.int64), len(counts)
            self.entropies = self.network.reserve(self.choices)
        else:
            shape = (self.network.num_actions,)
            self.log_std_arrays = [as_out("log_std", array, shape, FLOAT32) for array in log_std]
            weights, gradient = self.log_std_arrays
            self.log_std, self.log_std_gradient = floats(weights), floats(gradient)

    cdef int act(self, Batch batch) except -1 nogil:
        """Gaussian actions are not clipped."""
        self.network.action_net.hold_weights(True)
        self.run(<Pass>PolicyGradient.sample_actions, batch, NULL)
        return check_finite("the network's output", batch.log_probs, batch.size)

    cdef int predict_values(self, Batch batch) except -1 nogil:
        self.run(<Pass>PolicyGradient.evaluate_critic, batch, NULL)
        return check_finite("a state's value", batch.values, batch.size)

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil:
        if self.log_std == NULL:
            self.check_actions(batch)
        self.run(<Pass>PolicyGradient.backward, batch, metrics)
        for i in range(CLIP_FRACTION + 1):
            metrics[i] *= 1.0 / batch.size
        cdef double others = self.value_coef * metrics[VALUE_LOSS] - self.entropy_coef * metrics[ENTROPY]
        return self.minimize(metrics[POLICY_LOSS] + others, learning_rate)

    cdef int check_actions(self, Batch batch) except -1 nogil:
        cdef const int64_t* counts = <int64_t*>data(self.counts)
        cdef Py_ssize_t i, k
        cdef int64_t action
        for k in range(self.choices):
            for i in range(batch.size):
                action = (<const int64_t*>batch.actions)[i * self.choices + k]
                if not 0 <= action < counts[k]:
                    with gil:
                        raise ValueError(f"actions must hold integers in [0, {counts[k] - 1}], got {action}.")
        return 0

    cdef void sample_actions(self, Batch batch, Py_ssize_t start, Py_ssize_t size,
                             double* _sums) noexcept nogil:
        mask = mask_from(batch.mask, start * self.network.num_actions)
        self.network.forward(self.inputs(batch, batch.obs, start, size), mask, size, False)
        if self.log_std == NULL:
            sample_categorical(self, batch, start, size)
        else:
            sample_gaussian(self, batch, start, size)

    cdef void evaluate_critic(self, Batch batch, Py_ssize_t start, Py_ssize_t size,
                              double* _sums) noexcept nogil:
        self.network.forward_values(self.inputs(batch, batch.obs, start, size), size, False)
        memcpy(batch.values + start, self.network.values, 4 * size)

    cdef void backward(self, Batch batch, Py_ssize_t start, Py_ssize_t size, double* sums) noexcept nogil:
        """The losses and their gradient, which the first chunk of a batch sets and the others add to."""
        cdef const float* obs = self.inputs(batch, batch.obs, start, size)
        cdef Chunk chunk = Chunk(<PyObject*>self, <PyObject*>batch, obs, start, size, sums)
        team_share(self.team, train_networks, &chunk)

    cdef void train_actor(self, Batch batch, const Chunk* chunk) noexcept nogil:
        mask = mask_from(batch.mask, chunk.start * self.network.num_actions)
        self.network.forward(chunk.obs, mask, chunk.size, True)
        if self.log_std == NULL:
            categorical_loss(self, batch, chunk.start, chunk.size, chunk.sums)
        else:
            gaussian_loss(self, batch, chunk.start, chunk.size, chunk.sums)
        self.network.backward(mask, chunk.size, chunk.start > 0)

    cdef void train_critic(self, Batch batch, const Chunk* chunk) noexcept nogil:
        self.network.forward_values(chunk.obs, chunk.size, True)
        critic_loss(self, batch, chunk.start, chunk.size, chunk.sums)
        self.network.backward_values(chunk.size, chunk.start > 0)


cdef void train_networks(void* job, int part, int parts) noexcept nogil:
    cdef const Chunk* chunk = <Chunk*>job
    if part == 0:
        (<PolicyGradient>chunk.policy).train_actor(<Batch>chunk.batch, chunk)
    if part == parts - 1:
        (<PolicyGradient>chunk.policy).train_critic(<Batch>chunk.batch, chunk)


cdef void sample_categorical(PolicyGradient policy, Batch batch, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil:
    cdef const int64_t* counts = <int64_t*>data(policy.counts)
    cdef int64_t* actions = <int64_t*>batch.actions + start * policy.choices
    cdef float* logits = policy.network.outputs
    cdef Py_ssize_t i, k
    cdef float log_prob
    for i in range(size):
        log_prob = 0
        for k in range(policy.choices):
            log_softmax(logits, counts[k], policy.scratch)
            actions[k] = categorical(policy.rng, policy.scratch, counts[k])
            log_prob += logits[actions[k]]
            logits += counts[k]
        batch.log_probs[start + i] = log_prob
        actions += policy.choices


cdef void sample_gaussian(PolicyGradient policy, Batch batch, Py_ssize_t start,
                          Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j, dims = policy.network.num_actions
    cdef float* std = policy.scratch
    cdef double noise, log_prob, log_normalizer = gaussian_scale(policy.log_std, dims, std)
    for i in range(size):
        action, log_prob = <float*>batch.actions + (start + i) * dims, -log_normalizer
        for j in range(dims):
            noise = standard_normal(policy.rng)
            action[j] = policy.network.outputs[i * dims + j] + noise * std[j]
            log_prob -= noise * noise / 2
        batch.log_probs[start + i] = log_prob + 0 * total(action, dims)  # NaN if the action is not finite


cdef double gaussian_scale(const float* log_std, Py_ssize_t dims, float* std) noexcept nogil:
    """Fills `std`, and returns the log of the density's normalising constant."""
    cdef Py_ssize_t j
    cdef double log_normalizer = 0
    for j in range(dims):
        std[j] = expf(log_std[j])
        log_normalizer += log_std[j] + LOG_SQRT_TWO_PI
    return log_normalizer


cdef inline float surrogate(PolicyGradient policy, Batch batch, Py_ssize_t index, float log_prob,
                            double* sums) noexcept nogil:
    """Takes a sample's objective off the loss, and returns its derivative with respect to `log_prob`."""
    cdef float advantage = batch.advantages[index], log_ratio = log_prob - batch.log_probs[index]
    cdef float ratio = expf(log_ratio)
    sums[APPROX_KL] += max(<float>0, ratio - <float>1 - log_ratio)
    if not policy.clips:
        sums[POLICY_LOSS] -= advantage * log_prob
        return advantage
    sums[CLIP_FRACTION] += fabsf(ratio - <float>1) > policy.clip
    cdef float unclipped = advantage * ratio
    cdef float clipped = advantage * max(1 - policy.clip, min(1 + policy.clip, ratio))
    sums[POLICY_LOSS] -= clipped if unclipped > clipped else unclipped
    return 0 if unclipped > clipped else unclipped


# Each loss adds to the sums, and overwrites what the network gave with the gradient.

cdef void categorical_loss(PolicyGradient policy, Batch batch, Py_ssize_t start, Py_ssize_t size,
                           double* sums) noexcept nogil:
    cdef const int64_t* counts = <int64_t*>data(policy.counts)
    cdef const int64_t* actions = <const int64_t*>batch.actions + start * policy.choices
    cdef float* logits = policy.network.outputs
    cdef float* probs = policy.scratch
    cdef Py_ssize_t i, j, k, first
    cdef float entropy, log_prob, gradient, scale = 1.0 / batch.size, bonus = policy.entropy_coef * scale
    for i in range(size):
        first, log_prob = 0, 0
        for k in range(policy.choices):
            policy.entropies[k] = log_softmax(logits + first, counts[k], probs + first)
            sums[ENTROPY] += policy.entropies[k]
            log_prob += logits[first + actions[k]]
            first += counts[k]
        first, gradient = 0, scale * surrogate(policy, batch, start + i, log_prob, sums)
        for k in range(policy.choices):
            entropy = policy.entropies[k]
            for j in range(first, first + counts[k]):
                logits[j] = probs[j] * (gradient + bonus * (logits[j] + entropy))
            logits[first + actions[k]] -= gradient
            first += counts[k]
        logits += first
        actions += policy.choices


cdef void gaussian_loss(PolicyGradient policy, Batch batch, Py_ssize_t start, Py_ssize_t size,
                        double* sums) noexcept nogil:
    cdef Py_ssize_t i, j, dims = policy.network.num_actions
    cdef const float* actions = <const float*>batch.actions + start * dims
    cdef float* std = policy.scratch
    cdef float gradient, scale = 1.0 / batch.size
    cdef double log_prob, log_normalizer = gaussian_scale(policy.log_std, dims, std)
    sums[ENTROPY] += size * (log_normalizer + 0.5 * dims)
    if start == 0:
        for j in range(dims):
            policy.log_std_gradient[j] = -policy.entropy_coef
    for i in range(size):
        z, log_prob = policy.network.outputs + i * dims, -log_normalizer  # the means, then the z-scores
        for j in range(dims):
            z[j] = (actions[i * dims + j] - z[j]) / std[j]
            log_prob -= z[j] * z[j] / 2
        gradient = -scale * surrogate(policy, batch, start + i, log_prob, sums)
        for j in range(dims):
            policy.log_std_gradient[j] += gradient * (z[j] * z[j] - 1)
            z[j] *= gradient / std[j]


cdef void critic_loss(PolicyGradient policy, Batch batch, Py_ssize_t start, Py_ssize_t size,
                      double* sums) noexcept nogil:
    cdef Py_ssize_t i
    cdef float error, scale = 2 * policy.value_coef / batch.size
    cdef double loss = 0
    for i in range(size):
        error = policy.network.values[i] - batch.returns[start + i]
        loss += error * error
        policy.network.values[i] = scale * error
    sums[VALUE_LOSS] += loss


cdef int check_finite(const char* what, const float* x, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if not isfinite(x[i]):
            with gil:
                raise diverged(what.decode())
    return 0
