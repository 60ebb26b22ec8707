"""Many consecutive steps at once, for a `TransitionWriter`: an actor's chunk, or an offline dataset.

Step t of environment n is entry t * N + n. Every entry is checked, and its fate decided, before the first is
written.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from fastrl._core.buffers.layout cimport ONE_ROW, Layout, Scratch, integers, point_at, reserve
from fastrl._core.buffers.priorities cimport PrioritizedSampler, as_priorities
from fastrl._core.buffers.resets cimport SKIPPED, UNKNOWN, refuse_reset_step
from fastrl._core.buffers.ring cimport check_signals, wait_to_write
from fastrl._core.buffers.transitions cimport NO_ROW, TERMINATED, TRUNCATED, TransitionWriter
from fastrl._core.checks cimport as_dtype, as_flags, check_shape

cnp.import_array()

cdef enum Fate:
    LEFT_OUT, STORED
    TERMINAL  # stored with its own obs as next_obs, for lack of a successor
    CUT  # left out for lack of a successor

cdef struct Steps:
    char** arrays  # as for `TransitionWriter.add_entry`
    char* fates
    const char* terminated
    const char* truncated
    Py_ssize_t count, first_env, envs
    bint alone  # there is no axis N
    bint has_next_obs  # or else a step's successor is the next row of obs
    bint has_last_obs  # obs has T + 1 rows


cdef inline bint ends_episode(const Steps* steps, Py_ssize_t index) noexcept:
    return steps.terminated[index] | steps.truncated[index]


cdef inline Py_ssize_t next_end(const Steps* steps, Py_ssize_t index) noexcept:
    """The first entry from `index` on that ends an episode, or else their count."""
    cdef int64_t flags[2]
    while index + 8 <= steps.count:
        memcpy(flags, steps.terminated + index, 8)
        memcpy(flags + 1, steps.truncated + index, 8)
        if flags[0] | flags[1]:
            break
        index += 8
    while index < steps.count and not ends_episode(steps, index):
        index += 1
    return index


@cython.final
cdef class TrajectoryWriter:
    """`inputs` has the writer's fields under the names that `extend` gives them."""

    cdef TransitionWriter writer
    cdef Layout inputs
    cdef bint same_step

    def __cinit__(self, TransitionWriter writer not None, autoreset):
        fields = list(writer.inputs.fields)
        for index in range(2 * writer.leaves, writer.reward_at + 1):
            fields[index] = fields[index]._replace(name=writer.ring.batch_layout.names[index])
        self.writer, self.inputs, self.same_step = writer, Layout(fields), autoreset == "SameStep"

    def extend(self, Py_ssize_t env, list obs not None, list next_obs, tuple rest not None,
               dict extras not None, valid):
        """`obs` and `next_obs` are lists of leaves, and `rest` goes on from the action's to `truncated`."""
        cdef TransitionWriter writer = self.writer
        cdef Py_ssize_t envs = writer.envs_in(env)
        cdef Steps steps
        steps.first_env, steps.envs, steps.alone = max(env, 0), max(envs, 1), envs == ONE_ROW
        steps.has_next_obs = next_obs is not None
        priorities = None
        if isinstance(writer.sampler, PrioritizedSampler) and "priorities" not in self.inputs.names:
            priorities = extras.pop("priorities", None)
        values = list(self.inputs.ordered((*obs, *(obs if next_obs is None else next_obs), *rest), extras))
        lead = self.leading_shape(values, () if steps.alone else (envs,))
        arrays = self.converted(values, lead, &steps)
        fates = np.ones(lead, np.uint8)
        if valid is not None:
            flags = as_flags("valid", valid)
            check_shape("valid", flags, lead)
            np.not_equal(flags, 0, out=fates)

        cdef Scratch scratch, staged
        _owner = reserve(&scratch, self.inputs.width + writer.leaves)
        point_at(arrays, scratch.arrays)
        cdef Py_ssize_t i
        for i in range(0 if steps.has_next_obs else writer.leaves):
            scratch.arrays[writer.leaves + i] = scratch.arrays[i] + steps.envs * self.inputs.columns[i].nbytes
        steps.arrays, steps.fates = scratch.arrays, cnp.PyArray_BYTES(fates)
        steps.terminated = scratch.arrays[writer.reward_at + TERMINATED]
        steps.truncated = scratch.arrays[writer.reward_at + TRUNCATED]
        with writer.ring:
            wait_to_write(writer.ring)
            if writer.reset_steps == SKIPPED or (writer.reset_steps == UNKNOWN and valid is None):
                self.find_reset_steps(&steps)
            self.inputs.stage(PySequence_Fast_ITEMS(arrays), steps.count, steps.fates, &staged)
            if priorities is not None:
                priorities = as_priorities("priorities", priorities, lead, steps.fates)
            if not steps.has_next_obs:
                self.find_successors(&steps)
            self.check(&steps)
            if writer.frames is not None and writer.ring.mapping is not None:
                writer.wait_to_add(self.most_frames(&steps))
            self.write(&steps, priorities)

    cdef tuple leading_shape(self, list values, tuple envs):
        """(T,) or (T, N), as the rewards have it."""
        cdef Py_ssize_t at = self.writer.reward_at
        field = self.inputs.fields[at]
        values[at] = as_dtype(field.name, values[at], field.dtype)
        shape = values[at].shape
        if not shape or shape[1:] != envs + field.shape:
            expected = ", ".join(["T", *map(str, (*envs, *field.shape))])
            raise ValueError(f"rewards must have shape ({expected}), got {shape}.")
        return (shape[0], *envs)

    cdef list converted(self, list values, tuple lead, Steps* steps):
        """An array of `steps.count` entries for each field. That of obs may go on beyond its end."""
        cdef Py_ssize_t index, leaves = self.writer.leaves, length = lead[0]
        steps.count, steps.has_last_obs = length * steps.envs, False
        arrays = []
        for index, field in enumerate(self.inputs.fields):
            if not steps.has_next_obs and leaves <= index < 2 * leaves:
                arrays.append(arrays[index - leaves])
                continue
            array, shape = <object>as_dtype(field.name, values[index], field.dtype), (*lead, *field.shape)
            if not steps.has_next_obs and index < leaves:
                if index == 0 and array.ndim and array.shape[0] != length:
                    steps.has_last_obs = True
                    if array.shape[0] != length + 1 and array.shape[1:] == shape[1:]:
                        raise ValueError(
                            f"With next_obs=None, {field.name} must have {length} or {length + 1} rows for "
                            f"{length} rewards, got {array.shape[0]}."
                        )
                shape = (length + steps.has_last_obs, *shape[1:])
            check_shape(field.name, array, shape)
            array = array.reshape(shape[0] * steps.envs, *field.shape)
            if not steps.has_next_obs and index < leaves:
                array = self.inputs.checked(index, array, None)[:steps.count]
            arrays.append(array)
        return arrays

    cdef bint same_obs(self, char** first, Py_ssize_t i, char** second, Py_ssize_t j) noexcept:
        cdef Py_ssize_t leaf, nbytes
        for leaf in range(self.writer.leaves):
            nbytes = self.inputs.columns[leaf].nbytes
            if memcmp(first[leaf] + i * nbytes, second[leaf] + j * nbytes, nbytes):
                return False
        return True

    cdef int find_reset_steps(self, Steps* steps) except -1:
        """Leave them out, or refuse them, by the rules of `TransitionWriter.add`."""
        cdef TransitionWriter writer = self.writer
        cdef char** obs = steps.arrays
        cdef char** next_obs = obs + writer.leaves
        cdef bint skips = writer.reset_steps == SKIPPED, from_final
        cdef Py_ssize_t i, env, last
        if steps.alone and not steps.has_next_obs:  # a dataset
            return 0
        for i in range(min(steps.envs, steps.count)):
            env = steps.first_env + i
            if not integers(writer.episode_ends)[env] or ends_episode(steps, i):
                continue
            if not skips and writer.looks_like_reset(obs, i, env, steps.alone):
                refuse_reset_step(env)
            if skips and not (steps.alone and writer.starts_elsewhere(obs, i, env)):
                steps.fates[i] = LEFT_OUT
        last = next_end(steps, 0)
        while last + steps.envs < steps.count:
            i = last + steps.envs
            if steps.fates[last] and not ends_episode(steps, i):
                from_final = self.same_obs(obs, i, next_obs, last)
                if skips:
                    steps.fates[i] &= steps.alone and not from_final
                elif from_final and writer.is_idle(obs, i) and not (
                    steps.alone and (not steps.terminated[last] or self.same_obs(obs, i, next_obs, i))
                ):
                    refuse_reset_step(steps.first_env + i % steps.envs)
            last = next_end(steps, last + 1)
        return 0

    cdef void find_successors(self, Steps* steps) noexcept:
        """After an episode's end, the next row of obs is the final one only if no step starts from it."""
        cdef Py_ssize_t i = next_end(steps, 0), last_step = steps.count - steps.envs
        while i < last_step:
            if steps.fates[i + steps.envs] != LEFT_OUT:
                self.go_without(steps, i)
            i = next_end(steps, i + 1)
        for i in range(max(last_step, 0), steps.count):
            if not steps.has_last_obs or (self.same_step and not steps.alone and ends_episode(steps, i)):
                self.go_without(steps, i)

    cdef void go_without(self, Steps* steps, Py_ssize_t index) noexcept:
        """A successor. Hindsight needs one even after a termination, for the goal that it achieved."""
        cdef bint kept = steps.terminated[index] and not self.writer.marks_episodes
        if steps.fates[index] != LEFT_OUT:
            steps.fates[index] = TERMINAL if kept else CUT

    cdef int check(self, const Steps* steps) except -1:
        cdef TransitionWriter writer = self.writer
        cdef Py_ssize_t i
        cdef bint huge = writer.n_step > 1 and writer.is_huge(steps.arrays, 0, steps.count)
        for i in range(steps.count if huge or writer.frames_given > 1 else 0):
            if steps.fates[i] == LEFT_OUT or steps.fates[i] == CUT:
                continue
            if huge and writer.is_huge(steps.arrays, i, i + 1):
                raise ValueError(
                    "rewards must lie within 1e31 of 0, so that n-step returns fit float32, got more at "
                    f"step {i // steps.envs}."
                )
            if writer.frames_given > 1:
                writer.check_stack(steps.arrays, i, "next_obs" if steps.has_next_obs else "each row of obs")
                check_signals(writer.ring)
        return 0

    cdef Py_ssize_t most_frames(self, const Steps* steps) noexcept:
        """By which the steps can grow the pool: one each, and a whole observation at an episode's ends."""
        cdef TransitionWriter writer = self.writer
        cdef Py_ssize_t i, before, whole = 0
        for i in range(steps.count):
            before = i - steps.envs
            whole += (
                before < 0 or steps.fates[before] != STORED or ends_episode(steps, before)
                or not self.same_obs(steps.arrays, i, steps.arrays + writer.leaves, before)
            )
            whole += writer.frames_given > 1 and ends_episode(steps, i)
        cdef Py_ssize_t live = writer.ring.storage.capacity + 2 * steps.envs * writer.stack
        return min(steps.count, live) + whole * writer.frames_given

    cdef int write(self, const Steps* steps, cnp.ndarray priorities) except -1:
        cdef TransitionWriter writer = self.writer
        cdef int64_t* ends = integers(writer.episode_ends)
        cdef int64_t end_before = ends[steps.first_env]
        cdef Py_ssize_t i = 0, env, stop, pause = 0, leaves = writer.leaves
        cdef Py_ssize_t chunk = 1 + self.inputs.chunk_rows // writer.n_step // writer.stack
        cdef char** next_obs = steps.arrays + leaves
        cdef char** aside = steps.arrays + self.inputs.width
        while i < steps.count:
            if i == pause:
                check_signals(writer.ring)
                pause = min(i + chunk, steps.count)
            env, stop = steps.first_env + i % steps.envs, i + 1
            if steps.fates[i] == STORED:
                if priorities is None:
                    stop = end_of_run(steps.fates, i, pause)
                writer.add_entries(steps.arrays, i, stop, steps.first_env, steps.envs)
            elif steps.fates[i] == TERMINAL:
                memcpy(aside, next_obs, leaves * sizeof(char*))
                memcpy(next_obs, steps.arrays, leaves * sizeof(char*))
                writer.add_entry(steps.arrays, i, env)
                memcpy(next_obs, aside, leaves * sizeof(char*))
            else:
                writer.end_episode(env)
                ends[env] = NO_ROW if steps.fates[i] == CUT and ends_episode(steps, i) else 0
            if priorities is not None and (steps.fates[i] == STORED or steps.fates[i] == TERMINAL):
                writer.set_priority((<double*>cnp.PyArray_DATA(priorities))[i])
            if steps.alone and not steps.has_next_obs:  # a dataset neither has a reset step nor leads to one
                ends[env] = end_before
            i = stop
        return 0


cdef Py_ssize_t end_of_run(const char* fates, Py_ssize_t index, Py_ssize_t stop) noexcept:
    """The first entry in [index, stop) that is not simply stored, or else `stop`."""
    while index + 8 <= stop and memcmp(fates + index, b"\1\1\1\1\1\1\1\1", 8) == 0:
        index += 8
    while index < stop and fates[index] == STORED:
        index += 1
    return index
