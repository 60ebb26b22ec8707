# A sum tree: weights that can be changed, and drawn from in proportion, in logarithmic time.
#
# A node is always summed afresh from its children and never adjusted by a difference, so there is no drift,
# and the tree depends only on its leaves. A batch moves through it level by level, which lets the cache
# misses of different rows overlap.

from libc.stdint cimport int64_t

from fastrl._core.cpu cimport simd_level


cdef extern from "simd/descent.h" nogil:
    enum:
        FAN
    void descend(int level, const double* weights, const double* below, double* masses, int64_t* nodes,
                 Py_ssize_t count)

cdef struct SumTree:
    int depth
    double* levels[24]  # the leaves first, and the total at `depth`; each is padded to a multiple of FAN


cdef inline double add_children(const double* w) noexcept nogil:
    return ((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7]))


cdef inline double total(const SumTree* tree) noexcept nogil:
    return tree.levels[tree.depth][0]


cdef inline void set_leaves(SumTree* tree, int64_t* slots, const double* weights,
                            Py_ssize_t count) noexcept nogil:
    """Give each slot its weight; the last one counts for a repeated slot. Overwrites `slots`."""
    cdef Py_ssize_t i, node, previous, distinct
    cdef int level
    cdef double* children
    cdef double* parents
    for i in range(count):
        tree.levels[0][slots[i]] = weights[i]
    for level in range(tree.depth):
        children, parents = tree.levels[level], tree.levels[level + 1]
        distinct, previous = 0, -1
        for i in range(count):  # a batch is in slot order, so towards the root it shrinks
            node = <size_t>slots[i] // FAN
            parents[node] = add_children(children + node * FAN)
            slots[distinct] = node
            distinct += node != previous
            previous = node
        count = distinct


cdef inline void find(const SumTree* tree, double* masses, int64_t* slots, Py_ssize_t count) noexcept nogil:
    """The slot, never of weight 0, at which the prefix sum passes each mass. Overwrites `masses`."""
    cdef Py_ssize_t i
    cdef int level, simd = simd_level()
    for i in range(count):
        slots[i] = 0
    for level in range(tree.depth - 1, -1, -1):
        descend(simd, tree.levels[level], tree.levels[level - 1] if level else NULL, masses, slots, count)
