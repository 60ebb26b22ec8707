"""DQN: epsilon-greedy actions, and the TD loss against a target network."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabsf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from fastrl._core.algorithms.distributions cimport uniform
from fastrl._core.algorithms.learner cimport Pass, data, mask_from, training_batch_size
from fastrl._core.checks cimport as_flags, check_dims
from fastrl._core.nn.arrays cimport floats, new_array
from fastrl._core.nn.mlp cimport CHUNK
from fastrl._core.targets cimport Targets, compute_targets

cnp.import_array()


@cython.final
cdef class QLearning(Learner):
    """`target` is a network like `network`, on other weights."""

    def __cinit__(self, network, adam, rng, Network target not None, *, bint double, bint huber):
        self.target, self.double_q, self.huber = target, double, huber
        own = self.network
        if (target.num_actions, target.obs_size, target.chunk) != (own.num_actions, own.obs_size, own.chunk):
            raise ValueError("target must have the inputs and outputs of network.")

    def act(self, obs, mask, double epsilon):
        """The best legal action for each observation, or with probability `epsilon` any legal one."""
        obs = self.as_obs("obs", obs)
        cdef Py_ssize_t size = len(obs)
        mask, actions = self.as_mask("mask", mask, size), new_array(cnp.NPY_INT64, size)
        cdef EpsilonGreedy batch = EpsilonGreedy(
            floats(obs), <uint8_t*>data(mask), epsilon, <int64_t*>data(actions)
        )
        self.run_interruptibly(<Pass>QLearning.select_actions, &batch, size, False)
        return actions

    def learn(self, batch, double learning_rate):
        """One gradient step. Returns the loss, and for a batch with `weights` the absolute TD errors."""
        obs = self.as_obs("obs", batch.obs)
        cdef Py_ssize_t size = training_batch_size(obs)
        next_mask = self.as_mask("next_mask", getattr(batch, "next_mask", None), size)
        actions = self.as_actions(batch.actions, size)
        next_obs = self.as_obs("next_obs", batch.next_obs, size)
        rewards = self.as_column("rewards", batch.rewards, size)
        discounts = self.as_column("discounts", batch.discounts, size)
        terminated = as_flags("terminated", batch.terminated)
        check_dims("terminated", terminated, 1, [size])
        weights, td_errors = getattr(batch, "weights", None), None
        if weights is not None:
            weights, td_errors = self.as_column("weights", weights, size), new_array(cnp.NPY_FLOAT32, size)
        cdef Transitions transitions = Transitions(
            size, floats(obs), <int64_t*>data(actions), floats(rewards), floats(next_obs),
            <uint8_t*>data(next_mask), <uint8_t*>data(terminated), floats(discounts), <float*>data(weights),
            <float*>data(td_errors), 0,
        )
        self.run_interruptibly(<Pass>QLearning.backward, &transitions, size, True)
        self.minimize(transitions.loss / size, learning_rate)
        return transitions.loss / size, td_errors

    cdef void select_actions(self, const EpsilonGreedy* batch, Py_ssize_t start,
                             Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i, num_actions = self.network.num_actions
        cdef bint evaluated = False
        for i in range(size):
            mask = mask_from(batch.mask, (start + i) * num_actions)
            if uniform(self.rng) < batch.epsilon:
                batch.actions[start + i] = random_legal(uniform(self.rng), mask, num_actions)
                continue
            if not evaluated:
                self.network.forward(batch.obs + start * self.network.obs_size, NULL, size, False)
                evaluated = True
            batch.actions[start + i] = argmax_legal(self.network.outputs + i * num_actions, mask, num_actions)

    cdef void backward(self, Transitions* batch, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        """The TD loss and its gradient, which the first chunk of a batch sets and the others add to."""
        cdef Py_ssize_t i, num_actions = self.network.num_actions
        cdef const int64_t* actions = batch.actions + start
        cdef float* q_values = self.network.outputs
        cdef float[CHUNK] targets, gradients
        cdef float td_error, gradient, weight, scale = 1.0 / batch.size
        cdef double loss = 0
        td_targets(self, batch, start, size, targets)
        self.network.forward(batch.obs + start * self.network.obs_size, NULL, size, True)
        for i in range(size):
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
        batch.loss += loss
        memset(q_values, 0, 4 * size * num_actions)
        for i in range(size):
            q_values[i * num_actions + actions[i]] = gradients[i]
        self.network.backward(NULL, size, start > 0)


cdef void td_targets(QLearning dqn, const Transitions* batch, Py_ssize_t start, Py_ssize_t size,
                     float* out) noexcept nogil:
    cdef Py_ssize_t num_actions = dqn.network.num_actions
    cdef const float* next_obs = batch.next_obs + start * dqn.network.obs_size
    dqn.target.forward(next_obs, NULL, size, False)
    cdef const float* chooser = dqn.target.outputs
    if dqn.double_q:
        dqn.network.forward(next_obs, NULL, size, False)
        chooser = dqn.network.outputs
    cdef Targets job = Targets(
        size, num_actions, 0, batch.rewards + start, batch.discounts + start, chooser, dqn.target.outputs,
        batch.terminated + start, mask_from(batch.next_mask, start * num_actions), out,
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
