cimport numpy as cnp

cdef enum:
    LONG_JOB = 1 << 17  # elements; for less, letting go of the GIL costs more than it frees

cpdef Py_ssize_t as_int(str name, value, Py_ssize_t low=*, Py_ssize_t high=*) except? -1
cpdef double as_real(str name, value, double low=*, double high=*) except? -1
cpdef bint as_bool(str name, value) except -1
cpdef cnp.ndarray as_array(str name, value)
cpdef cnp.ndarray as_numbers(str name, value)
cpdef cnp.ndarray as_dtype(str name, value, cnp.dtype dtype)
cpdef cnp.ndarray as_floats(str name, value, cnp.dtype dtype=*)
cpdef cnp.ndarray as_flags(str name, value)
cpdef int check_shape(str name, cnp.ndarray array, tuple shape) except -1
cpdef cnp.ndarray as_out(str name, value, tuple shape, cnp.dtype dtype)
cpdef int check_apart(str name, cnp.ndarray out, tuple inputs) except -1
cpdef first_tensor(first, second)
cpdef in_kind(cnp.ndarray result, like)


cdef inline bint is_ready(value, int type_number) noexcept:
    """Whether a kernel can read `value` as it is: a contiguous, aligned, native array of this type."""
    return (
        cnp.PyArray_CheckExact(value)
        and cnp.PyArray_TYPE(<cnp.ndarray>value) == type_number
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value)
    )


cdef inline bint has_dims(cnp.ndarray array, int ndim, const cnp.npy_intp* dims) noexcept:
    cdef int axis
    if cnp.PyArray_NDIM(array) != ndim:
        return False
    for axis in range(ndim):
        if cnp.PyArray_DIM(array, axis) != dims[axis]:
            return False
    return True


cdef inline int check_dims(str name, cnp.ndarray array, int ndim, const cnp.npy_intp* dims) except -1:
    """`check_shape` without the cost of a tuple."""
    if not has_dims(array, ndim, dims):
        check_shape(name, array, tuple([dims[axis] for axis in range(ndim)]))
    return 0


cdef inline bint overlaps(cnp.ndarray a, cnp.ndarray b) noexcept:
    """Whether two contiguous arrays share a byte."""
    cdef char* a_start = cnp.PyArray_BYTES(a)
    cdef char* b_start = cnp.PyArray_BYTES(b)
    return a_start < b_start + cnp.PyArray_NBYTES(b) and b_start < a_start + cnp.PyArray_NBYTES(a)
