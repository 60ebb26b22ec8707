"""The writer of replay buffers: several environments, n-step returns and shared frames.

A row is complete at every moment. A step is written at once as a one-step transition, and then folded into
the up to n - 1 earlier rows of its episode. Sampling therefore never looks at neighbouring rows, and knows
nothing of episode boundaries or the wrap-around.
"""

import numpy as np

from fastrl._core.buffers import arguments
from fastrl._core.buffers.field import Field
from fastrl._core.memory import allocate

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport fabsf, isinf
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memmove

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport ONE_ROW, Layout, Scratch, integers
from fastrl._core.buffers.resets cimport (
    SKIPPED,
    UNKNOWN,
    refuse_reset_step,
    reset_steps_of,
    step_flags,
    without_resets,
)
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.storage cimport Storage, copy_bytes, next_slot, pack_row, row_at, slot_of

cnp.import_array()

# After its observations, a step's values and a stored row both go on with these, and then the extra fields.
cdef enum:
    ACTION, REWARD, TERMINATED, TRUNCATED
    DISCOUNT = 3  # a row has it in place of TRUNCATED
    STANDARD = 4

cdef float HUGE_REWARD = 1e31  # less is under half the spacing of the largest float32s, so overflows no sum
cdef object MISSING = arguments.MISSING


