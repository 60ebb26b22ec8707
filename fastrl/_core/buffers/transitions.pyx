"""The writer of replay buffers: several environments, n-step returns and shared frames.

A row is complete at every moment. A step is written at once as a one-step transition, and then folded into
the up to n - 1 earlier rows of its episode. Sampling therefore never looks at neighbouring rows, and knows
nothing of episode boundaries or the wrap-around.
"""

from math import prod

import numpy as np

from fastrl._core.buffers import arguments
from fastrl._core.buffers.field import Field
from fastrl._core.buffers.shared_ring import new_ring

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport fabsf, isinf
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memmove

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport ONE_ROW, Layout, Scratch, integers
from fastrl._core.buffers.mapping cimport remember
from fastrl._core.buffers.priorities cimport PrioritizedSampler, as_priorities
from fastrl._core.buffers.resets cimport (
    SKIPPED,
    UNKNOWN,
    refuse_reset_step,
    reset_steps_of,
    step_flags,
    without_resets,
)
from fastrl._core.buffers.ring cimport begin_row, end_row, wait_to_write
from fastrl._core.buffers.storage cimport (
    Column,
    Storage,
    copy_bytes,
    pack_row,
    row_at,
    scatter_rows,
    slot_of,
)

cnp.import_array()

cdef enum:
    RUN = 256  # rows, which stay in the cache from one group of fields to the next

cdef float HUGE_REWARD = 1e31  # less is under half the spacing of the largest float32s, so overflows no sum
cdef object MISSING = arguments.MISSING


