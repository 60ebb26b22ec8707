"""Proportional prioritization (Schaul et al., 2016) of the rows of a FIFO ring."""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout, Scratch, integers, reserve
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.samplers cimport Draw, Sampler
from fastrl._core.buffers.storage cimport Storage, key_of, slot_of
from fastrl._core.buffers.sum_tree cimport SumTree
from fastrl._core.checks cimport as_dtype, check_dims
from fastrl._core.cpu cimport simd_level
from fastrl._core.rng cimport rng_uniform

cnp.import_array()

cdef extern from "simd/powers.h" nogil:
    void raise_to_power(int level, double* xs, Py_ssize_t count, double exponent)

cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)


cdef class PrioritizedSampler(Sampler):
    """A row's weight in the tree is (priority + eps) ** alpha, and a new row gets `max_weight`.

    A draw's scratch has the tree weight of each chosen row, and then the least of those.
    """

    def __cinit__(self, Ring ring not None, double alpha, double eps):
        self.tree = SumTree(ring.capacity)
        self.outputs = Layout([Field("weights", (), np.dtype(np.float32)), Field("keys", (), INT64)])
        self.alpha, self.eps, self.max_weight = alpha, eps, 1

    cdef void on_write(self, int64_t slot) noexcept nogil:
        self.tree.set(&slot, &self.max_weight, 1)

    cdef int begin(self, Draw* draw) except -1 nogil:
        Sampler.begin(self, draw)
        if not self.tree.sum() > 0:
            raise ValueError("Cannot sample while every priority is 0; an eps above 0 prevents that.")
        return 0

    cdef Py_ssize_t scratch_words(self, const Draw* draw) noexcept nogil:
        return draw.count + 1

    cdef void choose(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Stratified: one slot from each of equal shares of the total weight."""
        cdef Py_ssize_t i
        cdef double* masses = <double*>draw.scratch
        cdef double share = self.tree.sum() / draw.count, least = masses[draw.count] if start else INFINITY
        for i in range(start, stop):
            masses[i] = (i + rng_uniform(&self.ring.rng)) * share
        self.tree.find(masses + start, draw.slots + start, stop - start)
        for i in range(start, stop):
            masses[i] = self.tree.leaf(draw.slots[i])
            least = min(least, masses[i])
        masses[draw.count] = least

    cdef void weigh(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Importance weights, divided by the largest, and keys."""
        cdef Py_ssize_t i
        cdef double* masses = <double*>draw.scratch
        cdef double least = masses[draw.count]
        cdef Storage storage = self.ring.storage  # a copy stays in registers
        for i in range(start, stop):
            masses[i] = least / masses[i]
        raise_to_power(simd_level(), masses + start, stop - start, draw.beta)
        for i in range(start, stop):
            (<float*>draw.outputs[0])[i] = <float>masses[i]
            (<int64_t*>draw.outputs[1])[i] = key_of(&storage, draw.slots[i])

    cdef void set_priorities(self, int64_t* slots, double* priorities, Py_ssize_t count) noexcept nogil:
        """Takes filled slots and priorities from 0 to FLT_MAX, and overwrites both."""
        cdef Py_ssize_t i
        cdef double eps = self.eps, largest = self.max_weight
        for i in range(count):
            priorities[i] += eps
        raise_to_power(simd_level(), priorities, count, self.alpha)
        for i in range(count):
            largest = max(largest, priorities[i])
        self.max_weight = largest
        self.tree.set(slots, priorities, count)

    def update(self, keys, priorities):
        """Set the priority of each key whose row is still stored, and return how many that was."""
        cdef cnp.ndarray key_array = as_dtype("keys", keys, INT64)
        cdef cnp.ndarray priority_array = as_dtype("priorities", priorities, FLOAT64)
        if cnp.PyArray_NDIM(key_array) != 1:
            raise ValueError(f"keys must have shape (B,), got {(<object>key_array).shape}.")
        cdef cnp.npy_intp i, applied = 0, count = cnp.PyArray_DIM(key_array, 0)
        check_dims("priorities", priority_array, 1, &count)
        cdef Scratch scratch
        _owner = reserve(&scratch, 2 * count)
        cdef int64_t* slots = <int64_t*>scratch.arrays
        cdef double* kept = <double*>scratch.arrays + count
        cdef const double* given = <const double*>cnp.PyArray_DATA(priority_array)
        cdef double priority
        cdef int64_t key, slot

        wait_to_write(self.ring)
        cdef Storage storage = self.ring.storage
        for i in range(count):
            key, priority = integers(key_array)[i], given[i]
            if not 0 <= priority <= FLT_MAX:
                allowed = np.greater_equal(priority_array, 0) & np.less_equal(priority_array, FLT_MAX)
                refuse_values("priorities", priority_array, ~allowed, "numbers from 0 to 3.4e38")
            if not 0 <= key < storage.first_key + storage.seen:
                raise ValueError(f"keys must come from this buffer's batches, got {key} at index {i}.")
            slot = slot_of(&storage, key)
            if slot >= 0:
                self.tree.prefetch(slot)
                slots[applied], kept[applied] = slot, priority
                applied += 1
        self.set_priorities(slots, kept, applied)
        return applied
