"""PPO and A2C: sampling from a categorical or Gaussian policy, and the losses of actor and critic."""

import numpy as np

from fastrl._core.algorithms.errors import diverged

cimport cython
cimport numpy as cnp
from libc.math cimport M_PI, expf, isfinite, log
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from fastrl._core.algorithms.distributions cimport categorical, log_softmax, standard_normal
from fastrl._core.algorithms.learner cimport Pass, data, mask_from, training_batch_size
from fastrl._core.checks cimport as_floats, as_out, check_dims
from fastrl._core.nn.arrays cimport floats, new_array, total

cnp.import_array()

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
cdef double LOG_SQRT_TWO_PI = 0.5 * log(2 * M_PI)


@cython.final
cdef class PolicyGradient(Learner):
    """PPO, or without `clip` A2C.

    The network's outputs are logits. They are a Gaussian's means if `log_std` has its log standard deviations
    and the array for their gradient.
    """

    def __cinit__(self, network, adam, rng, log_std, *, clip, double value_coef, double entropy_coef):
        if self.network.value_net is None or self.network.dueling:
            raise ValueError("network must have a value_net, and no dueling head.")
        self.clips, self.clip = clip is not None, clip or 0
        self.value_coef, self.entropy_coef = value_coef, entropy_coef
        self.scratch = self.network.reserve(self.network.num_actions)
        if log_std is not None:
            shape = (self.network.num_actions,)
            self.log_std_arrays = [as_out("log_std", array, shape, FLOAT32) for array in log_std]
            weights, gradient = self.log_std_arrays
            self.log_std, self.log_std_gradient = floats(weights), floats(gradient)

    def act(self, obs, mask):
        """Sampled actions (Gaussian ones unclipped), their log-probabilities, and the critic's values."""
        obs = self.as_obs("obs", obs)
        cdef Py_ssize_t size = len(obs)
        mask = self.as_mask("mask", mask, size)
        if self.log_std == NULL:
            actions = new_array(cnp.NPY_INT64, size)
        else:
            actions = new_array(cnp.NPY_FLOAT32, size, self.network.num_actions)
        log_probs, values = new_array(cnp.NPY_FLOAT32, size), new_array(cnp.NPY_FLOAT32, size)
        cdef Step step = Step(
            floats(obs), <uint8_t*>data(mask), data(actions), floats(log_probs), floats(values)
        )
        self.run_interruptibly(<Pass>PolicyGradient.sample_actions, &step, size, False)
        if not (all_finite(step.log_probs, size) and all_finite(step.values, size)):
            raise diverged("the network's output")
        return actions, log_probs, values

    def state_values(self, obs):
        obs = self.as_obs("obs", obs)
        values = new_array(cnp.NPY_FLOAT32, len(obs))
        cdef Step step = Step(floats(obs), NULL, NULL, NULL, floats(values))
        self.run_interruptibly(<Pass>PolicyGradient.predict_values, &step, len(obs), False)
        if not all_finite(step.values, len(obs)):
            raise diverged("a state's value")
        return values

    def learn(self, batch, double learning_rate):
        """One gradient step. Returns the policy loss, the value loss and the entropy."""
        obs = self.as_obs("obs", batch.obs)
        cdef Py_ssize_t size = training_batch_size(obs)
        mask = self.as_mask("mask", getattr(batch, "mask", None), size)
        if self.log_std == NULL:
            actions = self.as_actions(batch.actions, size)
        else:
            actions = as_floats("actions", batch.actions, FLOAT32)
            check_dims("actions", actions, 2, [size, self.network.num_actions])
        log_probs = self.as_column("log_probs", batch.log_probs, size)
        returns = self.as_column("returns", batch.returns, size)
        advantages = self.as_column("advantages", batch.advantages, size)
        cdef Minibatch minibatch = Minibatch(
            size, floats(obs), <uint8_t*>data(mask), data(actions), floats(log_probs), floats(advantages),
            floats(returns), 0, 0, 0,
        )
        self.run_interruptibly(<Pass>PolicyGradient.backward, &minibatch, size, True)
        cdef double scale = 1.0 / size, policy_loss = -(scale * minibatch.objective)
        cdef double value_loss = scale * minibatch.value_loss, entropy = scale * minibatch.entropy
        self.minimize(policy_loss + self.value_coef * value_loss - self.entropy_coef * entropy, learning_rate)
        return policy_loss, value_loss, entropy

    cdef void sample_actions(self, const Step* step, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        mask = mask_from(step.mask, start * self.network.num_actions)
        self.network.forward(step.obs + start * self.network.obs_size, mask, size, False)
        if self.log_std == NULL:
            sample_categorical(self, step, start, size)
        else:
            sample_gaussian(self, step, start, size)
        self.predict_values(step, start, size)

    cdef void predict_values(self, const Step* step, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """Uses only the step's `obs` and `values`."""
        self.network.forward_values(step.obs + start * self.network.obs_size, size, False)
        memcpy(step.values + start, self.network.values, 4 * size)

    cdef void backward(self, Minibatch* batch, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """The losses and their gradient, which the first chunk of a batch sets and the others add to."""
        cdef const float* obs = batch.obs + start * self.network.obs_size
        mask = mask_from(batch.mask, start * self.network.num_actions)
        self.network.forward(obs, mask, size, True)
        if self.log_std == NULL:
            categorical_loss(self, batch, start, size)
        else:
            gaussian_loss(self, batch, start, size)
        self.network.backward(mask, size, start > 0)
        self.network.forward_values(obs, size, True)
        critic_loss(self, batch, start, size)
        self.network.backward_values(size, start > 0)


cdef void sample_categorical(PolicyGradient policy, const Step* step, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, action, num_actions = policy.network.num_actions
    for i in range(size):
        logits = policy.network.outputs + i * num_actions
        log_softmax(logits, num_actions, policy.scratch)
        action = categorical(policy.rng, policy.scratch, num_actions)
        (<int64_t*>step.actions)[start + i], step.log_probs[start + i] = action, logits[action]


cdef void sample_gaussian(PolicyGradient policy, const Step* step, Py_ssize_t start,
                          Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j, dims = policy.network.num_actions
    cdef float* std = policy.scratch
    cdef double noise, log_prob, log_normalizer = gaussian_scale(policy.log_std, dims, std)
    for i in range(size):
        action, log_prob = <float*>step.actions + (start + i) * dims, -log_normalizer
        for j in range(dims):
            noise = standard_normal(policy.rng)
            action[j] = policy.network.outputs[i * dims + j] + noise * std[j]
            log_prob -= noise * noise / 2
        step.log_probs[start + i] = log_prob + 0 * total(action, dims)  # NaN if the action is not finite


cdef double gaussian_scale(const float* log_std, Py_ssize_t dims, float* std) noexcept nogil:
    """Fills `std`, and returns the log of the density's normalising constant."""
    cdef Py_ssize_t j
    cdef double log_normalizer = 0
    for j in range(dims):
        std[j] = expf(log_std[j])
        log_normalizer += log_std[j] + LOG_SQRT_TWO_PI
    return log_normalizer


cdef inline float surrogate(PolicyGradient policy, Minibatch* batch, Py_ssize_t index,
                            float log_prob) noexcept nogil:
    """Adds a sample's objective to the batch's, and returns its derivative with respect to `log_prob`."""
    cdef float advantage = batch.advantages[index]
    if not policy.clips:
        batch.objective += advantage * log_prob
        return advantage
    cdef float ratio = expf(log_prob - batch.log_probs[index])
    cdef float unclipped = advantage * ratio
    cdef float clipped = advantage * max(1 - policy.clip, min(1 + policy.clip, ratio))
    batch.objective += clipped if unclipped > clipped else unclipped
    return 0 if unclipped > clipped else unclipped


# Each loss adds to the batch's sums, and overwrites what the network gave with the gradient.

cdef void categorical_loss(PolicyGradient policy, Minibatch* batch, Py_ssize_t start,
                           Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j, action, num_actions = policy.network.num_actions
    cdef float* probs = policy.scratch
    cdef float entropy, gradient, scale = 1.0 / batch.size, bonus = policy.entropy_coef * scale
    for i in range(size):
        logits, action = policy.network.outputs + i * num_actions, (<const int64_t*>batch.actions)[start + i]
        entropy = log_softmax(logits, num_actions, probs)
        batch.entropy += entropy
        gradient = scale * surrogate(policy, batch, start + i, logits[action])
        for j in range(num_actions):
            logits[j] = probs[j] * (gradient + bonus * (logits[j] + entropy))
        logits[action] -= gradient


cdef void gaussian_loss(PolicyGradient policy, Minibatch* batch, Py_ssize_t start,
                        Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j, dims = policy.network.num_actions
    cdef const float* actions = <const float*>batch.actions + start * dims
    cdef float* std = policy.scratch
    cdef float gradient, scale = 1.0 / batch.size
    cdef double log_prob, log_normalizer = gaussian_scale(policy.log_std, dims, std)
    batch.entropy += size * (log_normalizer + 0.5 * dims)
    if start == 0:
        for j in range(dims):
            policy.log_std_gradient[j] = -policy.entropy_coef
    for i in range(size):
        z, log_prob = policy.network.outputs + i * dims, -log_normalizer  # the means, then the z-scores
        for j in range(dims):
            z[j] = (actions[i * dims + j] - z[j]) / std[j]
            log_prob -= z[j] * z[j] / 2
        gradient = -scale * surrogate(policy, batch, start + i, log_prob)
        for j in range(dims):
            policy.log_std_gradient[j] += gradient * (z[j] * z[j] - 1)
            z[j] *= gradient / std[j]


cdef void critic_loss(PolicyGradient policy, Minibatch* batch, Py_ssize_t start,
                      Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef float error, scale = 2 * policy.value_coef / batch.size
    for i in range(size):
        error = policy.network.values[i] - batch.returns[start + i]
        batch.value_loss += error * error
        policy.network.values[i] = scale * error


cdef inline bint all_finite(const float* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if not isfinite(x[i]):
            return False
    return True