@cython.final
cdef class TransitionWriter:
    """Turns steps into the rows of a ring that it lays out, and tells `sampler` of each, if there is one.

    `inputs` describes the values of one step. Like a batch, it begins with the leaves of obs and of next_obs,
    each of which has `frames_given` frames.

    For the current episode of each environment, `episode_steps` counts its steps so far, `episode_keys` has
    the keys of its `recent` last rows, newest first, and `episode_frames` its newest frame stack.
    `episode_ends` is 1 + the key of the environment's last step if that ended an episode, and otherwise 0.

    `next_columns` lists the columns that an n-step row takes from its last step: next_obs, and the extra
    fields whose names start with "next_".

    With `marks_episodes`, a row ends with its environment and with whether it is its episode's first.
    """

    def __cinit__(self, capacity, obs, next_obs, actions, extras, *, flatten_obs, flatten_action,
                  tuple reward_shape, num_envs, n_step, double gamma, bint shared, stack, bint stacked,
                  bint marks_episodes, autoreset, seed, files=None, bint prioritized=False):
        """A `flatten(name, value)` gives the leaves of a Dict or a Tuple, and is None for an array.

        The fields of `actions` are named as in a batch. With `stacked`, those of obs have the stack's axis.
        """
        self.leaves, self.stored_leaves = len(obs), 1 if shared else len(obs)
        self.reward_at = 2 * self.leaves + len(actions)
        self.stored_reward_at = 2 * self.stored_leaves + len(actions)
        self.rewards, self.extras = prod(reward_shape), len(extras)
        self.flatten_obs, self.flatten_action = flatten_obs, flatten_action
        self.n_step, self.gamma, self.stack, self.frames_given = n_step, gamma, stack, stack if stacked else 1
        self.marks_episodes, self.recent = marks_episodes, max(n_step - 1, marks_episodes)
        self.linked = shared or self.recent
        self.plain = flatten_obs is None and flatten_action is None and not extras
        self.num_envs = ONE_ROW if num_envs is None else num_envs
        self.reset_steps = reset_steps_of(autoreset)
        envs = num_envs or 1
        real, flag = np.dtype(np.float32), np.dtype(np.bool_)
        terminated, truncated = Field("terminated", (), flag), Field("truncated", (), flag)
        action = [field._replace(name=field.name.replace("actions", "action", 1)) for field in actions]
        reward = Field("reward", reward_shape, real, "finite")
        both = [*obs, *next_obs]
        self.inputs = Layout([*both, *action, reward, terminated, truncated, *extras])
        rest = [*actions, Field("rewards", reward_shape, real), terminated]
        rest += [Field("discounts", (), real, "non-negative"), *extras]
        if marks_episodes:
            numbers = np.array([0, min(envs, 2**62) - 1])
            rest += [Field("episode.env", (), np.dtype(np.int64), bounds=numbers)]
            rest += [Field("episode.first", (), flag)]
        if shared:
            # A step stores at most its two observations; each environment's oldest and newest stack
            # outlive theirs.
            spare = (2 * self.frames_given - 1) * capacity + 2 * envs * stack + 2 * self.frames_given
            frame = [field._replace(shape=field.shape[stacked:], bounds=None) for field in obs]
            self.frames = FramePool(frame, stack, capacity, spare, f"capacity {capacity}", files)
        if stack > 1 and not stacked:
            both = [field._replace(shape=(stack, *field.shape), bounds=None) for field in both]
        self.ring = new_ring(
            [*both, *rest], capacity, seed=seed, frames=self.frames, files=files,
            linked=self.linked or prioritized,
        )
        names = self.ring.layout.names
        self.next_columns = np.flatnonzero([name.startswith("next_") for name in names]).astype(np.int64)
        self.episode_steps, self.episode_keys, self.episode_frames, self.episode_ends = [
            self.ring.allocate(f"episode_{name}", (envs, width), np.int64, f"num_envs {envs}")
            for name, width in [("steps", 1), ("keys", self.recent), ("frames", stack * shared), ("ends", 1)]
        ]
        self.ring.plan_changes(4, 8 * (2 + self.recent + stack))
        self.ring.plan_changes(n_step - 1, (n_step - 1) * self.ring.storage.stride)
        if shared:
            self.ring.plan_changes(2 * self.frames_given, 2 * self.frames_given * self.frames.storage.stride)

    cdef Py_ssize_t envs_in(self, Py_ssize_t env) except -2:
        """The length of the axis N, or ONE_ROW, in a call for this environment or for EVERY_ENV."""
        if not EVERY_ENV <= env < max(self.num_envs, 1):
            raise ValueError(f"env must be below {max(self.num_envs, 1)}, got {env}.")
        return self.num_envs if env == EVERY_ENV else ONE_ROW

    cdef int wait_to_add(self, Py_ssize_t frames) except -1:
        """`wait_to_write`, with room on the disk for so many more shared frames."""
        wait_to_write(self.ring)
        if self.ring.journal != NULL and self.frames is not None:
            while self.frames.make_room(frames):
                wait_to_write(self.ring)
        return 0

    cdef int add_quickly(self, PyObject** values) except -1:
        """The commonest case of `add`: one environment within an episode. Returns 0 for any other."""
        if self.num_envs != ONE_ROW or self.frames_given > 1 or self.ring.journal != NULL:
            return 0
        if integers(self.episode_ends)[0]:
            return 0
        cdef Scratch scratch
        _owner = self.inputs.stage(values, ONE_ROW, NULL, &scratch)
        wait_to_write(self.ring)
        if self.n_step > 1 and self.is_huge(scratch.arrays, 0, 1):
            return 0
        self.add_entry(scratch.arrays, 0, 0)
        return 1

    cdef int add(self, PyObject** values, valid, priority, Py_ssize_t env) except -1:
        cdef Py_ssize_t i, envs = self.envs_in(env), count = max(envs, 1), first_env = max(env, 0)
        cdef PyObject** step = values + self.reward_at
        cdef int64_t* ends = integers(self.episode_ends) + first_env
        cdef bint may_be_reset = valid is None and self.reset_steps == UNKNOWN
        cdef Scratch scratch
        if self.ring.mapping is not None:
            wait_to_write(self.ring)  # before the file is read
        if valid is not None:
            valid = step_flags("valid", valid, envs)
        cdef bint skips = self.reset_steps == SKIPPED
        if skips and envs == ONE_ROW and ends[0]:  # or else it was reset by hand
            _owner = self.inputs.read(values, envs, &scratch)
            skips = not self.starts_elsewhere(scratch.arrays, 0, first_env)
        if skips:
            valid = without_resets(valid, ends, <object>step[TERMINATED], <object>step[TRUNCATED], envs)
        cdef const char* flags = NULL if valid is None else cnp.PyArray_BYTES(<cnp.ndarray>valid)
        _owner = self.inputs.stage(values, envs, flags, &scratch)
        if priority is not None:
            priority = as_priorities("priority", priority, () if envs == ONE_ROW else (envs,), flags)
        self.wait_to_add(2 * self.frames_given * count)
        cdef bint huge = self.n_step > 1 and self.is_huge(scratch.arrays, 0, count)
        cdef bint checks_all = huge or self.frames_given > 1
        for i in range(count):
            if not (ends[i] or checks_all) or (flags != NULL and not flags[i]):
                continue
            if may_be_reset and self.looks_like_reset(scratch.arrays, i, first_env + i, envs == ONE_ROW):
                refuse_reset_step(first_env + i)
            if huge:
                self.check_returns(scratch.arrays, i, first_env + i)
            if self.frames_given > 1:
                self.check_stack(scratch.arrays, i, "next_obs")
        if flags == NULL and priority is None and count > 1:
            self.add_entries(scratch.arrays, 0, count, 0, count)
            return 0
        for i in range(count):
            if flags == NULL or flags[i]:
                self.add_entry(scratch.arrays, i, first_env + i)
                if priority is not None:
                    self.set_priority((<double*>cnp.PyArray_DATA(<cnp.ndarray>priority))[i])
            else:
                self.end_episode(first_env + i)
                ends[i] = 0
        return 0

    cdef void set_priority(self, double priority) noexcept nogil:
        """Of the newest row, under a prioritized sampler."""
        cdef const Storage* storage = &self.ring.storage
        cdef int64_t slot = (storage.ptr or storage.capacity) - 1
        (<PrioritizedSampler>self.sampler).set_priorities(&slot, &priority, 1)

    cdef int check_stack(self, char** arrays, Py_ssize_t index, str name) except -1:
        """Within an episode, each frame that this refuses would be stored as often as it is shown."""
        cdef char** step = arrays + self.reward_at
        if step[TERMINATED][index] or step[TRUNCATED][index] or self.moves_on(arrays, index):
            return 0
        raise ValueError(
            f"With stacked=True, {name} must be the stack before it moved on by one frame, oldest first "
            "along the first axis, got other frames in a step that ends no episode."
        )

    cdef bint is_huge(self, char** arrays, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Whether a reward of these entries could make an n-step return infinite."""
        cdef const float* rewards = <float*>arrays[self.reward_at]
        cdef Py_ssize_t i
        cdef int huge = 0
        for i in range(start * self.rewards, stop * self.rewards):
            huge |= fabsf(rewards[i]) >= HUGE_REWARD
        return huge

    cdef bint is_idle(self, char** arrays, Py_ssize_t index) noexcept nogil:
        """Whether the step has no reward and no flag."""
        cdef char** step = arrays + self.reward_at
        cdef Py_ssize_t i
        for i in range(index * self.rewards, (index + 1) * self.rewards):
            if (<float*>step[REWARD])[i] != 0:
                return False
        return not step[TERMINATED][index] and not step[TRUNCATED][index]

    cdef bint starts_elsewhere(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil:
        """Whether obs is known to differ from the final observation of the episode that has just ended."""
        cdef char* last = self.row_of(integers(self.episode_ends)[env] - 1)
        return last != NULL and not self.leads_to(last, arrays, index)

    cdef bint looks_like_reset(self, char** arrays, Py_ssize_t index, Py_ssize_t env,
                               bint alone) noexcept nogil:
        """Whether the step starts from an episode's final observation, with no reward and no flag."""
        cdef char* last = self.row_of(integers(self.episode_ends)[env] - 1)
        if last == NULL or not self.is_idle(arrays, index) or not self.leads_to(last, arrays, index):
            return False
        if not alone:
            return True
        # A single environment is usually reset by hand, and may well start where a time limit left it, or
        # show one observation throughout.
        terminated = self.field(last, self.stored_reward_at + TERMINATED)[0]
        return terminated and not self.leads_to(last, arrays + self.leaves, index)

    cdef int check_returns(self, char** arrays, Py_ssize_t index, Py_ssize_t env) except -1:
        """Refuse a step with which `update_n_step` would make a return infinite."""
        cdef const int64_t* keys = integers(self.episode_keys) + env * self.recent
        cdef Py_ssize_t back, i, earlier = min(integers(self.episode_steps)[env], self.n_step - 1)
        cdef const float* rewards = <float*>arrays[self.reward_at] + index * self.rewards
        cdef double discount = self.gamma, total
        cdef char* row
        for back in range(earlier):
            row = self.row_of(keys[back])
            if row == NULL:
                break
            for i in range(self.rewards):
                total = (<float*>self.field(row, self.stored_reward_at))[i]
                if isinf(<float>(total + discount * rewards[i])) and self.continues(arrays, index, env):
                    raise ValueError(
                        f"reward must keep the n-step return within float32, got {rewards[i]:g}."
                    )
            discount *= self.gamma
        return 0

    cdef char* field(self, char* row, Py_ssize_t index) noexcept nogil:
        return row + self.ring.storage.columns[index].offset

    cdef char* row_of(self, int64_t key) noexcept nogil:
        """NULL if it is not stored."""
        cdef Py_ssize_t slot = slot_of(&self.ring.storage, key)
        return NULL if slot < 0 else row_at(&self.ring.storage, slot)

    cdef bint shows(self, const int64_t* stack, char** arrays, Py_ssize_t index) noexcept nogil:
        """Whether the stack ends with the frames of the observation with which `arrays` begins."""
        cdef Py_ssize_t i, given = self.frames_given
        if given == 1:
            return self.frames.equals(stack[self.stack - 1], arrays, index)
        for i in range(given):
            if not self.frames.equals(stack[self.stack - given + i], arrays, index * given + i):
                return False
        return True

    cdef bint leads_to(self, char* row, char** arrays, Py_ssize_t index) noexcept nogil:
        """Whether the row's next_obs is the observation with which `arrays` begins."""
        if self.frames is not None:
            return self.shows(<int64_t*>self.field(row, 1), arrays, index)
        cdef Py_ssize_t i, nbytes
        for i in range(self.leaves):
            nbytes = self.ring.storage.columns[i].nbytes
            if memcmp(self.field(row, self.leaves + i), arrays[i] + index * nbytes, nbytes):
                return False
        return True

    cdef bint continues(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil:
        """Whether obs is the last next_obs of an open episode of a `linked` writer."""
        if self.frames is not None:
            return self.shows(integers(self.episode_frames) + env * self.stack, arrays, index)
        cdef char* last = self.row_of(integers(self.episode_keys)[env * self.recent])
        return last != NULL and self.leads_to(last, arrays, index)

    cdef bint moves_on(self, char** arrays, Py_ssize_t index) noexcept nogil:
        """Whether next_obs, a whole stack, begins with all but the oldest frame of obs."""
        cdef Py_ssize_t i, at, frame
        for i in range(self.leaves):
            frame = self.frames.storage.columns[i].nbytes
            at = index * self.stack * frame
            if memcmp(arrays[i] + at + frame, arrays[self.leaves + i] + at, (self.stack - 1) * frame):
                return False
        return True

    cdef void add_step(self, char** arrays, Py_ssize_t env) noexcept nogil:
        self.add_entry(arrays, env, env)

    cdef void add_entry(self, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil:
        cdef Storage* storage = &self.ring.storage
        cdef char** step = arrays + self.reward_at
        cdef Py_ssize_t action = 2 * self.stored_leaves, reward = self.stored_reward_at
        cdef int64_t* steps = integers(self.episode_steps) + env
        cdef int64_t* keys
        cdef int64_t i, key
        if self.ring.journal != NULL:
            self.remember_episode(env)
        if self.linked and steps[0] > 0 and not self.continues(arrays, index, env):
            self.end_episode(env)  # a reset that no flag announced, or another actor's step
        cdef bint evicts = storage.size == storage.capacity
        cdef Py_ssize_t slot = begin_row(self.ring)
        if slot < 0:  # other processes are writing every row
            integers(self.episode_ends)[env] = NO_ROW * (step[TERMINATED][index] or step[TRUNCATED][index])
            return
        cdef char* row = row_at(storage, slot)
        if self.frames is None:
            pack_row(row, index, storage.columns, arrays, reward)
        else:
            if evicts:
                self.frames.decref(<int64_t*>self.field(row, 0))
                self.frames.decref(<int64_t*>self.field(row, 1))
            self.share_frames(row, arrays, index, env)
            pack_row(row, index, storage.columns + action, arrays + 2 * self.leaves, reward - action)
        cdef const Column* columns = storage.columns + reward
        cdef char terminated = step[TERMINATED][index], ended = terminated | step[TRUNCATED][index]
        if self.rewards == 1:
            (<float*>(row + columns[REWARD].offset))[0] = (<float*>step[REWARD])[index]
        else:
            pack_row(row, index, columns, step, 1)
        (<float*>(row + columns[DISCOUNT].offset))[0] = <float>self.gamma
        row[columns[TERMINATED].offset] = terminated
        pack_row(row, index, columns + STANDARD, step + STANDARD, self.extras)
        if self.recent:
            if self.marks_episodes:
                (<int64_t*>self.field(row, storage.width - 2))[0] = env
                self.field(row, storage.width - 1)[0] = steps[0] == 0
            self.update_n_step(row, env)
            keys = integers(self.episode_keys) + env * self.recent
            key = storage.first_key + storage.seen - 1
            for i in range(min(steps[0] + 1, self.recent)):
                keys[i], key = key, keys[i]
        if self.sampler is not None:
            self.sampler.on_write(slot)
        steps[0] += 1
        integers(self.episode_ends)[env] = 0
        if ended:
            self.end_episode(env)
            integers(self.episode_ends)[env] = storage.first_key + storage.seen
        end_row(self.ring, slot)

    cdef void remember_episode(self, Py_ssize_t env) noexcept nogil:
        cdef Py_ssize_t stack = 0 if self.frames is None else self.stack
        remember(self.ring.journal, integers(self.episode_steps) + env, 8)
        remember(self.ring.journal, integers(self.episode_ends) + env, 8)
        remember(self.ring.journal, integers(self.episode_keys) + env * self.recent, 8 * self.recent)
        remember(self.ring.journal, integers(self.episode_frames) + env * stack, 8 * stack)

    cdef void add_entries(self, char** arrays, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_env,
                          Py_ssize_t envs) noexcept nogil:
        """`add_entry` of each in [start, stop), where entry i is of environment `first_env + i % envs`."""
        cdef Py_ssize_t i, env = start % envs if start else 0, run, reward = self.reward_at
        if self.linked or self.sampler is not None or self.ring.mapping is not None or stop - start < 8:
            for i in range(start, stop):
                self.add_entry(arrays, i, first_env + env)
                env = env + 1 if env + 1 < envs else 0
            return

        # Rows that stand alone are copied a field at a time, and only each environment's last end matters.
        cdef Storage* storage = &self.ring.storage
        cdef char** step = arrays + reward
        cdef int64_t* steps = integers(self.episode_steps) + first_env
        cdef int64_t* ends = integers(self.episode_ends) + first_env
        cdef const char* terminated = step[TERMINATED]
        cdef const char* truncated = step[TRUNCATED]
        cdef Py_ssize_t last = max(start, stop - envs), since_end
        cdef int64_t first_end = storage.first_key + storage.seen + 1 - start
        env = last % envs if last else 0
        for last in range(last, stop):
            i, since_end = last, 0
            while i >= start and not (terminated[i] | truncated[i]):
                i, since_end = i - envs, since_end + 1
            steps[env] = since_end + (steps[env] if i < start else 0)
            ends[env] = first_end + last if i == last else 0
            env = env + 1 if env + 1 < envs else 0
        cdef char* rows
        cdef Py_ssize_t stride = storage.stride, discount = storage.columns[reward + DISCOUNT].offset
        cdef float gamma = <float>self.gamma
        while start < stop:
            run, rows = min(stop - start, storage.capacity - storage.ptr, RUN), row_at(storage, storage.ptr)
            scatter_rows(rows, stride, start, run, storage.columns, arrays, reward + DISCOUNT)
            scatter_rows(rows, stride, start, run, storage.columns + reward + STANDARD, step + STANDARD,
                         self.extras)
            for i in range(run):
                (<float*>(rows + i * stride + discount))[0] = gamma
            storage.seen += run
            storage.size = min(storage.size + run, storage.capacity)
            storage.ptr = storage.seen % storage.capacity
            start += run

    cdef void store_stack(self, int64_t* stack, char** arrays, Py_ssize_t index) noexcept nogil:
        """Fill a stack, as yet without references, from the observation with which `arrays` begins."""
        cdef Py_ssize_t i, first = index * self.frames_given
        stack[0] = self.frames.store(arrays, first)
        for i in range(1, self.stack):
            if self.frames_given == 1 or self.frames.equals(stack[i - 1], arrays, first + i):  # padding
                stack[i] = stack[i - 1]
            else:
                stack[i] = self.frames.store(arrays, first + i)

    cdef void share_frames(self, char* row, char** arrays, Py_ssize_t index, Py_ssize_t env) noexcept nogil:
        """Give the row its two stacks."""
        cdef Py_ssize_t depth = self.stack
        cdef int64_t* stack = integers(self.episode_frames) + env * depth
        cdef char** step = arrays + self.reward_at
        if integers(self.episode_steps)[env] == 0:
            self.store_stack(stack, arrays, index)
            self.frames.incref(stack)
        # The row's obs takes over the references of the episode's stack, which then moves on by one frame.
        copy_bytes(self.field(row, 0), <char*>stack, 8 * depth)
        cdef bint may_jump = self.frames_given > 1 and (step[TERMINATED][index] or step[TRUNCATED][index])
        if may_jump and not self.moves_on(arrays, index):  # such as to the next episode's first stack
            self.store_stack(stack, arrays + self.leaves, index)
        else:
            memmove(stack, stack + 1, 8 * (depth - 1))
            stack[depth - 1] = self.frames.store(arrays + self.leaves, (index + 1) * self.frames_given - 1)
        self.frames.incref(stack)
        copy_bytes(self.field(row, 1), <char*>stack, 8 * depth)
        self.frames.incref(stack)

    cdef void update_n_step(self, char* newest, Py_ssize_t env) noexcept nogil:
        """Extend the episode's earlier rows by the newest step."""
        cdef const Storage* storage = &self.ring.storage
        cdef Py_ssize_t back, i, column, reward = self.stored_reward_at
        cdef const int64_t* keys = integers(self.episode_keys) + env * self.recent
        cdef Py_ssize_t earlier = min(integers(self.episode_steps)[env], self.n_step - 1)
        cdef const float* rewards = <float*>self.field(newest, reward)
        cdef double discount = self.gamma
        cdef char* row
        for back in range(earlier):
            row = self.row_of(keys[back])
            if row == NULL or row == newest:
                break
            remember(self.ring.journal, row, storage.stride)
            if self.rewards == 1:
                (<float*>self.field(row, reward))[0] += discount * rewards[0]
            else:
                for i in range(self.rewards):
                    (<float*>self.field(row, reward))[i] += discount * rewards[i]
            discount *= self.gamma
            (<float*>self.field(row, reward + DISCOUNT))[0] = <float>discount
            self.field(row, reward + TERMINATED)[0] = self.field(newest, reward + TERMINATED)[0]
            if self.frames is not None:
                self.frames.incref(<int64_t*>self.field(newest, 1))
                self.frames.decref(<int64_t*>self.field(row, 1))
            for i in range(cnp.PyArray_DIM(self.next_columns, 0)):
                column = integers(self.next_columns)[i]
                copy_bytes(self.field(row, column), self.field(newest, column),
                           storage.columns[column].nbytes)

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
        self.frames.collect_free()

    def repair(self, bint writing):
        """Check what a file says of episodes and frames, and for a writer count the references again."""
        cdef Py_ssize_t i, stack = self.stack
        if not 0 <= self.episode_steps.min() <= self.episode_steps.max() < NO_ROW:
            raise ValueError("it has an episode of an impossible length")
        if self.frames is None:
            return
        cdef int64_t frames = self.frames.counts[0]
        cdef bint known = 0 <= frames <= self.frames.storage.capacity
        for i in range(self.ring.storage.size):
            known &= all_below(<int64_t*>self.field(row_at(&self.ring.storage, i), 0), stack, frames)
            known &= all_below(<int64_t*>self.field(row_at(&self.ring.storage, i), 1), stack, frames)
        for i in range(max(self.num_envs, 1)):
            if integers(self.episode_steps)[i] > 0:
                known &= all_below(integers(self.episode_frames) + i * stack, stack, frames)
        if not known:
            raise ValueError("it refers to frames that it does not have")
        if writing:
            self.count_references(frames)


cdef inline bint all_below(const int64_t* numbers, Py_ssize_t count, int64_t limit) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        if not 0 <= numbers[i] < limit:
            return False
    return True


cdef int add_arguments(TransitionWriter writer, Py_ssize_t env, tuple given, valid, dict extras) except -1:
    """`given` has the six arguments that every `add` takes."""
    if writer is None:
        raise RuntimeError("The buffer was never initialised.")
    priority = None
    if extras and isinstance(writer.sampler, PrioritizedSampler) and "priority" not in writer.inputs.names:
        priority = extras.pop("priority", None)
    obs, action, reward, next_obs, terminated, truncated = given
    if is_missing(obs, action, reward, next_obs, terminated, truncated):
        expected = writer.inputs.names[writer.reward_at + STANDARD:]
        raise arguments.wrong_arguments(ReplayFront.add, given, extras, expected)
    flatten_obs, flatten_action = writer.flatten_obs, writer.flatten_action
    cdef tuple values
    if flatten_obs is None and flatten_action is None:
        values = (obs, next_obs, action, reward, terminated, truncated)
    else:
        both = [obs, next_obs]
        if flatten_obs is not None:
            both = flatten_obs("obs", obs) + flatten_obs("next_obs", next_obs)
        actions = [action] if flatten_action is None else flatten_action("action", action)
        values = (*both, *actions, reward, terminated, truncated)
    values = writer.inputs.ordered(values, extras)
    return writer.add(PySequence_Fast_ITEMS(values), valid, priority, env)


cdef inline bint is_missing(a, b, c, d, e, f) noexcept:
    return a is MISSING or b is MISSING or c is MISSING or d is MISSING or e is MISSING or f is MISSING


cdef class ReplayFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public TransitionWriter _step_writer

    def add(self, obs=MISSING, action=MISSING, reward=MISSING, next_obs=MISSING, terminated=MISSING,
            truncated=MISSING, *, valid=None, **extras):
        """Store one step: of one environment, or with `num_envs` of each, along a leading axis.

        Args:
            obs: The observation in which `action` was taken; with `frame_stack` one frame, unless
                `stacked`. If it is not the environment's last `next_obs`, it begins a new episode.
            action: A member of the action space.
            reward: A finite number, or an array of `reward_shape`.
            next_obs: The observation that followed. At an episode's end it is the final observation, not the
                first of the next episode.
            terminated: Whether `next_obs` is terminal.
            truncated: Whether the episode was cut short, as by a time limit.
            valid: False for an environment that only reset on this step. Nothing is stored for it, and its
                next step begins a new episode. With `autoreset`, the buffer finds these itself.
            **extras: A value for each of `extra_fields`. A prioritized buffer also takes `priority`.
        """
        cdef TransitionWriter writer = self._step_writer
        cdef PyObject* values[6]
        if (writer is None or not writer.plain or extras
                or is_missing(obs, action, reward, next_obs, terminated, truncated)):
            add_arguments(writer, EVERY_ENV, (obs, action, reward, next_obs, terminated, truncated), valid,
                          extras)
            return
        values[:] = [<PyObject*>obs, <PyObject*>next_obs, <PyObject*>action, <PyObject*>reward,
                     <PyObject*>terminated, <PyObject*>truncated]
        if valid is not None or not writer.add_quickly(values):
            writer.add(values, valid, None, EVERY_ENV)

    def _add_to(self, Py_ssize_t env, /, obs=MISSING, action=MISSING, reward=MISSING, next_obs=MISSING,
                terminated=MISSING, truncated=MISSING, *, valid=None, **extras):
        add_arguments(self._step_writer, env, (obs, action, reward, next_obs, terminated, truncated), valid,
                      extras)

    def _end_episode(self, Py_ssize_t env, /):
        cdef TransitionWriter writer = self._step_writer
        if writer is None:
            raise RuntimeError("The buffer was never initialised.")
        writer.envs_in(env)
        wait_to_write(writer.ring)
        writer.end_episode(max(env, 0))


arguments.hide_defaults(ReplayFront.add)
