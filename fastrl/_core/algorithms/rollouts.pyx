"""A rollout buffer as the memory of an on-policy algorithm."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcpy

from fastrl._core.algorithms.batch cimport Batch, data, flags, pointers
from fastrl._core.algorithms.interrupts cimport check_interrupts
from fastrl._core.algorithms.learner cimport Learner
from fastrl._core.algorithms.trainer cimport Memory
from fastrl._core.buffers.epochs cimport list_slots, shuffle
from fastrl._core.buffers.layout cimport integers
from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.storage cimport append_rows, copy_bytes, read_rows, row_at
from fastrl._core.rng cimport Rng

cnp.import_array()

cdef enum:
    VALUE_ROWS = 256  # that the critic takes at a time, once a rollout is complete


cdef class RolloutMemory(Memory):
    """Fills a rollout buffer's ring, and then draws epochs of minibatches from its valid rows.

    An epoch's order comes from the ring's random stream, which moves on only when the epoch is over. So
    `used` is all the state that an epoch has.

    Attributes:
        filling: Whether a rollout has been begun, and not yet finished.
        used: The rows of this epoch that have been learnt from.
    """

    cdef public bint filling
    cdef public Py_ssize_t used
    cdef bint measured  # whether `explained_variance` is this rollout's
    cdef double explained_variance, next_check
    cdef Py_ssize_t batch_size, value_offset, return_offset, valid_offset
    cdef Ring ring
    cdef Batch states  # whose values are wanted
    cdef list row, fields  # the arrays of a step, and of a minibatch
    cdef cnp.ndarray step_arrays, batch_arrays  # pointers to those
    cdef cnp.ndarray rewards, final_values
    cdef cnp.ndarray order
    cdef Py_ssize_t epoch_rows  # of `order`; 0 if that is not this epoch's
    cdef Rng next_rng

    def __init__(self, envs, batch_size):
        super().__init__(envs)
        self.batch_size = batch_size

    def bind(self, Ring ring not None):
        """Use the buffer that has this ring."""
        envs, names = self.envs, ring.layout.names
        self.ring, self.rng, self.epoch_rows, self.measured = ring, &ring.rng, 0, False
        log_probs, values, self.rewards, self.final_values, zeros = np.zeros((5, envs.num_envs), np.float32)
        mask = envs.mask if envs.masked else None
        self.step = Batch(obs=envs.obs, mask=mask, actions=envs.actions, log_probs=log_probs, values=values)
        row = {
            "obs": envs.last_obs, "action": envs.actions, "log_prob": log_probs, "value": values,
            "mask": envs.last_mask, "reward": self.rewards, "terminated": envs.terminated,
            "truncated": envs.truncated, "valid": envs.valid, "final_value": self.final_values,
        }
        self.row = [row.get(name, zeros) for name in names]
        self.fields = ring.new_batch(min(self.batch_size, ring.capacity), "reward")
        self.step_arrays, self.batch_arrays = pointers(self.row), pointers(self.fields)
        plurals = {"action": "actions", "log_prob": "log_probs", "value": "values"}
        self.batch = Batch(**{plurals.get(name, name): array for name, array in zip(names, self.fields)})
        size = max(envs.num_envs, min(VALUE_ROWS, ring.capacity))
        self.states = Batch(obs=ring.layout.new_array(0, size), values=np.zeros(size, np.float32))
        self.order = np.zeros(ring.capacity, np.int64)
        self.value_offset = ring.layout.columns[<Py_ssize_t>names.index("value")].offset
        self.return_offset = ring.layout.columns[<Py_ssize_t>names.index("returns")].offset
        self.valid_offset = ring.layout.columns[<Py_ssize_t>names.index("valid")].offset

    def estimate_values(self, Learner learner not None, poll):
        """Give every row its value, in whole tiles, and return those of the states after the last step."""
        if not learner.values_when_acting:
            with nogil:
                self.write_values(learner, <PyObject*>poll)
        self.states.size = self.envs.num_envs
        memcpy(<char*>self.states.obs, data(self.envs.obs), cnp.PyArray_NBYTES(self.envs.obs))
        learner.predict_values(self.states)
        return self.states.arrays["values"][:self.envs.num_envs]

    cdef int write_values(self, Learner learner, PyObject* poll) except -1 nogil:
        cdef Py_ssize_t i, start = 0, nbytes = self.envs.obs_bytes, size = self.ring.storage.size
        while start < size:
            check_interrupts(&self.next_check, poll)
            self.states.size = min(size - start, VALUE_ROWS)
            for i in range(self.states.size):
                obs = row_at(&self.ring.storage, start + i) + self.ring.storage.columns[0].offset
                copy_bytes(<char*>self.states.obs + i * nbytes, obs, nbytes)
            learner.predict_values(self.states)
            for i in range(self.states.size):
                memcpy(row_at(&self.ring.storage, start + i) + self.value_offset, self.states.values + i, 4)
            start += VALUE_ROWS
        return 0

    cdef int begin_collecting(self) except -1:
        if self.envs.just_reset or not self.filling:
            self.ring.set_counts(0, 0)
        self.filling, self.used, self.epoch_rows, self.measured = True, 0, 0, False
        return 0

    cdef bint has_room(self) noexcept nogil:
        return self.ring.storage.size < self.ring.storage.capacity

    cdef int store(self, Learner learner) except -1 nogil:
        cdef const float* rewards = <float*>data(self.envs.rewards)
        cdef double unit = self.reward_unit()
        cdef Py_ssize_t env
        for env in range(self.envs.num_envs):
            (<float*>data(self.rewards))[env] = <float>(rewards[env] / unit)
        self.value_truncated(learner)
        append_rows(&self.ring.storage, self.rng, <char**>data(self.step_arrays), 0, self.envs.num_envs)
        return 0

    cdef int value_truncated(self, Learner learner) except -1 nogil:
        """The values of the final observations that a return is bootstrapped from."""
        cdef Py_ssize_t env, size = 0, nbytes = self.envs.obs_bytes
        for env in range(self.envs.num_envs):
            if flags(self.envs.truncated)[env]:
                memcpy(<char*>self.states.obs + size * nbytes, self.envs.next_obs + env * nbytes, nbytes)
                size += 1
        if size:
            self.states.size = size
            learner.predict_values(self.states)
            for env in reversed(range(self.envs.num_envs)):
                if flags(self.envs.truncated)[env]:
                    size -= 1
                    (<float*>data(self.final_values))[env] = self.states.values[size]
        return 0

    cdef int draw(self) except -1 nogil:
        if not self.epoch_rows:
            self.next_rng = self.ring.rng
            self.epoch_rows = list_slots(&self.ring.storage, self.valid_offset, integers(self.order))
            if not self.measured:
                self.explained_variance, self.measured = self.explain_returns(), True
            shuffle(&self.next_rng, integers(self.order), 0, self.epoch_rows)
        self.batch.size = min(self.batch_size, self.epoch_rows - self.used)
        if self.used < 0 or self.batch.size < 1:
            raise ValueError("The rollout has no rows left to learn from.")
        read_rows(&self.ring.storage, integers(self.order) + self.used, self.batch.size,
                  <char**>data(self.batch_arrays), 0, cnp.PyArray_DIM(self.batch_arrays, 0))
        return 0

    cdef double explain_returns(self) noexcept nogil:
        """1 - Var(returns - values) / Var(returns) over `order`. For equal returns, 1 if exact and else 0."""
        cdef Py_ssize_t i
        cdef float target, value
        cdef double x, error, first = 0, first_error = 0, xs = 0, errors = 0, spread = 0, error_spread = 0
        for i in range(self.epoch_rows):
            row = row_at(&self.ring.storage, integers(self.order)[i])
            memcpy(&target, row + self.return_offset, 4)
            memcpy(&value, row + self.value_offset, 4)
            if i == 0:  # sums of distances from one of the rows do not cancel
                first, first_error = target, <double>target - value
            x, error = target - first, <double>target - value - first_error
            xs, spread = xs + x, spread + x * x
            errors, error_spread = errors + error, error_spread + error * error
        if not spread:
            return not (error_spread or first_error)
        return 1 - (error_spread - errors * errors / self.epoch_rows) / (spread - xs * xs / self.epoch_rows)

    cdef void measure(self, double* metric) noexcept nogil:
        metric[0] = self.explained_variance

    cdef void learned(self) noexcept nogil:
        self.used += self.batch.size
        if self.used == self.epoch_rows:
            self.ring.rng, self.used, self.epoch_rows = self.next_rng, 0, 0
