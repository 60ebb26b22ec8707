"""The writer of sequence buffers, which links each step to its environment's next.

All environments share one FIFO ring, in the order of arrival, so each may go at its own pace. A link points
to a newer row, which is replaced later: a window stays whole for as long as its first step is stored. That
step gets a weight in a sum tree once the window's last step has arrived, and loses it when it is replaced.
"""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.shared_ring import new_ring
from fastrl._core.checks import describe

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastrl._core.buffers.layout cimport ONE_ROW, Layout, Scratch, integers, point_at, reserve
from fastrl._core.buffers.mapping cimport Journal, remember
from fastrl._core.buffers.priorities cimport PrioritizedSampler, as_priorities, max_weight_of
from fastrl._core.buffers.ring cimport check_signals, commit, needs_lock, wait_to_write
from fastrl._core.buffers.storage cimport Column, Storage, append_rows, pack_row, row_at, slot_of
from fastrl._core.buffers.sum_tree cimport set_leaves
from fastrl._core.checks cimport as_dtype, as_flags, check_shape

cnp.import_array()

cdef enum:
    BLOCK = 128  # steps that are copied, and then linked while they are in the cache

cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef double[BLOCK] ZEROS


@cython.final
cdef class SequenceWriter:
    """Puts steps into a ring that it lays out, and keeps `starts` at the steps that start a window.

    After the user's fields, a row has `first`, `_env`, `_next` (see windows.h), `_starts` and, with `alpha`,
    `_priority`: the one that came with the step, or -1. `in_episode` is 1 for an environment whose episode is
    open. All else follows from `first`, `_env` and the priorities in `starts`, by `relink`.

    A run is as many steps of an environment as windows may span: an episode, or all if they cross. `runs` has
    the length of each current one, and `recent` the row numbers of its last `span` steps, which is how many
    a window needs. `totals` has the number of windows.
    """

    def __cinit__(self, capacity, fields, *, length, num_envs, str boundaries, alpha, double eps, seed,
                  files):
        flag, envs = np.dtype(np.bool_), num_envs or 1
        self.length, self.span = length, 1 if boundaries == "pad" else length
        self.num_envs = ONE_ROW if num_envs is None else num_envs
        self.crosses, self.prioritized = boundaries == "cross", alpha is not None
        self.inputs, self.ends = Layout(fields), Layout([Field("last", (), flag)])
        marks = [("first", flag), ("_env", np.int32), ("_next", np.uint32), ("_starts", flag)]
        marks += [("_priority", np.float32)] * self.prioritized
        stored = [*fields, *[Field(name, (), np.dtype(t)) for name, t in marks]]
        self.ring = new_ring(stored, capacity, seed=seed, files=files, linked=True)
        self.ring.plan_changes(8 + len(fields), 8 * 8)
        self.starts = PrioritizedSampler(self.ring, alpha or 0, eps)
        self.in_episode, self.runs, self.recent, self.totals = [
            self.ring.allocate(name, shape, INT64, f"num_envs {envs} by length {length}")
            for name, shape in [
                ("in_episode", (envs,)), ("runs", (envs,)), ("recent", (envs, self.span)), ("totals", (1,))
            ]
        ]

    @property
    def num_windows(self):
        if needs_lock(self.ring, False):
            with self.ring:
                return self.num_windows
        return integers(self.totals)[0]

    cdef int add(self, tuple values, last, priority, Py_ssize_t env) except -1:
        """A step of environment `env`, or with -1 of each."""
        cdef Py_ssize_t rows = self.num_envs if env < 0 else ONE_ROW, count = max(rows, 1)
        cdef Scratch scratch, ends
        cdef PyObject* flags = <PyObject*>last
        cdef const char* is_last = NULL
        _owner = self.inputs.stage(PySequence_Fast_ITEMS(values), rows, NULL, &scratch)
        if last is True and rows != ONE_ROW:
            last = np.ones(rows, np.bool_)
            flags = <PyObject*>last
        if last is not False:
            _ends_owner = self.ends.stage(&flags, rows, NULL, &ends)
            is_last = ends.arrays[0]
        if priority is not None:
            priority = checked_priorities(self, "priority", priority, () if rows == ONE_ROW else (rows,))
        return self.append(scratch.arrays, is_last, doubles(priority), count, max(env, 0), count)

    def add_to(self, Py_ssize_t env, tuple values not None, dict named not None, last, priority):
        self.add(self.inputs.ordered(values, named), last, priority, checked_env(self, env))

    def extend(self, env, tuple values not None, dict named not None, last, priorities):
        """Consecutive steps of environment `env`, or with None of each."""
        cdef tuple lead = (self.num_envs,) if env is None and self.num_envs != ONE_ROW else ()
        cdef Py_ssize_t envs = lead[0] if lead else 1, first_env = checked_env(self, env or 0)
        fields = self.inputs.fields
        values = self.inputs.ordered(values, named)
        arrays = [as_dtype(field.name, value, field.dtype) for field, value in zip(fields, values)]
        if arrays[0].ndim != 1 + len(lead) + len(fields[0].shape):
            expected = ", ".join(["steps", *map(str, lead + fields[0].shape)])
            raise ValueError(f"{fields[0].name} must have shape ({expected}), got {arrays[0].shape}.")
        lead = (len(arrays[0]), *lead)
        for field, array in zip(fields, arrays):
            check_shape(field.name, array, lead + field.shape)
        cdef Py_ssize_t count = len(arrays[0]) * envs
        values = tuple([array.reshape(count, *field.shape) for field, array in zip(fields, arrays)])
        cdef Scratch scratch
        _owner = self.inputs.stage(PySequence_Fast_ITEMS(values), count, NULL, &scratch)
        cdef const char* is_last = NULL
        if last is not None:
            last = as_flags("last", last)
            check_shape("last", last, lead)
            is_last = cnp.PyArray_BYTES(last)
        if priorities is not None:
            priorities = checked_priorities(self, "priorities", priorities, lead)
        with self.ring:
            self.append(scratch.arrays, is_last, doubles(priorities), count, first_env, envs)

    def end_episode(self, Py_ssize_t env):
        env = checked_env(self, env)
        wait_to_write(self.ring)
        integers(self.in_episode)[env] = 0

    cdef int append(self, char** values, const char* last, const double* priorities, Py_ssize_t count,
                    Py_ssize_t env, Py_ssize_t envs) except -1:
        """`count` checked steps, of the `envs` environments from `env` on in turn. NULL is for none given."""
        cdef Storage* storage = &self.ring.storage
        cdef int64_t* in_episode = integers(self.in_episode)
        cdef Py_ssize_t i, size, started, turn = 0, done = 0, width = self.inputs.width
        cdef char first[BLOCK]
        cdef int32_t owners[BLOCK]
        cdef float given[BLOCK]
        cdef int64_t slots[BLOCK]
        cdef Scratch scratch
        _owner = reserve(&scratch, width + PRIORITY + 1)
        cdef char** marks = scratch.arrays + width
        marks[FIRST], marks[ENV], marks[PRIORITY] = first, <char*>owners, <char*>given
        marks[NEXT] = marks[STARTS] = <char*>ZEROS
        wait_to_write(self.ring)
        while done < count:
            if done and turn == 0:
                check_signals(self.ring)
            size = min(<Py_ssize_t>BLOCK, count - done, storage.capacity)
            if turn + size > envs:  # end with a whole turn, for Ctrl-C
                size -= (turn + size) % envs
            if self.ring.journal != NULL:  # which has room for one step
                size = 1
                self.remember_step(env + turn)
            for i in range(size):
                first[i], owners[i] = not in_episode[env + turn], env + turn
                given[i] = -1 if priorities == NULL else priorities[done + i]
                in_episode[env + turn] = last == NULL or not last[done + i]
                turn = turn + 1 if turn + 1 < envs else 0
            for i in range(width):
                scratch.arrays[i] = values[i] + done * storage.columns[i].nbytes
            self.retire(size)
            append_rows(storage, &self.ring.rng, scratch.arrays, 0, size)
            started = 0
            for i in range(size):
                slots[started] = self.link(storage.seen - size + i, self.ring.journal)
                started += slots[started] >= 0
            self.weigh(slots, started)
            commit(self.ring)
            done += size
        return 0

    cdef void remember_step(self, Py_ssize_t env) noexcept nogil:
        """What a step changes, except the two earlier rows that `link` finds."""
        cdef const Storage* storage = &self.ring.storage
        cdef Journal* journal = self.ring.journal
        remember(journal, integers(self.in_episode) + env, 8)
        remember(journal, integers(self.runs) + env, 8)
        remember(journal, integers(self.totals), 8)
        if storage.size == storage.capacity:
            remember(journal, row_at(storage, storage.ptr), storage.stride)
            remember(journal, self.starts.tree.levels[0] + storage.ptr, 8)

    cdef void retire(self, Py_ssize_t count) noexcept nogil:
        """Drop the windows that start in the next `count` slots, at most a block."""
        cdef const Storage* storage = &self.ring.storage
        cdef int64_t slots[BLOCK]
        cdef Py_ssize_t _step, slot = storage.ptr, retired = 0
        for _step in range(count):
            slots[retired] = slot
            retired += slot < storage.size and mark(self, slot, STARTS)[0] != 0
            slot = slot + 1 if slot + 1 < storage.capacity else 0
        integers(self.totals)[0] -= retired
        set_leaves(&self.starts.tree, slots, ZEROS, retired)

    cdef Py_ssize_t link(self, int64_t number, Journal* journal) noexcept nogil:
        """Add a stored row to its run. Returns the slot that starts the window which it completes, or -1."""
        cdef const Storage* storage = &self.ring.storage
        cdef Py_ssize_t slot = slot_of(storage, storage.first_key + number)
        cdef Py_ssize_t env = (<int32_t*>mark(self, slot, ENV))[0]
        cdef uint64_t run = 0 if mark(self, slot, FIRST)[0] and not self.crosses else integers(self.runs)[env]
        cdef int64_t* recent = integers(self.recent) + env * self.span
        cdef Py_ssize_t at = run % <uint64_t>self.span
        cdef int64_t previous = recent[(at if at else self.span) - 1]
        slot = slot_of(storage, storage.first_key + previous) if run else -1
        if slot >= 0:
            remember(journal, mark(self, slot, NEXT), 4)
            (<uint32_t*>mark(self, slot, NEXT))[0] = number - previous
        remember(journal, recent + at, 8)
        recent[at], integers(self.runs)[env] = number, run + 1
        if run + 1 < <uint64_t>self.span:
            return -1
        slot = slot_of(storage, storage.first_key + recent[at + 1 if at + 1 < self.span else 0])
        if slot >= 0:
            remember(journal, mark(self, slot, STARTS), 1)
            remember(journal, self.starts.tree.levels[0] + slot, 8)
            mark(self, slot, STARTS)[0] = 1
            integers(self.totals)[0] += 1
        return slot

    cdef void weigh(self, int64_t* slots, Py_ssize_t count) noexcept nogil:
        """Give at most a block of new windows their priorities. Overwrites `slots`."""
        cdef double weights[BLOCK]
        cdef double priority
        cdef Py_ssize_t i, plain = 0
        for i in range(count):
            priority = (<float*>mark(self, slots[i], PRIORITY))[0] if self.prioritized else -1
            if 0 <= priority <= FLT_MAX:
                self.starts.set_priorities(slots + i, &priority, 1)
            else:
                slots[plain], weights[plain] = slots[i], max_weight_of(self.starts)
                plain += 1
        set_leaves(&self.starts.tree, slots, weights, plain)

    def relink(self):
        """Work everything out again, after a locked ring's rows and their weights were written directly."""
        cdef const Storage* storage = &self.ring.storage
        cdef double* weights = self.starts.tree.levels[0]
        cdef Py_ssize_t slot, env, envs = max(self.num_envs, 1)
        cdef int64_t number
        for slot in range(storage.size):
            env = (<int32_t*>mark(self, slot, ENV))[0]
            if not 0 <= env < envs:
                raise ValueError(f"Each step's environment must be below {envs}, got {env}.")
            (<uint32_t*>mark(self, slot, NEXT))[0] = mark(self, slot, STARTS)[0] = 0
        memset(integers(self.runs), 0, 8 * envs)
        integers(self.totals)[0] = 0
        for number in range(storage.seen - storage.size, storage.seen):
            self.link(number, NULL)
            if number & 0xFFFFF == 0:
                check_signals(self.ring)
        for slot in range(storage.size):
            weights[slot] = mark(self, slot, STARTS)[0] * (weights[slot] if self.prioritized else 1)
        self.starts.rebuild()

    def repair(self):
        """Check what a file holds. No link can lead outside the ring, so the rows need not be read."""
        if not 0 <= self.recent.min() <= self.recent.max() <= self.ring.seen:
            raise ValueError("it refers to steps that it never had")
        self.starts.repair()

    def update(self, keys, dict named not None):
        """Overwrite fields of the steps with these keys, and return how many of those are still stored."""
        names = self.inputs.names
        if not named or not set(named) <= set(names):
            came = describe(list(named))
            raise TypeError(f"update() takes some of the fields {', '.join(names)}, got {came}.")
        cdef cnp.ndarray slots = np.array(as_dtype("keys", keys, INT64))
        cdef Py_ssize_t i, index, count = cnp.PyArray_SIZE(slots)
        arrays, indices = [], [names.index(name) for name in named]
        for index, value in zip(indices, named.values()):
            field = self.inputs.fields[index]
            value = as_dtype(field.name, value, field.dtype)
            check_shape(field.name, value, (<object>slots).shape + field.shape)
            arrays.append(self.inputs.checked(index, value.reshape(count, *field.shape), None))
        cdef Scratch scratch
        cdef Py_ssize_t width = len(arrays)
        _owner = reserve(&scratch, 3 * width)
        point_at(arrays, scratch.arrays)
        cdef const Storage* storage = &self.ring.storage
        cdef Column* chosen = <Column*>(scratch.arrays + width)
        for i, index in enumerate(indices):
            chosen[i] = storage.columns[index]
        wait_to_write(self.ring)
        cdef Py_ssize_t stored = to_slots(storage, integers(slots), count)
        cdef Journal* journal = self.ring.journal
        cdef char* row
        for i in range(count):
            if integers(slots)[i] < 0:
                continue
            row = row_at(storage, integers(slots)[i])
            for index in range(0 if journal == NULL else width):
                remember(journal, row + chosen[index].offset, chosen[index].nbytes)
            pack_row(row, i, chosen, scratch.arrays, width)
            if journal != NULL:
                commit(self.ring)
        return stored

    def update_priorities(self, keys, priorities):
        """Set the priority of each window whose first step has one of these keys, and return how many."""
        keys = as_dtype("keys", keys, INT64)
        if keys.ndim != 1 and keys.shape[1:] != (self.length,):
            raise ValueError(f"keys must have shape (B,) or (B, {self.length}), got {keys.shape}.")
        cdef cnp.ndarray slots = np.array(keys if keys.ndim == 1 else keys[:, 0])
        priorities = checked_priorities(self, "priorities", priorities, (len(slots),))
        cdef double* kept = doubles(priorities)
        cdef Py_ssize_t i, slot, applied = 0
        wait_to_write(self.ring)
        to_slots(&self.ring.storage, integers(slots), len(slots))
        for i in range(len(slots)):
            slot = integers(slots)[i]
            if slot >= 0 and mark(self, slot, STARTS)[0]:
                integers(slots)[applied], kept[applied] = slot, kept[i]
                applied += 1
        self.starts.set_priorities(integers(slots), kept, applied)
        return applied


