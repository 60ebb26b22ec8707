"""Finding any step of a row's episode at once, however the environments' rows are interleaved."""

from fastrl._core.memory import allocate

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc

from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.storage cimport Storage, row_at

cnp.import_array()

cdef enum:
    SHORTEST = 16


cdef int resize(Trail* trail, int64_t length) except -1 nogil:
    cdef Trail old = trail[0]
    cdef int64_t* slots = <int64_t*>malloc(length * sizeof(int64_t))
    cdef int64_t step
    if slots == NULL:
        raise MemoryError("The index of episodes could not grow.")
    trail.slots, trail.length = slots, length
    for step in range(old.start, old.stop):
        slot_of_step(trail, step)[0] = slot_of_step(&old, step)[0]
    free(old.slots)
    return 0


@cython.final
cdef class EpisodeIndex:
    def __cinit__(self, Ring ring not None, Py_ssize_t envs):
        self.memory = allocate(f"capacity {ring.capacity}", ring.capacity * sizeof(Place))
        self.ring, self.places = ring, <Place*>cnp.PyArray_DATA(self.memory)
        self.trails = <Trail*>calloc(envs, sizeof(Trail))
        if self.trails == NULL:
            raise MemoryError(f"num_envs {envs} is too large.")
        self.envs = envs

    def __dealloc__(self):
        cdef Py_ssize_t env
        for env in range(self.envs):
            free(self.trails[env].slots)
        free(self.trails)

    cdef int catch_up(self) except -1 nogil:
        """Take in the rows that were added since the last call, and drop those that they replaced."""
        cdef const Storage* storage = &self.ring.storage
        cdef Py_ssize_t env_at = storage.columns[storage.width - 2].offset
        cdef Py_ssize_t first_at = storage.columns[storage.width - 1].offset
        cdef int64_t env, step, slot, oldest = storage.seen - storage.size
        cdef Trail* trail
        if self.stop < oldest:
            for env in range(self.envs):
                self.trails[env].start = self.trails[env].episode = self.trails[env].stop
            self.start = self.stop = oldest
        slot = self.stop % storage.capacity
        while self.stop < storage.seen:
            env = (<int64_t*>(row_at(storage, slot) + env_at))[0]
            trail = self.trails + env
            if trail.stop - trail.start == trail.length:
                resize(trail, max(2 * trail.length, SHORTEST))
            if self.stop - self.start == storage.capacity:
                self.trails[self.places[slot].env].start += 1
                self.start += 1
            if row_at(storage, slot)[first_at]:
                for step in range(max(trail.episode, trail.start), trail.stop):
                    self.places[slot_of_step(trail, step)[0]].last = trail.stop - 1
                trail.episode = trail.stop
            slot_of_step(trail, trail.stop)[0] = slot
            trail.stop += 1
            self.stop += 1
            env, self.places[slot] = self.places[slot].env, Place(env, trail.stop - 1, trail.episode, -1)
            trail = self.trails + env  # which has lost a step, if this one replaced any
            if trail.length > SHORTEST and 4 * (trail.stop - trail.start) <= trail.length:
                resize(trail, trail.length // 2)
            slot = slot + 1 if slot + 1 < storage.capacity else 0
        return 0
