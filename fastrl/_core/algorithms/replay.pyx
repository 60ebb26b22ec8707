"""A replay buffer as the memory of an off-policy algorithm."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memset

from fastrl._core.algorithms.batch cimport Batch, data, flags, pointers
from fastrl._core.algorithms.learner cimport Learner
from fastrl._core.algorithms.trainer cimport Memory
from fastrl._core.buffers.layout cimport integers
from fastrl._core.buffers.priorities cimport PrioritizedSampler
from fastrl._core.buffers.samplers cimport Draw, Sampler
from fastrl._core.buffers.transitions cimport TransitionWriter

cnp.import_array()


cdef class ReplayMemory(Memory):
    """Stores each step through the buffer's writer, and draws batches through its sampler.

    Args:
        encoder: Its `pack` and `unpack` turn observations into the leaves that the buffer stores, and back.
            None if they are stored as they are.

    Attributes:
        beta: The exponent of importance weights, for a prioritized buffer.
    """

    cdef public double beta
    cdef TransitionWriter writer
    cdef Sampler sampler
    cdef PrioritizedSampler priorities  # the same, or None
    cdef Draw choice
    cdef object encoder
    cdef list packed, fields  # the leaves of a step's obs and next_obs; the arrays of a batch's rows
    cdef cnp.ndarray step_arrays, row_arrays  # pointers: to a step's values; to `fields`, weights and keys
    cdef cnp.ndarray slots, keys, choice_scratch, stack_scratch, new_priorities

    def __init__(self, envs, batch_size, *, bint replace, encoder):
        super().__init__(envs)
        self.choice.count, self.choice.replace = batch_size, replace
        self.encoder, self.in_python = encoder, encoder is not None

    def bind(self, TransitionWriter writer not None, Sampler sampler not None):
        """Use the buffer that has these."""
        envs, ring, size = self.envs, writer.ring, self.choice.count
        self.writer, self.sampler, self.rng = writer, sampler, &ring.rng
        self.priorities = sampler if isinstance(sampler, PrioritizedSampler) else None
        self.step = Batch(obs=envs.inputs, mask=envs.mask if envs.masked else None, actions=envs.actions)
        self.packed = [writer.inputs.new_array(i, envs.num_envs) for i in range(2 * writer.leaves)]
        step = self.packed if self.in_python else [envs.last_obs, envs.obs]
        self.step_arrays = pointers(
            [*step, envs.actions, envs.rewards, envs.terminated, envs.truncated, envs.mask]
        )

        self.fields = ring.new_batch(size, None)
        batch = dict(zip(ring.batch_layout.names[2 * writer.leaves:], self.fields[2 * writer.leaves:]))
        shape = (2, size, *(<object>envs.inputs).shape[1:])
        batch["obs"], batch["next_obs"] = np.zeros(shape, np.float32) if self.in_python else self.fields[:2]
        weights, td_errors = np.zeros((2, size), np.float32)
        if self.priorities is not None:
            batch |= {"weights": weights, "td_errors": td_errors}
        self.batch, self.new_priorities = Batch(**batch), np.zeros(size)
        self.slots, self.keys = np.zeros((2, size), np.int64)
        self.row_arrays = pointers([*self.fields, weights, self.keys])
        self.choice_scratch = np.zeros(sampler.scratch_words(&self.choice), np.int64)
        self.stack_scratch = np.zeros(2 * size * writer.stack, np.int64)
        self.choice.slots, self.choice.scratch = integers(self.slots), integers(self.choice_scratch)
        self.choice.outputs = <char**>data(self.row_arrays) + len(self.fields)

    cdef int begin_collecting(self) except -1:
        cdef Py_ssize_t env
        for env in range(self.envs.num_envs if self.envs.just_reset else 0):
            self.writer.end_episode(env)
        return 0

    cdef int store(self, Learner learner) except -1 nogil:
        cdef char** arrays = <char**>data(self.step_arrays)
        cdef Py_ssize_t env
        if self.in_python:
            with gil:
                self.pack()
        else:
            arrays[1] = self.envs.next_obs
        arrays[cnp.PyArray_DIM(self.step_arrays, 0) - 1] = self.envs.next_mask
        if self.writer.is_huge(arrays, 0, self.envs.num_envs):
            with gil:
                for env in range(self.envs.num_envs):
                    self.writer.check_returns(arrays, env, env)
        for env in range(self.envs.num_envs):
            if flags(self.envs.valid)[env]:
                self.writer.add_step(arrays, env)
        return 0

    cdef int pack(self) except -1:
        envs = self.envs
        next_obs = envs.obs if envs.next_obs == data(envs.obs) else envs.final_obs
        for array, leaf in zip(self.packed, self.encoder.pack(envs.last_obs) + self.encoder.pack(next_obs)):
            array[...] = leaf
        return 0

    cdef int draw(self) except -1 nogil:
        """Rewards are stored in the environment's units, so that old and new ones get the same scale."""
        cdef Draw* choice = &self.choice
        cdef double unit = self.reward_unit()
        cdef Py_ssize_t i
        choice.beta = self.beta
        memset(choice.scratch, 0, 8 * cnp.PyArray_DIM(self.choice_scratch, 0))
        self.sampler.begin(choice)
        self.sampler.choose(choice, 0, choice.count)
        self.sampler.weigh(choice, 0, choice.count)
        self.writer.ring.gather(choice.slots, choice.count, <char**>data(self.row_arrays),
                                self.writer.ring.batch_layout.width, integers(self.stack_scratch))
        for i in range(choice.count if unit != 1 else 0):
            self.batch.rewards[i] = <float>(self.batch.rewards[i] / unit)
        if self.in_python:
            with gil:
                self.unpack()
        return 0

    cdef int unpack(self) except -1:
        cdef Py_ssize_t leaves = self.writer.leaves
        self.batch.arrays["obs"][...] = self.encoder.unpack(self.fields[:leaves])
        self.batch.arrays["next_obs"][...] = self.encoder.unpack(self.fields[leaves:2 * leaves])
        return 0

    cdef void learned(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* priorities = <double*>data(self.new_priorities)
        if self.priorities is not None:
            for i in range(self.choice.count):
                priorities[i] = self.batch.td_errors[i]
            self.priorities.set_priorities(self.choice.slots, priorities, self.choice.count)
