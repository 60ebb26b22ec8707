cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from fastrl._core.buffers.copy cimport Column

cdef enum:
    ONE_ROW = -1  # in place of a number of rows: values without a leading axis

cdef enum Rule:
    ANY, FINITE, NON_NEGATIVE, BINARY, BOUNDED

cdef struct Format:
    int type_number  # NPY_NOTYPE where the number does not settle the dtype, as for strings
    int ndim
    cnp.npy_intp dims[18]  # a leading axis for batches, then the field's own
    Py_ssize_t count
    Rule rule
    const int64_t* bounds


cdef class Layout:
    cdef readonly tuple fields
    cdef readonly tuple names
    cdef readonly Py_ssize_t stride
    cdef Py_ssize_t stretch  # rows that a long call moves between two looks at Ctrl-C
    cdef tuple dtypes
    cdef Py_ssize_t width
    cdef Format* formats
    cdef Column* columns
    cdef bint has_rules
    cdef char* scratch
    cdef list owned

    cdef tuple ordered(self, tuple values, dict named)
    cdef stage(self, PyObject** values, Py_ssize_t rows, const char* valid)
    cdef bint point_at(self, PyObject** values, Py_ssize_t rows) noexcept
    cdef tuple converted(self, PyObject** values, Py_ssize_t rows)
    cdef bint keeps_rule(self, Py_ssize_t index, const char* data, Py_ssize_t rows) noexcept
    cdef refuse(self, Py_ssize_t index, value, row)
    cdef list results(self, Py_ssize_t rows, out)
    cdef cnp.ndarray result(self, Py_ssize_t index, Py_ssize_t rows, out)