cdef Py_ssize_t checked_env(SequenceWriter writer, Py_ssize_t env) except -1:
    if not 0 <= env < max(writer.num_envs, 1):
        raise ValueError(f"env must be below {max(writer.num_envs, 1)}, got {env}.")
    return env


cdef checked_priorities(SequenceWriter writer, str name, value, tuple shape):
    if not writer.prioritized:
        raise ValueError(f"{name} can be given only to a buffer that was made with alpha=.")
    return as_priorities(name, value, shape, NULL)


cdef inline double* doubles(array) noexcept:
    return NULL if array is None else <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef Py_ssize_t to_slots(const Storage* storage, int64_t* keys, Py_ssize_t count) except -1:
    """Replace each key by its slot, or by -1 for padding and a replaced step. Returns how many have one."""
    cdef Py_ssize_t i, stored = 0
    for i in range(count):
        if not -1 <= keys[i] < storage.first_key + storage.seen:
            raise ValueError(f"keys must come from this buffer's batches, got {keys[i]}.")
        keys[i] = slot_of(storage, keys[i])
        stored += keys[i] >= 0
    return stored


cdef class SequenceFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public SequenceWriter _step_writer

    def add(self, /, *values, last=False, priority=None, **named):
        """Store one step: of one environment, or with `num_envs` of each, along a leading axis.

        Args:
            *values: One for each field, in field order or by name.
            last: Whether the step ends its episode, by termination or truncation alike.
            priority: With `alpha`, that of the window which starts at this step. By default, the
                highest so far.
            **named: The values that are not in `values`.
        """
        cdef SequenceWriter writer = self._step_writer
        if writer is None:
            raise RuntimeError("The buffer was never initialised.")
        writer.add(writer.inputs.ordered(values, named), last, priority, -1)
