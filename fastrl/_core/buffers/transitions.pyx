"""Replay transitions on the ring: several environments, n-step returns, shared frames and priorities.

A row is complete at every moment. A step is written at once as a one-step transition, and then folded into
the up to n - 1 earlier rows of its episode. Sampling therefore never looks at neighbouring rows, and knows
nothing of episode boundaries or the wrap-around.
"""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.memory import allocate

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t
from libc.string cimport memmove

from fastrl._core.buffers.copy cimport Column, copy_bytes
from fastrl._core.buffers.frames cimport Frames
from fastrl._core.buffers.layout cimport ONE_ROW, Layout
from fastrl._core.buffers.priorities cimport Priorities
from fastrl._core.buffers.ring cimport Ring, integers
from fastrl._core.checks cimport as_flags, check_dims

cnp.import_array()

# After its observations, a step's values and a stored row both go on with these, and then the extra fields.
cdef enum:
    ACTION, REWARD, TERMINATED, TRUNCATED
    DISCOUNT = 3  # a row has it in place of TRUNCATED
    STANDARD = 4


cdef class Transitions:
    """The state of a replay buffer.

    `inputs` describes the values of one step, `ring` the stored rows and `outputs` a batch. Each begins with
    the leaves of obs and then those of next_obs. With shared frames a row has, in place of each of those two,
    the numbers of the `stack` frames that make it up.

    For the episode under way in each environment, `episode_steps` counts its steps so far, `episode_keys` has
    the keys of its last n - 1 rows, newest first, and `episode_frames` its newest frame stack.
    """

    cdef readonly Ring ring
    cdef readonly Frames frames
    cdef readonly Priorities priorities
    cdef readonly Layout inputs, outputs
    cdef readonly cnp.ndarray episode_steps, episode_keys, episode_frames
    cdef Py_ssize_t leaves, stored_leaves, num_envs, n_step, stack
    cdef double gamma
    cdef object flatten

    def __cinit__(self, capacity, obs, next_obs, action, extras, *, flatten, num_envs, n_step,
                  double gamma, bint shared, stack, prioritization, seed):
        """`flatten(name, value)` gives the leaves of a Dict or Tuple observation; None for an array."""
        self.leaves, self.flatten = len(obs), flatten
        self.n_step, self.gamma, self.stack = n_step, gamma, stack
        self.num_envs = ONE_ROW if num_envs is None else num_envs
        envs = num_envs or 1
        real, flag, integer = np.dtype(np.float32), np.dtype(np.bool_), np.dtype(np.int64)
        terminated, truncated = Field("terminated", (), flag), Field("truncated", (), flag)
        step = [action, Field("reward", (), real, "finite"), terminated, truncated, *extras]
        rest = [action._replace(name="actions"), Field("rewards", (), real), terminated]
        rest += [Field("discounts", (), real, "non-negative"), *extras]
        self.inputs = Layout([*obs, *next_obs, *step])

        stored = shown = [*obs, *next_obs]
        if shared:
            stored = [Field("obs", (stack,), integer), Field("next_obs", (stack,), integer)]
            # Each step stores two frames at most; each environment's oldest and newest stack outlive theirs.
            self.frames = Frames(obs, capacity, capacity + 2 * envs * stack + 2, f"capacity {capacity}")
        if stack > 1:
            shown = [field._replace(shape=(stack, *field.shape), bounds=None) for field in shown]
        self.stored_leaves = len(stored) // 2
        self.ring = Ring([*stored, *rest], capacity, seed=seed)
        if prioritization is not None:
            self.priorities = Priorities(self.ring, *prioritization)
            rest += [Field("weights", (), real), Field("keys", (), integer)]
        self.outputs = Layout([*shown, *rest])
        self.episode_steps, self.episode_keys, self.episode_frames = [
            allocate(f"num_envs {envs}", 8 * envs * width).view(np.int64).reshape(envs, width)
            for width in (1, n_step - 1, stack if shared else 0)
        ]

    cdef int add(self, PyObject** values, valid) except -1:
        cdef Py_ssize_t env, envs = self.num_envs
        cdef const char* flags = NULL
        if valid is not None:
            valid = as_flags("valid", valid)
            check_dims("valid", valid, envs != ONE_ROW, <cnp.npy_intp*>&envs)
            flags = cnp.PyArray_BYTES(valid)
        _staged = self.ring.stage(self.inputs, values, envs, flags)
        for env in range(max(envs, 1)):
            if flags == NULL or flags[env]:
                self.add_step(env)
            else:
                self.end_episode(env)
        return 0

    cdef inline char* field(self, char* row, Py_ssize_t index) noexcept:
        return row + self.ring.layout.columns[index].offset

    cdef inline void put(self, char* row, Py_ssize_t index, const Column* source, Py_ssize_t env) noexcept:
        copy_bytes(self.field(row, index), source.array + env * source.nbytes, source.nbytes)

    cdef void add_step(self, Py_ssize_t env) noexcept:
        cdef const Column* step = self.inputs.columns + 2 * self.leaves
        cdef Py_ssize_t i, rest = 2 * self.stored_leaves
        cdef bint replaces = self.ring.size == self.ring.capacity
        cdef Py_ssize_t slot = self.ring.claim()
        cdef char* row = self.ring.rows + slot * self.ring.layout.stride
        if self.frames is None:
            for i in range(rest):
                self.put(row, i, self.inputs.columns + i, env)
        else:
            if replaces:
                self.frames.drop(<int64_t*>self.field(row, 0), self.stack)
                self.frames.drop(<int64_t*>self.field(row, 1), self.stack)
            self.share_frames(row, env)
        for i in range(self.ring.layout.width - rest):
            self.put(row, rest + i, step + i, env)
        (<float*>self.field(row, rest + DISCOUNT))[0] = <float>self.gamma
        if self.n_step > 1:
            self.fold_into_earlier(row, env)
        if self.priorities is not None:
            self.priorities.admit(slot)
        integers(self.episode_steps)[env] += 1
        if step[TERMINATED].array[env] or step[TRUNCATED].array[env]:
            self.end_episode(env)

    cdef void share_frames(self, char* row, Py_ssize_t env) noexcept:
        """Give the row its two stacks. An obs that is not the last step's next_obs starts a new stack."""
        cdef Py_ssize_t i, depth = self.stack
        cdef int64_t* stack = integers(self.episode_frames) + env * depth
        cdef bint under_way = integers(self.episode_steps)[env] > 0
        cdef int64_t frame
        if not (under_way and self.frames.equals(stack[depth - 1], self.inputs.columns, env)):
            if under_way:
                self.frames.drop(stack, depth)
            frame = self.frames.store(self.inputs.columns, env)
            for i in range(depth):
                stack[i] = frame
            self.frames.hold(stack, depth)
        # The row's obs takes over the references of the episode's stack, which then moves on by one frame.
        copy_bytes(self.field(row, 0), <char*>stack, 8 * depth)
        memmove(stack, stack + 1, 8 * (depth - 1))
        stack[depth - 1] = self.frames.store(self.inputs.columns + self.leaves, env)
        self.frames.hold(stack, depth)
        copy_bytes(self.field(row, 1), <char*>stack, 8 * depth)
        self.frames.hold(stack, depth)

    cdef void fold_into_earlier(self, char* newest, Py_ssize_t env) noexcept:
        cdef Py_ssize_t back, i, slot, rest = 2 * self.stored_leaves
        cdef int64_t* keys = integers(self.episode_keys) + env * (self.n_step - 1)
        cdef Py_ssize_t earlier = min(integers(self.episode_steps)[env], self.n_step - 1)
        cdef double reward = (<float*>self.field(newest, rest + REWARD))[0], discount = self.gamma
        cdef char* row
        for back in range(earlier):
            slot = self.ring.slot_of(keys[back])
            row = self.ring.rows + max(slot, 0) * self.ring.layout.stride
            if slot < 0 or row == newest:
                break
            (<float*>self.field(row, rest + REWARD))[0] += discount * reward
            discount *= self.gamma
            (<float*>self.field(row, rest + DISCOUNT))[0] = <float>discount
            self.field(row, rest + TERMINATED)[0] = self.field(newest, rest + TERMINATED)[0]
            if self.frames is not None:
                self.frames.hold(<int64_t*>self.field(newest, 1), self.stack)
                self.frames.drop(<int64_t*>self.field(row, 1), self.stack)
            for i in range(self.stored_leaves, rest):
                copy_bytes(self.field(row, i), self.field(newest, i), self.ring.layout.columns[i].nbytes)
        memmove(keys + 1, keys, 8 * min(earlier, self.n_step - 2))
        keys[0] = self.ring.first_key + self.ring.seen - 1

    cdef void end_episode(self, Py_ssize_t env) noexcept:
        if self.frames is not None and integers(self.episode_steps)[env] > 0:
            self.frames.drop(integers(self.episode_frames) + env * self.stack, self.stack)
        integers(self.episode_steps)[env] = 0

    def sample(self, Py_ssize_t count, bint replace, out, double beta=0):
        """One array for each field of `outputs`. `out` is None or has one entry for each."""
        cdef Ring ring = self.ring
        if count > self.outputs.stretch and not ring.held_here():
            with ring:
                return self.sample(count, replace, out, beta)
        cdef Py_ssize_t leaves = self.leaves, width = self.outputs.width - 2 * (self.priorities is not None)
        cdef list arrays = self.outputs.results(count, out)
        cdef list stored = arrays[:width], obs = None, next_obs = None
        slots = ring.new_slots(count)
        space = ring.draw_space(count, replace) if self.priorities is None else ring.new_slots(count)
        if self.frames is not None:
            obs, next_obs = arrays[:leaves], arrays[leaves:2 * leaves]
            stored[:2 * leaves] = [ring.layout.result(0, count, None), ring.layout.result(1, count, None)]

        if self.priorities is None:
            ring.draw(slots, space)
        else:
            self.priorities.draw(slots, space, beta, arrays[width], arrays[width + 1])
        ring.gather(slots, stored)
        cdef Py_ssize_t start, stop = 0
        while self.frames is not None and stop < count * self.stack:
            start, stop = stop, min(stop + self.frames.ring.layout.stretch, count * self.stack)
            self.frames.gather(stored[0], stored[1], obs, next_obs, start, stop)
            ring.pause()
        return arrays

    def count_references(self, Py_ssize_t used):
        """Take frames [0, used) as written through their views, with every stack's numbers in that range."""
        cdef Py_ssize_t i
        cdef char* row
        self.frames.reset(used)
        for i in range(self.ring.size):
            row = self.ring.rows + i * self.ring.layout.stride
            self.frames.hold(<int64_t*>self.field(row, 0), self.stack)
            self.frames.hold(<int64_t*>self.field(row, 1), self.stack)
        for i in range(max(self.num_envs, 1)):
            if integers(self.episode_steps)[i] > 0:
                self.frames.hold(integers(self.episode_frames) + i * self.stack, self.stack)


