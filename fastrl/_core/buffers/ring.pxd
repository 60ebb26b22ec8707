cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.mapping cimport Journal, Mapping, Slots, forget, publish, remember, retire_next
from fastrl._core.buffers.storage cimport Storage, next_slot, row_at
from fastrl._core.buffers.threads cimport ThreadLock, held_here, wait_until_free
from fastrl._core.rng cimport Rng


cdef class Ring:
    cdef Storage storage
    cdef Rng rng
    cdef public bint seeded
    cdef readonly Layout layout, batch_layout
    cdef readonly FramePool frames
    cdef readonly cnp.ndarray arrivals
    cdef readonly dict columns
    cdef readonly object files
    cdef object table
    cdef ThreadLock lock
    cdef Mapping mapping  # None in memory
    cdef Slots* slots  # NULL unless processes share the ring
    cdef Journal* journal  # NULL unless it is in a file and links its rows
    cdef int64_t* counts  # with a journal: `seen` and `first_key`, in the file
    cdef object __weakref__

    cdef int refresh(self) except -1
    cdef int begin_writing(self) except -1
    cdef Py_ssize_t count_rows(self) except -1
    cdef int add_row(self, tuple values) except -1
    cdef void add_rows(self, char** arrays, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void gather(self, const int64_t* slots, Py_ssize_t count, char** arrays, Py_ssize_t width,
                     int64_t* scratch) noexcept nogil
    cdef int fill(self, list batch, const int64_t* slots, Py_ssize_t count) except -1
    cdef int fill_sample(self, list batch, int64_t* slots, Py_ssize_t count, bint replace) except -1
    cdef list new_batch(self, Py_ssize_t count, str until)
    cdef int check_filled(self, cnp.ndarray order) except -1
    cdef list take_entries(self, entries)
    cdef oldest_first(self)


cdef inline bint locked_here(Ring ring) noexcept:
    return held_here(ring.lock)


cdef inline bint needs_lock(Ring ring, bint is_long) noexcept:
    """Whether a call that reads must first enter `with ring:`."""
    return (is_long or ring.mapping is not None) and not held_here(ring.lock)


cdef inline int wait_to_write(Ring ring) except -1:
    """Return once no other thread has the lock. That holds until this thread next runs Python code."""
    return wait_until_free(ring.lock) if ring.mapping is None else ring.begin_writing()


cdef inline int check_signals(Ring ring) except -1:
    """Check for Ctrl-C, but only under the lock: a signal's handler lets other threads run."""
    return PyErr_CheckSignals() if locked_here(ring) else 0


cdef inline Py_ssize_t begin_row(Ring ring) noexcept nogil:
    """Count one more row, and return its slot, or -1 if it is not kept. `end_row` follows the filling."""
    cdef Storage* storage = &ring.storage
    cdef Py_ssize_t slot
    if ring.slots != NULL:
        slot = retire_next(ring.slots, &ring.rng)
        storage.seen = ring.slots.turn + 1
        storage.size, storage.ptr = min(storage.seen, storage.capacity), storage.seen % storage.capacity
        return slot
    if ring.journal != NULL and storage.size == storage.capacity:
        remember(ring.journal, row_at(storage, storage.ptr), storage.stride)
    return next_slot(storage, &ring.rng)


cdef inline void end_row(Ring ring, Py_ssize_t slot) noexcept nogil:
    if ring.slots != NULL:
        publish(ring.slots, slot)
    commit(ring)


cdef inline void commit(Ring ring) noexcept nogil:
    """What was passed to `remember` since the last commit, and the ring's counts, now outlast a kill."""
    if ring.journal != NULL:
        remember(ring.journal, ring.counts, 2 * sizeof(int64_t))
        ring.counts[0], ring.counts[1] = ring.storage.seen, ring.storage.first_key
        forget(ring.journal)