@cython.final
cdef class TransitionWriter:
    """Turns steps into the rows of a ring that it lays out, and tells `sampler` of each, if there is one.

    `inputs` describes the values of one step. Like a batch, it begins with the leaves of obs and of next_obs.

    For the current episode of each environment, `episode_steps` counts its steps so far, `episode_keys` has
    the keys of its last n - 1 rows, newest first, and `episode_frames` its newest frame stack.
    `episode_ends` is 1 + the key of the environment's last step if that ended an episode, and otherwise 0.

    `next_columns` lists the columns that an n-step row takes from its last step: next_obs, and the extra
    fields whose names start with "next_".
    """

    def __cinit__(self, capacity, obs, next_obs, action, extras, *, flatten, num_envs, n_step,
                  double gamma, bint shared, stack, autoreset, seed):
        """`flatten(name, value)` gives the leaves of a Dict or Tuple observation; None for an array."""
        self.leaves, self.stored_leaves, self.flatten = len(obs), 1 if shared else len(obs), flatten
        self.n_step, self.gamma, self.stack = n_step, gamma, stack
        self.num_envs = ONE_ROW if num_envs is None else num_envs
        self.reset_steps = reset_steps_of(autoreset)
        envs = num_envs or 1
        real, flag = np.dtype(np.float32), np.dtype(np.bool_)
        terminated, truncated = Field("terminated", (), flag), Field("truncated", (), flag)
        step = [action, Field("reward", (), real, "finite"), terminated, truncated, *extras]
        rest = [action._replace(name="actions"), Field("rewards", (), real), terminated]
        rest += [Field("discounts", (), real, "non-negative"), *extras]
        both = [*obs, *next_obs]
        self.inputs = Layout([*both, *step])
        if shared:
            # Each step stores two frames at most; each environment's oldest and newest stack outlive theirs.
            spare = capacity + 2 * envs * stack + 2
            self.frames = FramePool(obs, stack, capacity, spare, f"capacity {capacity}")
        if stack > 1:
            both = [field._replace(shape=(stack, *field.shape), bounds=None) for field in both]
        self.ring = Ring([*both, *rest], capacity, seed=seed, frames=self.frames)
        names = self.ring.layout.names
        self.next_columns = np.flatnonzero([name.startswith("next_") for name in names]).astype(np.int64)
        self.episode_steps, self.episode_keys, self.episode_frames, self.episode_ends = [
            allocate(f"num_envs {envs}", 8 * envs * width).view(np.int64).reshape(envs, width)
            for width in (1, n_step - 1, stack if shared else 0, 1)
        ]

    cdef int add(self, PyObject** values, valid) except -1:
        cdef Py_ssize_t env, envs = self.num_envs
        cdef PyObject** step = values + 2 * self.leaves
        cdef bint may_be_reset = valid is None and self.reset_steps == UNKNOWN
        if valid is not None:
            valid = step_flags("valid", valid, envs)
        if self.reset_steps == SKIPPED:
            valid = without_resets(
                valid, integers(self.episode_ends), <object>step[TERMINATED], <object>step[TRUNCATED], envs
            )
        cdef const char* flags = NULL if valid is None else cnp.PyArray_BYTES(<cnp.ndarray>valid)
        cdef Scratch scratch
        _owner = self.inputs.stage(values, envs, flags, &scratch)
        wait_to_write(self.ring)
        cdef const float* rewards = <float*>scratch.arrays[2 * self.leaves + REWARD]
        cdef const int64_t* ends = integers(self.episode_ends)
        for env in range(max(envs, 1)):
            if (ends[env] or fabsf(rewards[env]) >= HUGE_REWARD) and (flags == NULL or flags[env]):
                self.check_step(scratch.arrays, env, may_be_reset)
        for env in range(max(envs, 1)):
            if flags == NULL or flags[env]:
                self.add_step(scratch.arrays, env)
            else:
                self.end_episode(env)
                integers(self.episode_ends)[env] = 0
        return 0

    cdef int check_step(self, char** arrays, Py_ssize_t env, bint may_be_reset) except -1:
        if may_be_reset and self.looks_like_reset(arrays, env):
            refuse_reset_step(env)
        if self.overflows(arrays, env):
            reward = (<float*>arrays[2 * self.leaves + REWARD])[env]
            raise ValueError(f"reward must keep the n-step return within float32, got {reward:g}.")
        return 0

    cdef bint looks_like_reset(self, char** arrays, Py_ssize_t env) noexcept nogil:
        """Whether the step starts from an episode's final observation, with no reward and no flag."""
        cdef char** step = arrays + 2 * self.leaves
        if (<float*>step[REWARD])[env] != 0 or step[TERMINATED][env] or step[TRUNCATED][env]:
            return False
        cdef char* last = self.row_of(integers(self.episode_ends)[env] - 1)
        if last == NULL or not self.leads_to(last, arrays, env):
            return False
        if self.num_envs != ONE_ROW:
            return True
        # A single environment is usually reset by hand, and may well start where a time limit left it, or
        # show one observation throughout.
        terminated = self.field(last, 2 * self.stored_leaves + TERMINATED)[0]
        return terminated and not self.leads_to(last, arrays + self.leaves, env)

    cdef bint overflows(self, char** arrays, Py_ssize_t env) noexcept nogil:
        """Whether `update_n_step` would make a return infinite."""
        cdef const int64_t* keys = integers(self.episode_keys) + env * (self.n_step - 1)
        cdef Py_ssize_t back, earlier = min(integers(self.episode_steps)[env], self.n_step - 1)
        cdef double reward = (<float*>arrays[2 * self.leaves + REWARD])[env], discount = self.gamma, total
        cdef char* row
        for back in range(earlier):
            row = self.row_of(keys[back])
            if row == NULL:
                break
            total = (<float*>self.field(row, 2 * self.stored_leaves + REWARD))[0]
            if isinf(<float>(total + discount * reward)):
                return self.continues(arrays, env)
            discount *= self.gamma
        return False

    cdef char* field(self, char* row, Py_ssize_t index) noexcept nogil:
        return row + self.ring.storage.columns[index].offset

    cdef char* row_of(self, int64_t key) noexcept nogil:
        """NULL if it is not stored."""
        cdef Py_ssize_t slot = slot_of(&self.ring.storage, key)
        return NULL if slot < 0 else row_at(&self.ring.storage, slot)

    cdef bint leads_to(self, char* row, char** arrays, Py_ssize_t env) noexcept nogil:
        """Whether the row's next_obs is the observation with which `arrays` begins."""
        if self.frames is not None:
            return self.frames.equals((<int64_t*>self.field(row, 1))[self.stack - 1], arrays, env)
        cdef Py_ssize_t i, nbytes
        for i in range(self.leaves):
            nbytes = self.ring.storage.columns[i].nbytes
            if memcmp(self.field(row, self.leaves + i), arrays[i] + env * nbytes, nbytes):
                return False
        return True

    cdef bint continues(self, char** arrays, Py_ssize_t env) noexcept nogil:
        """Whether obs is the last next_obs of an open episode, which has shared frames or n-step rows."""
        if self.frames is not None:
            return self.frames.equals(integers(self.episode_frames)[(env + 1) * self.stack - 1], arrays, env)
        cdef char* last = self.row_of(integers(self.episode_keys)[env * (self.n_step - 1)])
        return last != NULL and self.leads_to(last, arrays, env)

    cdef void add_step(self, char** arrays, Py_ssize_t env) noexcept nogil:
        cdef Storage* storage = &self.ring.storage
        cdef char** step = arrays + 2 * self.leaves
        cdef Py_ssize_t rest = 2 * self.stored_leaves, extras = rest + STANDARD
        cdef bint linked = self.n_step > 1 or self.frames is not None
        if linked and integers(self.episode_steps)[env] > 0 and not self.continues(arrays, env):
            self.end_episode(env)  # a reset that no flag announced, or another actor's step
        cdef bint evicts = storage.size == storage.capacity
        cdef Py_ssize_t slot = next_slot(storage, &self.ring.rng)
        cdef char* row = row_at(storage, slot)
        if self.frames is None:
            pack_row(row, env, storage.columns, arrays, rest)
        else:
            if evicts:
                self.frames.decref(<int64_t*>self.field(row, 0))
                self.frames.decref(<int64_t*>self.field(row, 1))
            self.share_frames(row, arrays, env)
        pack_row(row, env, storage.columns + rest, step, DISCOUNT)
        (<float*>self.field(row, rest + DISCOUNT))[0] = <float>self.gamma
        pack_row(row, env, storage.columns + extras, step + STANDARD, storage.width - extras)
        if self.n_step > 1:
            self.update_n_step(row, env)
        if self.sampler is not None:
            self.sampler.on_write(slot)
        integers(self.episode_steps)[env] += 1
        integers(self.episode_ends)[env] = 0
        if step[TERMINATED][env] or step[TRUNCATED][env]:
            self.end_episode(env)
            integers(self.episode_ends)[env] = storage.first_key + storage.seen

    cdef void share_frames(self, char* row, char** arrays, Py_ssize_t env) noexcept nogil:
        """Give the row its two stacks."""
        cdef Py_ssize_t i, depth = self.stack
        cdef int64_t* stack = integers(self.episode_frames) + env * depth
        cdef int64_t frame
        if integers(self.episode_steps)[env] == 0:
            frame = self.frames.store(arrays, env)
            for i in range(depth):
                stack[i] = frame
            self.frames.incref(stack)
        # The row's obs takes over the references of the episode's stack, which then moves on by one frame.
        copy_bytes(self.field(row, 0), <char*>stack, 8 * depth)
        memmove(stack, stack + 1, 8 * (depth - 1))
        stack[depth - 1] = self.frames.store(arrays + self.leaves, env)
        self.frames.incref(stack)
        copy_bytes(self.field(row, 1), <char*>stack, 8 * depth)
        self.frames.incref(stack)

    cdef void update_n_step(self, char* newest, Py_ssize_t env) noexcept nogil:
        """Extend the episode's earlier rows by the newest step."""
        cdef const Storage* storage = &self.ring.storage
        cdef Py_ssize_t back, i, column, rest = 2 * self.stored_leaves
        cdef int64_t* keys = integers(self.episode_keys) + env * (self.n_step - 1)
        cdef Py_ssize_t earlier = min(integers(self.episode_steps)[env], self.n_step - 1)
        cdef double reward = (<float*>self.field(newest, rest + REWARD))[0], discount = self.gamma
        cdef char* row
        for back in range(earlier):
            row = self.row_of(keys[back])
            if row == NULL or row == newest:
                break
            (<float*>self.field(row, rest + REWARD))[0] += discount * reward
            discount *= self.gamma
            (<float*>self.field(row, rest + DISCOUNT))[0] = <float>discount
            self.field(row, rest + TERMINATED)[0] = self.field(newest, rest + TERMINATED)[0]
            if self.frames is not None:
                self.frames.incref(<int64_t*>self.field(newest, 1))
                self.frames.decref(<int64_t*>self.field(row, 1))
            for i in range(cnp.PyArray_DIM(self.next_columns, 0)):
                column = integers(self.next_columns)[i]
                copy_bytes(self.field(row, column), self.field(newest, column),
                           storage.columns[column].nbytes)
        memmove(keys + 1, keys, 8 * min(earlier, self.n_step - 2))
        keys[0] = storage.first_key + storage.seen - 1

    cdef void end_episode(self, Py_ssize_t env) noexcept nogil:
        if self.frames is not None and integers(self.episode_steps)[env] > 0:
            self.frames.decref(integers(self.episode_frames) + env * self.stack)
        integers(self.episode_steps)[env] = 0

    def count_references(self, Py_ssize_t frames):
        """Take the first `frames` as written through their columns, with every stack's indices below that."""
        cdef Py_ssize_t i
        self.frames.reset(frames)
        for i in range(self.ring.storage.size):
            self.frames.incref(<int64_t*>self.field(row_at(&self.ring.storage, i), 0))
            self.frames.incref(<int64_t*>self.field(row_at(&self.ring.storage, i), 1))
        for i in range(max(self.num_envs, 1)):
            if integers(self.episode_steps)[i] > 0:
                self.frames.incref(integers(self.episode_frames) + i * self.stack)


