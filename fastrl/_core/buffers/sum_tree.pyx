"""A sum tree: weights that can be changed, and drawn from in proportion, in logarithmic time."""

import numpy as np

from fastrl._core.memory import allocate

cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.cpu cimport simd_level

cnp.import_array()

cdef extern from "simd/descent.h" nogil:
    enum:
        FAN
    void descend(int level, const double* weights, const double* below, double* masses, int64_t* nodes,
                 Py_ssize_t count)
    void __builtin_prefetch(const void* address, int write, int locality)


cdef inline double add_children(const double* w) noexcept nogil:
    return ((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7]))


cdef class SumTree:
    """`levels[0]` holds the leaves and `levels[depth]` the total.

    A node is always summed afresh from its children and never adjusted by a difference, so there is no
    drift, and the tree depends only on its leaves. A batch moves through it level by level, which lets the
    cache misses of different rows overlap.
    """

    def __cinit__(self, capacity):
        lengths = [capacity]
        while len(lengths) == 1 or lengths[len(lengths) - 1] > 1:
            lengths.append(-(-lengths[len(lengths) - 1] // FAN))
        lengths = [length + -length % FAN for length in lengths]
        self.memory = allocate(f"capacity {capacity}", 8 * (sum(lengths) + FAN)).view(np.float64)
        cdef double* base = <double*>cnp.PyArray_DATA(self.memory)
        cdef Py_ssize_t start = (-<size_t>base % 64) // 8
        self.leaves = self.memory[start:start + capacity]
        self.depth = len(lengths) - 1
        for level, length in enumerate(lengths):
            self.levels[level] = base + start
            start += length

    cdef double sum(self) noexcept nogil:
        return self.levels[self.depth][0]

    cdef double leaf(self, int64_t slot) noexcept nogil:
        return self.levels[0][slot]

    cdef void prefetch(self, int64_t slot) noexcept nogil:
        __builtin_prefetch(self.levels[0] + slot, 0, 2)

    cdef void set(self, int64_t* slots, const double* weights, Py_ssize_t count) noexcept nogil:
        """Give each slot its weight; the last one counts for a repeated slot. Overwrites `slots`."""
        cdef Py_ssize_t i, node, previous, distinct
        cdef int level
        cdef double* children
        cdef double* parents
        for i in range(count):
            self.levels[0][slots[i]] = weights[i]
        for level in range(self.depth):
            children, parents = self.levels[level], self.levels[level + 1]
            distinct, previous = 0, -1
            for i in range(count):  # a batch is in slot order, so towards the root it shrinks
                node = <size_t>slots[i] // FAN
                parents[node] = add_children(children + node * FAN)
                slots[distinct] = node
                distinct += node != previous
                previous = node
            count = distinct

    cdef void find(self, double* masses, int64_t* slots, Py_ssize_t count) noexcept nogil:
        """The slot, never of weight 0, at which the running sum passes each mass. Overwrites `masses`."""
        cdef Py_ssize_t i
        cdef int level, simd = simd_level()
        for i in range(count):
            slots[i] = 0
        for level in range(self.depth - 1, -1, -1):
            descend(simd, self.levels[level], self.levels[level - 1] if level else NULL, masses, slots, count)

    def rebuild(self, Py_ssize_t size):
        """Sum the tree again, after the first `size` of `leaves` were written directly."""
        cdef Py_ssize_t node
        cdef int level
        size = min(size, len(self.leaves))
        for level in range(self.depth):
            size = (size + FAN - 1) // FAN
            for node in range(size):
                self.levels[level + 1][node] = add_children(self.levels[level] + node * FAN)

    @property
    def total(self):
        return self.sum()

    def slot_at(self, double mass):
        cdef int64_t slot
        mass = mass if mass > 0 else 0
        self.find(&mass, &slot, 1)
        return slot
