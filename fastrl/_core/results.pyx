"""Arrays for the results of calls that are made over and over.

The C library hands large blocks back to the system when they are freed, and the page faults of taking them
again cost fifteen times as much as filling them with a batch. A large result is therefore a view of a block
in this module's pool, which is reused once no view of it is left.
"""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, _Py_REFCNT
from cpython.sequence cimport PySequence_Fast_ITEMS

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject* kind, cnp.dtype dtype, int ndim, cnp.npy_intp* dims,
                                cnp.npy_intp* strides, void* data, int flags, PyObject* owner)
    PyTypeObject PyArray_Type

cdef enum:
    SMALLEST = 64 << 10  # bytes in a result that is worth a block
    SLACK = 1 << 20
    MOST_BLOCKS = 32
    CACHE_LINE = 64

cdef list blocks = []  # oldest first
cdef Py_ssize_t held = 0
cdef Py_ssize_t largest = 32 << 20  # bytes in a result that gets a block; the pool has room for two


cdef int evict(Py_ssize_t nbytes, Py_ssize_t count) except -1:
    """Drop the oldest blocks until there is room for `count` more, of `nbytes` in all."""
    global held
    while held + nbytes > 2 * largest + SLACK or len(blocks) + count > MOST_BLOCKS:
        held -= cnp.PyArray_SIZE(blocks.pop(0))


cdef int reserve(Py_ssize_t nbytes) except -1:
    """Add room for a caller whose results take `nbytes`. It passes `-nbytes` when it is done."""
    global largest
    largest += nbytes
    return evict(0, 0)


cdef cnp.ndarray free_block(cnp.npy_intp nbytes):
    """Runs no Python code, so no other thread can take the same block."""
    global held
    cdef PyObject** items = PySequence_Fast_ITEMS(blocks)
    cdef Py_ssize_t i
    for i in range(len(blocks)):
        if _Py_REFCNT(items[i]) == 1 and cnp.PyArray_SIZE(<cnp.ndarray>items[i]) == nbytes:
            return <cnp.ndarray>items[i]
    evict(nbytes, 1)
    cdef cnp.ndarray block = cnp.PyArray_EMPTY(1, &nbytes, cnp.NPY_UINT8, 0)
    blocks.append(block)
    held += nbytes
    return block


cdef cnp.ndarray new_result(cnp.dtype dtype, int ndim, cnp.npy_intp* dims):
    """As `np.empty`, for a dtype without objects."""
    cdef double nbytes = dtype.itemsize
    cdef int axis
    for axis in range(ndim):
        nbytes *= dims[axis]
    if not SMALLEST <= nbytes <= largest:
        Py_INCREF(dtype)  # the call takes over a reference
        return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, dims, NULL, NULL, 0, NULL)
    cdef cnp.ndarray block = free_block(<cnp.npy_intp>nbytes + CACHE_LINE)
    cdef char* data = cnp.PyArray_BYTES(block) + -<size_t>cnp.PyArray_BYTES(block) % CACHE_LINE
    Py_INCREF(dtype)
    result = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, dims, NULL, data, cnp.NPY_ARRAY_CARRAY, NULL)
    cnp.set_array_base(result, block)
    return result
