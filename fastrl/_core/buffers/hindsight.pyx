"""Hindsight (Andrychowicz et al., 2017): uniform batches in which some rows get a goal that was achieved."""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values

cimport cython
cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.stdint cimport int64_t

from fastrl._core.buffers.episodes cimport EpisodeIndex, Place, Trail, first_stored, last_stored, slot_of_step
from fastrl._core.buffers.layout cimport MAX_DIMS, Layout, Scratch, reserve
from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.samplers cimport Draw, Sampler
from fastrl._core.buffers.storage cimport Storage, copy_bytes, row_at
from fastrl._core.checks cimport as_flags, as_floats, check_shape
from fastrl._core.results cimport new_result
from fastrl._core.rng cimport Rng, rng_below, rng_uniform

cnp.import_array()

cdef extern from * nogil:
    void __builtin_prefetch(const void* address, int write, int locality)

cdef enum Strategy:
    FUTURE, FINAL, EPISODE

cdef enum:
    BLOCK = 128  # rows whose cache misses overlap
    HIDDEN = 4  # arrays that follow a batch's own: the writer's two marks, and then the sampler's outputs

STRATEGIES = ("future", "final", "episode")
cdef cnp.dtype FLOAT32 = np.dtype(np.float32)


cdef cnp.ndarray some_rows(cnp.ndarray array, const int64_t* rows, Py_ssize_t count):
    cdef cnp.npy_intp dims[1 + MAX_DIMS]
    cdef Py_ssize_t i, nbytes = cnp.PyArray_NBYTES(array) // cnp.PyArray_DIM(array, 0)
    for i in range(cnp.PyArray_NDIM(array)):
        dims[i] = cnp.PyArray_DIM(array, i) if i else count
    cdef cnp.ndarray result = new_result(array.dtype, cnp.PyArray_NDIM(array), dims)
    cdef char* to = cnp.PyArray_BYTES(result)
    cdef const char* source = cnp.PyArray_BYTES(array)
    for i in range(count):
        copy_bytes(to + i * nbytes, source + rows[i] * nbytes, nbytes)
    return result


cdef void put_rows(cnp.ndarray array, const int64_t* rows, Py_ssize_t count, cnp.ndarray values) noexcept:
    cdef Py_ssize_t i, nbytes = cnp.PyArray_NBYTES(array) // cnp.PyArray_DIM(array, 0)
    cdef char* to = cnp.PyArray_BYTES(array)
    cdef const char* source = cnp.PyArray_BYTES(values)
    for i in range(count):
        copy_bytes(to + rows[i] * nbytes, source + i * nbytes, nbytes)


