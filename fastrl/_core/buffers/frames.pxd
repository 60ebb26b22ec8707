from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.mapping cimport Journal
from fastrl._core.buffers.storage cimport Storage


cdef class FramePool:
    cdef readonly Layout layout
    cdef readonly dict columns
    cdef Storage storage
    cdef Py_ssize_t stack
    cdef object files, memory
    cdef Journal* journal
    cdef int64_t* refcounts
    cdef int64_t* counts  # `size`, and 1 + the first free frame
    cdef Py_ssize_t reserved  # frames that have room on the disk

    cdef int make_room(self, Py_ssize_t more) except -1
    cdef int64_t store(self, char** arrays, Py_ssize_t index) noexcept nogil
    cdef bint equals(self, int64_t frame, char** arrays, Py_ssize_t index) noexcept nogil
    cdef void incref(self, const int64_t* stack) noexcept nogil
    cdef void decref(self, const int64_t* stack) noexcept nogil
    cdef void gather(self, const Storage* rows, const int64_t* slots, Py_ssize_t count, char** arrays,
                     Py_ssize_t width, int64_t* scratch) noexcept nogil
    cdef int reset(self, Py_ssize_t size) except -1
    cdef void collect_free(self) noexcept
