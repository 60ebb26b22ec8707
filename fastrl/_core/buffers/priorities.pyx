"""Proportional prioritization (Schaul et al., 2016) of the rows of a FIFO ring."""

import numpy as np

from fastrl._core.checks import refuse_values

cimport numpy as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastrl._core.buffers.ring cimport Ring, integers
from fastrl._core.buffers.sum_tree cimport SumTree
from fastrl._core.checks cimport as_dtype, check_dims
from fastrl._core.cpu cimport simd_level
from fastrl._core.rng cimport rng_uniform

cnp.import_array()

cdef extern from "simd/powers.h" nogil:
    void raise_to_power(int level, double* xs, Py_ssize_t count, double exponent)

cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)


cdef class Priorities:
    """A row's weight in the tree is (priority + eps) ** alpha. `largest` is the weight that new rows get."""

    def __cinit__(self, Ring ring not None, double alpha, double eps):
        self.tree = SumTree(ring.capacity)
        self.ring, self.alpha, self.eps, self.largest = ring, alpha, eps, 1

    cdef void admit(self, int64_t slot) noexcept:
        self.tree.set(&slot, &self.largest, 1)

    cdef int draw(self, cnp.ndarray slots, cnp.ndarray space, double beta, cnp.ndarray weights,
                  cnp.ndarray keys) except -1:
        """One slot from each of equal shares of the total weight. `space` is 8 bytes for each slot."""
        cdef Py_ssize_t i, start, stop = 0, count = cnp.PyArray_DIM(slots, 0)
        cdef int64_t* drawn = integers(slots)
        cdef double* masses = <double*>cnp.PyArray_DATA(space)
        cdef float* importance = <float*>cnp.PyArray_DATA(weights)
        cdef double share = self.tree.sum() / count, least = INFINITY
        if self.ring.size == 0:
            raise ValueError("Cannot sample from an empty buffer.")
        if not self.tree.sum() > 0:
            raise ValueError("Cannot sample while every priority is 0; an eps above 0 prevents that.")
        while stop < count:
            start, stop = stop, min(stop + self.ring.layout.stretch, count)
            for i in range(start, stop):
                masses[i] = (i + rng_uniform(&self.ring.rng)) * share
            self.tree.find(masses + start, drawn + start, stop - start)
            for i in range(start, stop):
                masses[i] = self.tree.leaf(drawn[i])
                least = min(least, masses[i])
            self.ring.pause()
        stop = 0
        while stop < count:
            start, stop = stop, min(stop + self.ring.layout.stretch, count)
            for i in range(start, stop):
                masses[i] = least / masses[i]
            raise_to_power(simd_level(), masses + start, stop - start, beta)
            for i in range(start, stop):
                importance[i] = <float>masses[i]
                integers(keys)[i] = self.ring.key_of(drawn[i])
            self.ring.pause()
        return 0

    def update(self, keys, priorities):
        """Set the priority of each key whose row is still stored, and return how many that was."""
        cdef cnp.ndarray key_array = as_dtype("keys", keys, INT64)
        cdef cnp.ndarray priority_array = as_dtype("priorities", priorities, FLOAT64)
        if cnp.PyArray_NDIM(key_array) != 1:
            raise ValueError(f"keys must have shape (B,), got {(<object>key_array).shape}.")
        cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(key_array)
        check_dims("priorities", priority_array, 1, dims)
        cdef cnp.ndarray slots = cnp.PyArray_EMPTY(1, dims, cnp.NPY_INT64, 0)
        cdef cnp.ndarray weight_array = cnp.PyArray_EMPTY(1, dims, cnp.NPY_FLOAT64, 0)
        cdef const double* given = <const double*>cnp.PyArray_DATA(priority_array)
        cdef double* weights = <double*>cnp.PyArray_DATA(weight_array)
        cdef Py_ssize_t i, applied = 0
        cdef double priority
        cdef int64_t key, slot

        self.ring.wait()
        for i in range(dims[0]):
            key, priority = integers(key_array)[i], given[i]
            if not 0 <= priority <= FLT_MAX:
                allowed = np.greater_equal(priority_array, 0) & np.less_equal(priority_array, FLT_MAX)
                refuse_values("priorities", priority_array, ~allowed, "numbers from 0 to 3.4e38")
            if not 0 <= key < self.ring.first_key + self.ring.seen:
                raise ValueError(f"keys must come from this buffer's batches, got {key} at index {i}.")
            slot = self.ring.slot_of(key)
            if slot >= 0:
                self.tree.will_set(slot)
                integers(slots)[applied] = slot
                weights[applied] = priority + self.eps
                applied += 1
        raise_to_power(simd_level(), weights, applied, self.alpha)
        cdef double largest = self.largest
        for i in range(applied):
            largest = max(largest, weights[i])
        self.largest = largest
        self.tree.set(integers(slots), weights, applied)
        return applied
