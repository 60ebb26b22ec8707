"""Proportional prioritization (Schaul et al., 2016) of the rows of a FIFO ring."""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.checks import refuse_values

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout, Scratch, integers, reserve
from fastrl._core.buffers.mapping cimport remember
from fastrl._core.buffers.ring cimport Ring, wait_to_write
from fastrl._core.buffers.samplers cimport Draw, Sampler
from fastrl._core.buffers.storage cimport Storage, key_of, slot_of
from fastrl._core.buffers.sum_tree cimport FAN, add_children, find, set_leaves, total
from fastrl._core.checks cimport as_dtype, check_dims, check_shape
from fastrl._core.cpu cimport simd_level
from fastrl._core.rng cimport rng_uniform

cnp.import_array()

cdef extern from "simd/powers.h" nogil:
    void raise_to_power(int level, double* xs, Py_ssize_t count, double exponent)
    void __builtin_prefetch(const void* address, int write, int locality)

cdef double MAX_WEIGHT = 1e39  # a priority and eps, both at their limits
cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)


cdef cnp.ndarray as_priorities(str name, value, tuple shape, const char* valid):
    """A copy as float64, for `set_priorities`. An entry whose `valid` is 0 is not checked, and becomes 0."""
    cdef cnp.ndarray array = cnp.PyArray_NewCopy(as_dtype(name, value, FLOAT64), cnp.NPY_CORDER)
    check_shape(name, array, shape)
    cdef double* priorities = <double*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t i
    cdef bint allowed = True
    for i in range(cnp.PyArray_SIZE(array)):
        if valid != NULL and not valid[i]:
            priorities[i] = 0
        allowed &= 0 <= priorities[i] <= FLT_MAX
    if not allowed:
        refuse_priorities(name, array)
    return array


cdef refuse_priorities(str name, array):
    allowed = np.greater_equal(array, 0) & np.less_equal(array, FLT_MAX)
    refuse_values(name, array, ~allowed, "numbers from 0 to 3.4e38")


cdef class PrioritizedSampler(Sampler):
    """A row's weight, its entry of `leaves`, is (priority + eps) ** alpha, and a new row gets `max_weight`.

    A draw's scratch has the tree weight of each chosen row, and then the least of those.
    """

    def __cinit__(self, Ring ring not None, double alpha, double eps):
        lengths = [ring.capacity]
        while len(lengths) == 1 or lengths[len(lengths) - 1] > 1:
            lengths.append(-(-lengths[len(lengths) - 1] // FAN))
        lengths = [length + -length % FAN for length in lengths]
        what = f"capacity {ring.capacity}"
        memory = ring.allocate("priorities", (sum(lengths) + FAN,), FLOAT64, what)
        self.largest_array, self.levels = ring.allocate("largest_priority", (1,), FLOAT64, what), []
        self.largest = <double*>cnp.PyArray_DATA(self.largest_array)
        ring.plan_changes(1, sizeof(double))
        cdef double* base = <double*>cnp.PyArray_DATA(memory)
        cdef Py_ssize_t start = (-<size_t>base % 64) // 8
        self.leaves, self.tree.depth = memory[start:start + ring.capacity], len(lengths) - 1
        for level, length in enumerate(lengths):
            self.tree.levels[level] = base + start
            self.levels.append(memory[start:start + length])
            start += length
        self.outputs = Layout([Field("weights", (), np.dtype(np.float32)), Field("keys", (), INT64)])
        self.alpha, self.eps = alpha, eps

    @property
    def max_weight(self):
        return max_weight_of(self)

    @max_weight.setter
    def max_weight(self, double weight):
        self.largest[0] = weight

    cdef void on_write(self, int64_t slot) noexcept nogil:
        cdef double weight = max_weight_of(self)
        remember(self.ring.journal, self.tree.levels[0] + slot, sizeof(double))
        set_leaves(&self.tree, &slot, &weight, 1)

    cdef int begin(self, Draw* draw) except -1 nogil:
        Sampler.begin(self, draw)
        if not total(&self.tree) > 0:
            raise ValueError("Cannot sample while every priority is 0; an eps above 0 prevents that.")
        return 0

    cdef Py_ssize_t scratch_words(self, const Draw* draw) noexcept nogil:
        return draw.count + 1

    cdef void choose(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Stratified: one slot from each of equal shares of the total weight."""
        cdef Py_ssize_t i
        cdef double* masses = <double*>draw.scratch
        cdef double share = total(&self.tree) / draw.count, least = masses[draw.count] if start else INFINITY
        for i in range(start, stop):
            masses[i] = (i + rng_uniform(&self.ring.rng)) * share
        find(&self.tree, masses + start, draw.slots + start, stop - start)
        for i in range(start, stop):
            masses[i] = self.tree.levels[0][draw.slots[i]]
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
        cdef double eps = self.eps, largest = self.largest[0]
        for i in range(count):
            priorities[i] += eps
        raise_to_power(simd_level(), priorities, count, self.alpha)
        for i in range(count):
            largest = max(largest, priorities[i])
        self.largest[0] = largest
        set_leaves(&self.tree, slots, priorities, count)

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
                refuse_priorities("priorities", priority_array)
            if not 0 <= key < storage.first_key + storage.seen:
                raise ValueError(f"keys must come from this buffer's batches, got {key} at index {i}.")
            slot = slot_of(&storage, key)
            if slot >= 0:
                __builtin_prefetch(self.tree.levels[0] + slot, 0, 2)
                slots[applied], kept[applied] = slot, priority
                applied += 1
        self.set_priorities(slots, kept, applied)
        return applied

    def rebuild(self):
        """Sum the tree again, after the filled slots' `leaves` were written directly."""
        cdef Py_ssize_t node, size = self.ring.storage.size
        cdef int level
        for level in range(self.tree.depth):
            size = (size + FAN - 1) // FAN
            for node in range(size):
                self.tree.levels[level + 1][node] = add_children(self.tree.levels[level] + node * FAN)

    def repair(self):
        """Check the leaves in a file, and correct the sums that a killed writer left behind."""
        cdef Py_ssize_t node, size = self.ring.storage.size, nodes = len(self.levels[0])
        cdef const double* children = self.tree.levels[0]
        cdef double weight
        cdef int level
        if not 0 <= self.largest[0] <= MAX_WEIGHT:
            raise ValueError(f"its largest priority is {self.largest[0]}")
        for node in range(nodes):
            if not 0 <= children[node] <= (MAX_WEIGHT if node < size else 0):
                raise ValueError(f"slot {node}, of {size} that are filled, has the priority {children[node]}")
        for level in range(1, self.tree.depth + 1):
            children, size, nodes = self.tree.levels[level - 1], nodes // FAN, len(self.levels[level])
            for node in range(nodes):
                weight = add_children(children + node * FAN) if node < size else 0
                if self.tree.levels[level][node] != weight:
                    self.tree.levels[level][node] = weight

    def slot_at(self, double mass):
        cdef int64_t slot
        mass = mass if mass > 0 else 0
        find(&self.tree, &mass, &slot, 1)
        return slot
