cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.storage cimport Storage
from fastrl._core.rng cimport Rng


cdef class Ring:
    cdef Storage storage
    cdef Rng rng
    cdef public bint seeded
    cdef readonly Layout layout, batch_layout
    cdef readonly FramePool frames
    cdef readonly cnp.ndarray arrivals
    cdef readonly dict columns
    cdef object lock
    cdef int lock_depth
    cdef unsigned long lock_owner
    cdef object __weakref__

    cdef int add_row(self, tuple values) except -1
    cdef void gather(self, const int64_t* slots, Py_ssize_t count, char** arrays, Py_ssize_t width,
                     int64_t* scratch) noexcept nogil
    cdef int fill(self, list batch, const int64_t* slots, Py_ssize_t count) except -1
    cdef list new_batch(self, Py_ssize_t count, str until)
    cdef oldest_first(self)


cdef inline bint locked_here(Ring ring) noexcept:
    return ring.lock_depth and ring.lock_owner == <unsigned long>PyThread_get_thread_ident()


cdef inline int wait_to_write(Ring ring) except -1:
    """Return once no other thread has the lock. That holds until this thread next runs Python code."""
    while ring.lock_depth and not locked_here(ring):
        with ring.lock:
            pass
    return 0


cdef inline int check_signals(Ring ring) except -1:
    """Check for Ctrl-C, but only under the lock: a signal's handler lets other threads run."""
    return PyErr_CheckSignals() if locked_here(ring) else 0
