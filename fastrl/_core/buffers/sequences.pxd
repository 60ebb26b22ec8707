cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.mapping cimport Journal
from fastrl._core.buffers.priorities cimport PrioritizedSampler
from fastrl._core.buffers.ring cimport Ring

# The columns that follow the user's. PRIORITY is there only in a prioritized buffer.
cdef enum:
    FIRST, ENV, NEXT, STARTS, PRIORITY


cdef class SequenceWriter:
    cdef readonly Ring ring
    cdef readonly PrioritizedSampler starts
    cdef readonly Layout inputs
    cdef readonly cnp.ndarray in_episode
    cdef cnp.ndarray runs, recent, totals
    cdef Layout ends
    cdef readonly bint prioritized
    cdef Py_ssize_t length, span, num_envs
    cdef bint crosses

    cdef int add(self, tuple values, last, priority, Py_ssize_t env) except -1
    cdef int append(self, char** values, const char* last, const double* priorities, Py_ssize_t count,
                    Py_ssize_t env, Py_ssize_t envs) except -1
    cdef void remember_step(self, Py_ssize_t env) noexcept nogil
    cdef void retire(self, Py_ssize_t count) noexcept nogil
    cdef Py_ssize_t link(self, int64_t number, Journal* journal) noexcept nogil
    cdef void weigh(self, int64_t* slots, Py_ssize_t count) noexcept nogil


cdef inline char* mark(SequenceWriter writer, Py_ssize_t slot, int column) noexcept nogil:
    """One of the writer's own columns."""
    return (
        writer.ring.storage.rows + slot * writer.ring.storage.stride
        + writer.ring.storage.columns[writer.inputs.width + column].offset
    )
