cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout
from fastrl._core.rng cimport Rng


cdef class Ring:
    cdef readonly Layout layout
    cdef readonly Py_ssize_t capacity
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t ptr
    cdef readonly int64_t seen
    cdef public int64_t first_key
    cdef readonly cnp.ndarray arrivals
    cdef readonly dict views
    cdef char* rows
    cdef Rng rng
    cdef object lock
    cdef int holds
    cdef unsigned long holder

    cdef int wait(self) except -1
    cdef bint held_here(self) noexcept
    cdef int pause(self) except -1
    cdef stage(self, Layout layout, PyObject** values, Py_ssize_t rows, const char* valid)
    cdef Py_ssize_t claim(self) noexcept
    cdef int64_t key_of(self, Py_ssize_t slot) noexcept
    cdef Py_ssize_t slot_of(self, int64_t key) noexcept
    cdef int add_row(self, tuple values) except -1
    cdef void write(self, Py_ssize_t done, Py_ssize_t stop) noexcept
    cdef cnp.ndarray new_slots(self, Py_ssize_t count)
    cdef cnp.ndarray draw_space(self, Py_ssize_t count, bint replace)
    cdef int draw(self, cnp.ndarray slots, cnp.ndarray space) except -1
    cdef void gather_part(self, cnp.ndarray slots, list arrays, Py_ssize_t start, Py_ssize_t stop) noexcept
    cdef int gather(self, cnp.ndarray slots, list arrays) except -1


cdef inline int64_t* integers(cnp.ndarray array) noexcept:
    return <int64_t*>cnp.PyArray_DATA(array)
