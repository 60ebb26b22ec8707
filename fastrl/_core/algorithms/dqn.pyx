"""DQN: epsilon-greedy actions, and the TD loss against a target network."""

cimport cython
from libc.math cimport fabsf, pow
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from fastrl._core.algorithms.batch cimport Batch, mask_from
from fastrl._core.algorithms.distributions cimport uniform
from fastrl._core.algorithms.learner cimport NativeLearner, Pass
from fastrl._core.nn.mlp cimport CHUNK
from fastrl._core.nn.network cimport Network
from fastrl._core.targets cimport Targets, compute_targets

cdef enum:  # the metrics
    LOSS, EPSILON, MEAN_Q


@cython.final
cdef class EpsilonSchedule:
    """From a run's steps to its exploration rate, which is 1 for the first `random_steps`.

    It falls from `start` to `end`: linearly over `span` steps, or by `decay` every `decay_every`.
    """

    cdef double start, end, span, decay
    cdef int64_t random_steps, decay_every

    def __cinit__(self, start, end, *, random_steps, span, decay, decay_every):
        self.start, self.end, self.random_steps, self.span = start, end, random_steps, span
        self.decay, self.decay_every = decay or 0, 0 if decay is None else decay_every

    def __call__(self, int64_t steps):
        return self.at(steps)

    cdef double at(self, int64_t steps) noexcept nogil:
        if steps < self.random_steps:
            return 1
        if self.decay_every:
            decays = <double>((steps - self.random_steps) // self.decay_every)
            return max(self.start * pow(self.decay, decays), self.end)
        if steps and steps >= self.span:
            return self.end
        return self.start - steps / (self.span if self.span else 1) * (self.start - self.end)


@cython.final
cdef class QLearning(NativeLearner):
    """`target` is a network like `network`, on other weights."""

    cdef Network target
    cdef EpsilonSchedule epsilon
    cdef bint double_q, huber

    def __cinit__(self, network, adam, rng, Network target not None, EpsilonSchedule epsilon not None, *,
                  bint double, bint huber):
        self.target, self.epsilon, self.double_q, self.huber = target, epsilon, double, huber
        own = self.network
        if (target.num_actions, target.obs_size, target.chunk) != (own.num_actions, own.obs_size, own.chunk):
            raise ValueError("target must have the inputs and outputs of network.")

    cdef int act(self, Batch batch) except -1 nogil:
        return self.run(<Pass>QLearning.select_actions, batch, NULL)

    cdef int learn(self, Batch batch, double learning_rate, double* metrics) except -1 nogil:
        self.check_actions(batch)
        self.run(<Pass>QLearning.backward, batch, metrics)
        metrics[LOSS] /= batch.size
        metrics[MEAN_Q] /= batch.size
        metrics[EPSILON] = self.epsilon.at(batch.steps)
        return self.minimize(metrics[LOSS], learning_rate)

    cdef void select_actions(self, Batch batch, Py_ssize_t start, Py_ssize_t size,
                             double* _sums) noexcept nogil:
        """The best legal action for each observation, or with probability epsilon any legal one."""
        cdef Py_ssize_t i, num_actions = self.network.num_actions
        cdef int64_t* actions = <int64_t*>batch.actions + start
        cdef double epsilon = self.epsilon.at(batch.steps)
        cdef bint evaluated = False
        for i in range(size):
            mask = mask_from(batch.mask, (start + i) * num_actions)
            if uniform(self.rng) < epsilon:
                actions[i] = random_legal(uniform(self.rng), mask, num_actions)
                continue
            if not evaluated:
                self.network.action_net.hold_weights(True)
                self.network.forward(self.inputs(batch, batch.obs, start, size), NULL, size, False)
                evaluated = True
            actions[i] = argmax_legal(self.network.outputs + i * num_actions, mask, num_actions)

    cdef void backward(self, Batch batch, Py_ssize_t start, Py_ssize_t size, double* sums) noexcept nogil:
        """The TD loss and its gradient, which the first chunk of a batch sets and the others add to."""
        cdef Py_ssize_t i, num_actions = self.network.num_actions
        cdef const int64_t* actions = <const int64_t*>batch.actions + start
        cdef float* q_values = self.network.outputs
        cdef float[CHUNK] targets, gradients
        cdef float td_error, gradient, weight, scale = 1.0 / batch.size
        cdef double loss = 0, q_sum = 0
        self.td_targets(batch, start, size, targets)
        self.network.forward(self.inputs(batch, batch.obs, start, size), NULL, size, True)
        for i in range(size):
            q_sum += q_values[i * num_actions + actions[i]]
            td_error, weight = q_values[i * num_actions + actions[i]] - targets[i], 1
            if batch.weights != NULL:
                weight, batch.td_errors[start + i] = batch.weights[start + i], fabsf(td_error)
            if self.huber:
                gradient = max(<float>-1, min(<float>1, td_error))
                loss += weight * gradient * (td_error - gradient / 2)
            else:
                gradient = 2 * td_error
                loss += weight * td_error * td_error
            gradients[i] = weight * gradient * scale
        sums[LOSS] += loss
        sums[MEAN_Q] += q_sum
        memset(q_values, 0, 4 * size * num_actions)
        for i in range(size):
            q_values[i * num_actions + actions[i]] = gradients[i]
        self.network.backward(NULL, size, start > 0)

    cdef void td_targets(self, Batch batch, Py_ssize_t start, Py_ssize_t size, float* out) noexcept nogil:
        cdef Py_ssize_t num_actions = self.network.num_actions
        cdef const float* next_obs = self.inputs(batch, batch.next_obs, start, size)
        self.target.forward(next_obs, NULL, size, False)
        cdef const float* chooser = self.target.outputs
        if self.double_q:
            self.network.forward(next_obs, NULL, size, False)
            chooser = self.network.outputs
        cdef Targets job = Targets(
            size, num_actions, 0, batch.rewards + start, batch.discounts + start, chooser,
            self.target.outputs, batch.terminated + start, mask_from(batch.next_mask, start * num_actions),
            out,
        )
        compute_targets(&job, False)


cdef inline Py_ssize_t argmax_legal(const float* q_values, const uint8_t* mask,
                                    Py_ssize_t num_actions) noexcept nogil:
    cdef Py_ssize_t action, best = -1
    for action in range(num_actions):
        if (mask == NULL or mask[action]) and (best < 0 or q_values[action] > q_values[best]):
            best = action
    return max(best, 0)


cdef inline Py_ssize_t random_legal(double draw, const uint8_t* mask, Py_ssize_t num_actions) noexcept nogil:
    if mask == NULL:
        return <Py_ssize_t>(draw * num_actions)
    cdef Py_ssize_t action, left = 0
    for action in range(num_actions):
        left += mask[action] != 0
    left = <Py_ssize_t>(draw * left)
    for action in range(num_actions):
        left -= mask[action] != 0
        if left < 0:
            return action
    return 0