cdef class ReplayFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public Transitions _transitions

    def add(self, obs, action, reward, next_obs, terminated, truncated, *, valid=None, **extras):
        """Store one step: of one environment, or with `num_envs` of each, along a leading axis.

        Args:
            obs: The observation in which `action` was taken; one frame, even with `frame_stack`.
            action: A member of the action space.
            reward: A finite number.
            next_obs: The observation that followed. At an episode's end it is the final observation, not the
                first of the next episode.
            terminated: Whether `next_obs` is terminal.
            truncated: Whether the episode was cut short, as by a time limit.
            valid: False for an environment that only reset on this step. Nothing is stored for it, and its
                next step begins a new episode.
            **extras: A value for each of `extra_fields`.
        """
        cdef Transitions store = self._transitions
        if store is None:
            raise RuntimeError("The buffer was never initialised.")
        cdef PyObject* plain[6]
        cdef Py_ssize_t standard = 2 * store.leaves + STANDARD
        cdef tuple values
        if store.flatten is None and store.inputs.width == standard and not extras:
            plain[:] = [<PyObject*>obs, <PyObject*>next_obs, <PyObject*>action, <PyObject*>reward,
                        <PyObject*>terminated, <PyObject*>truncated]
            store.add(plain, valid)
            return
        if store.flatten is None:
            values = (obs, next_obs, action, reward, terminated, truncated)
        else:
            values = (*store.flatten("obs", obs), *store.flatten("next_obs", next_obs), action, reward,
                      terminated, truncated)
        values = store.inputs.ordered(values, extras)
        store.add(PySequence_Fast_ITEMS(values), valid)
