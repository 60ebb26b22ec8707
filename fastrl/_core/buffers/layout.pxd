cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from fastrl._core.buffers.storage cimport Column, Storage

cdef enum:
    ONE_ROW = -1  # in place of a number of rows: values without a leading axis
    MAX_DIMS = 16  # a field's own axes, and one for a frame stack
    STACK_WORDS = 1024

cdef enum Rule:
    ANY, FINITE, NON_NEGATIVE, BINARY, MASKED, BOUNDED

cdef struct FieldInfo:
    int type_number  # NPY_NOTYPE where the number does not settle the dtype, as for strings
    int ndim
    Py_ssize_t count
    Py_ssize_t nbytes
    bint squeeze
    Rule rule
    const int64_t* bounds
    cnp.npy_intp dims[MAX_DIMS]

# The working memory of one call, a local variable of it: a pointer for each field, then other 8-byte words.
cdef struct Scratch:
    char** arrays
    char* on_stack[STACK_WORDS]


cdef class Layout:
    cdef readonly tuple fields
    cdef readonly tuple names
    cdef readonly Py_ssize_t stride
    cdef Py_ssize_t chunk_rows  # rows that a long call moves between two checks for Ctrl-C
    cdef Py_ssize_t width
    cdef tuple dtypes
    cdef FieldInfo* infos
    cdef Column* columns
    cdef bint has_rules
    cdef list bounds

    cdef tuple ordered(self, tuple values, dict named)
    cdef stage(self, PyObject** values, Py_ssize_t rows, const char* valid, Scratch* scratch)
    cdef read(self, PyObject** values, Py_ssize_t rows, Scratch* scratch)
    cdef apply_rules(self, char** arrays, Py_ssize_t rows, const char* valid)
    cdef cnp.ndarray converted(self, Py_ssize_t index, value, Py_ssize_t rows)
    cdef bint obeys_rule(self, Py_ssize_t index, const char* data, Py_ssize_t rows) noexcept nogil
    cdef enforce_rule(self, Py_ssize_t index, char** data, Py_ssize_t rows, const char* valid, bint numbered)
    cdef refuse(self, Py_ssize_t index, char** data, Py_ssize_t row, bint numbered)
    cdef list new_batch(self, Py_ssize_t rows, Py_ssize_t width, out)
    cdef cnp.ndarray new_array(self, Py_ssize_t index, Py_ssize_t rows)
    cdef tuple new_storage(self, Storage* storage, files, str name, str what, capacity, spare, int lead)


cdef inline reserve(Scratch* scratch, cnp.npy_intp words):
    """Make room for `words` at `scratch.arrays`, for as long as the caller keeps the result."""
    if words <= STACK_WORDS:
        scratch.arrays = scratch.on_stack
        return None
    owner = cnp.PyArray_EMPTY(1, &words, cnp.NPY_INT64, 0)
    scratch.arrays = <char**>cnp.PyArray_DATA(owner)
    return owner


cdef inline void point_at(list ndarrays, char** arrays) noexcept:
    cdef Py_ssize_t index
    for index in range(len(ndarrays)):
        arrays[index] = cnp.PyArray_BYTES(<cnp.ndarray>ndarrays[index])


cdef inline int64_t* integers(cnp.ndarray array) noexcept nogil:
    return <int64_t*>cnp.PyArray_DATA(array)
