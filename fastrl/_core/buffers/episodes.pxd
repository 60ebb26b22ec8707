# The stored steps of each episode, for a ring whose writer has `marks_episodes`.
#
# An environment's steps are numbered in turn, and its `Trail` maps a step's number to its slot. The index is
# derived from the rows and catches up with them on demand, so adding pays nothing and checkpoints lack it.

from libc.stdint cimport int64_t

from fastrl._core.buffers.ring cimport Ring


cdef struct Trail:
    int64_t* slots  # a circular array whose length is a power of two
    int64_t length
    int64_t start, stop  # the steps [start, stop) are stored
    int64_t episode  # the first step of the newest episode

cdef struct Place:
    int64_t env, step
    int64_t first, last  # of its episode; `last` is -1 while that is the newest


cdef class EpisodeIndex:
    cdef Ring ring
    cdef Trail* trails
    cdef Place* places  # one for each slot
    cdef object memory
    cdef Py_ssize_t envs
    cdef int64_t start, stop  # the ring's rows of these numbers have passed through the index

    cdef int catch_up(self) except -1 nogil


cdef inline int64_t* slot_of_step(const Trail* trail, int64_t step) noexcept nogil:
    return trail.slots + (step & (trail.length - 1))


cdef inline int64_t first_stored(const Place* place, const Trail* trail) noexcept nogil:
    return max(place.first, trail.start)


cdef inline int64_t last_stored(const Place* place, const Trail* trail) noexcept nogil:
    return place.last if place.last >= 0 else trail.stop - 1