@cython.final
cdef class HindsightSampler(Sampler):
    """Its outputs say which rows are relabelled, and for those with which goal."""

    cdef EpisodeIndex index
    cdef Strategy strategy
    cdef double relabel
    cdef Py_ssize_t leaves, achieved, desired, rewards  # positions among the fields of a batch

    def __cinit__(self, Ring ring not None, envs, str strategy, double relabel):
        self.index, self.relabel = EpisodeIndex(ring, envs), relabel
        self.strategy = <Strategy><int>STRATEGIES.index(strategy)
        names = ring.batch_layout.names
        self.achieved = names.index("next_obs['achieved_goal']")
        self.desired, self.rewards = names.index("obs['desired_goal']"), names.index("rewards")
        self.leaves = self.achieved - names.index("obs['achieved_goal']")
        goal = ring.batch_layout.fields[self.achieved]
        relabelled = Field("relabelled", (), np.dtype(np.bool_))
        self.outputs = Layout([relabelled, Field("goals", goal.shape, goal.dtype)])

    cdef int begin(self, Draw* draw) except -1 nogil:
        Sampler.begin(self, draw)
        return self.index.catch_up()

    cdef void weigh(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Relabelled rows are spread evenly, so that each part of a batch has its share of them."""
        cdef const Storage* storage = &self.ring.storage
        cdef const Storage* goals = storage if self.ring.frames is None else &self.ring.frames.storage
        cdef Py_ssize_t column = self.achieved - (0 if goals == storage else self.leaves)
        cdef Py_ssize_t offset = goals.columns[column].offset, nbytes = goals.columns[column].nbytes
        cdef Rng rng = self.ring.rng
        cdef double due = rng_uniform(&rng), relabel = self.relabel
        cdef const Place* places = self.index.places
        cdef const Place* place
        cdef const Trail* trail
        cdef int64_t rows[BLOCK]
        cdef const char* found[BLOCK]  # each pass follows one more pointer towards the goal
        cdef int64_t first, step
        cdef Py_ssize_t i, count
        cdef bint chosen
        while start < stop:
            count = 0
            while start < stop and count < BLOCK:
                due += relabel
                chosen = due >= 1
                draw.outputs[0][start], rows[count] = chosen, start
                __builtin_prefetch(places + draw.slots[start], 0, 3)
                due, count, start = due - chosen, count + chosen, start + 1
            for i in range(count):
                place = places + draw.slots[rows[i]]
                trail = self.index.trails + place.env
                step = last_stored(place, trail)
                if self.strategy != FINAL:
                    first = place.step if self.strategy == FUTURE else first_stored(place, trail)
                    step = first + rng_below(&rng, step - first + 1)
                found[i] = <char*>slot_of_step(trail, step)
                __builtin_prefetch(found[i], 0, 3)
            for i in range(count):
                found[i] = row_at(storage, (<int64_t*>found[i])[0])
                found[i] += offset if goals == storage else storage.columns[1].offset
                __builtin_prefetch(found[i], 0, 3)
            for i in range(0 if goals == storage else count):
                found[i] = row_at(goals, (<int64_t*>found[i])[0]) + offset
                __builtin_prefetch(found[i], 0, 3)
            for i in range(count):
                copy_bytes(draw.outputs[1] + rows[i] * nbytes, found[i], nbytes)
        self.ring.rng = rng

    def relabelled(self, Py_ssize_t count, bint replace, list out, compute_reward, compute_terminated):
        """As `sample`, without the hidden arrays. The user's functions run once the ring is let go."""
        cdef Layout layout = self.ring.batch_layout
        if out is not None:
            out = [*layout.new_batch(count, layout.width - 2, out),
                   layout.new_array(layout.width - 2, count), layout.new_array(layout.width - 1, count),
                   *self.outputs.new_batch(count, 2, None)]
        cdef Rng before = self.ring.rng
        cdef list batch = self.sample(count, replace, out)
        cdef Py_ssize_t i, chosen = 0, width = len(batch) - HIDDEN
        cdef const char* flags = cnp.PyArray_BYTES(<cnp.ndarray>batch[width + 2])
        cdef Scratch scratch
        _owner = reserve(&scratch, count)
        cdef int64_t* rows = <int64_t*>scratch.arrays
        for i in range(count):
            rows[chosen] = i
            chosen += flags[i]
        if chosen:
            try:
                self.rewrite(batch, rows, chosen, compute_reward, compute_terminated)
            except Exception:
                self.ring.rng = before
                raise
        return batch[:width]

    cdef tuple arguments(self, list batch, const int64_t* rows, Py_ssize_t count):
        """For one of the user's functions, which may change them."""
        cdef tuple names = self.ring.batch_layout.names
        cdef Py_ssize_t i, width = len(batch) - HIDDEN
        info = {}
        for i in range(self.rewards + 3, width):
            info[names[i]] = some_rows(batch[i], rows, count)
        return some_rows(batch[self.achieved], rows, count), some_rows(batch[width + 3], rows, count), info

    cdef int rewrite(self, list batch, const int64_t* rows, Py_ssize_t count, compute_reward,
                     compute_terminated) except -1:
        achieved, goals, info = self.arguments(batch, rows, count)
        put_rows(batch[self.desired], rows, count, goals)
        put_rows(batch[self.desired + self.leaves], rows, count, goals)
        name = "The result of compute_reward"
        cdef cnp.ndarray rewards = as_floats(name, compute_reward(achieved, goals, info), FLOAT32)
        shape = (count, *self.ring.batch_layout.fields[self.rewards].shape)
        if (<object>rewards).shape != shape:
            raise ValueError(
                f"compute_reward must take batches of goals and return the shape {shape} for these, "
                f"got {(<object>rewards).shape}. Reduce over the last axis only, as with axis=-1."
            )
        cdef Py_ssize_t i
        cdef int finite = 1
        for i in range(cnp.PyArray_SIZE(rewards)):
            finite &= fabsf((<float*>cnp.PyArray_DATA(rewards))[i]) <= FLT_MAX
        if not finite:
            refuse_values(name, rewards, ~np.isfinite(rewards), "finite numbers")
        put_rows(batch[self.rewards], rows, count, rewards)
        if compute_terminated is not None:
            put_rows(batch[self.rewards + 1], rows, count, self.ends(batch, rows, count, compute_terminated))
        return 0

    cdef cnp.ndarray ends(self, list batch, const int64_t* rows, Py_ssize_t count, compute_terminated):
        """Gymnasium-Robotics' own functions answer once for a whole batch, and so are asked for each row."""
        name = "The result of compute_terminated"
        cdef cnp.ndarray flags = as_flags(name, compute_terminated(*self.arguments(batch, rows, count)))
        if cnp.PyArray_NDIM(flags) == 0:
            achieved, goals, info = self.arguments(batch, rows, count)
            flags = as_flags(name, [
                compute_terminated(achieved[i], goals[i], {key: info[key][i] for key in info})
                for i in range(count)
            ])
        check_shape(name, flags, (count,))
        return flags