cdef class ReplayFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public TransitionWriter _step_writer

    def add(self, obs=MISSING, action=MISSING, reward=MISSING, next_obs=MISSING, terminated=MISSING,
            truncated=MISSING, *, valid=None, **extras):
        """Store one step: of one environment, or with `num_envs` of each, along a leading axis.

        Args:
            obs: The observation in which `action` was taken; one frame, even with `frame_stack`. Unless it
                is the environment's last `next_obs`, it begins a new episode.
            action: A member of the action space.
            reward: A finite number.
            next_obs: The observation that followed. At an episode's end it is the final observation, not the
                first of the next episode.
            terminated: Whether `next_obs` is terminal.
            truncated: Whether the episode was cut short, as by a time limit.
            valid: False for an environment that only reset on this step. Nothing is stored for it, and its
                next step begins a new episode. With `autoreset`, the buffer finds these itself.
            **extras: A value for each of `extra_fields`.
        """
        cdef TransitionWriter writer = self._step_writer
        if writer is None:
            raise RuntimeError("The buffer was never initialised.")
        if (obs is MISSING or action is MISSING or reward is MISSING or next_obs is MISSING
                or terminated is MISSING or truncated is MISSING):
            raise arguments.wrong_arguments(
                ReplayFront.add, (obs, action, reward, next_obs, terminated, truncated), extras,
                writer.inputs.names[2 * writer.leaves + STANDARD:],
            )
        cdef PyObject* plain[6]
        cdef Py_ssize_t standard = 2 * writer.leaves + STANDARD
        cdef tuple values
        if writer.flatten is None and writer.inputs.width == standard and not extras:
            plain[:] = [<PyObject*>obs, <PyObject*>next_obs, <PyObject*>action, <PyObject*>reward,
                        <PyObject*>terminated, <PyObject*>truncated]
            writer.add(plain, valid)
            return
        if writer.flatten is None:
            values = (obs, next_obs, action, reward, terminated, truncated)
        else:
            values = (*writer.flatten("obs", obs), *writer.flatten("next_obs", next_obs), action, reward,
                      terminated, truncated)
        values = writer.inputs.ordered(values, extras)
        writer.add(PySequence_Fast_ITEMS(values), valid)


arguments.hide_defaults(ReplayFront.add)
