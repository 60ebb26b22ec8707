cimport numpy as cnp

from fastrl._core.checks cimport as_flags, as_floats, check_dims, has_dims, is_ready


cdef cnp.ndarray broadcast(str name, cnp.ndarray array, int ndim, const cnp.npy_intp* dims)
cdef cnp.ndarray checked_fractions(str name, value, cnp.dtype dtype, int ndim, const cnp.npy_intp* dims,
                                   double* number)


cdef inline cnp.ndarray step_floats(str name, value, cnp.dtype dtype, int ndim, const cnp.npy_intp* dims):
    """A number of `dtype` for each element of `dims`."""
    if is_ready(value, dtype.type_num) and has_dims(<cnp.ndarray>value, ndim, dims):
        return <cnp.ndarray>value
    array = as_floats(name, value, dtype)
    check_dims(name, array, ndim, dims)
    return array


cdef inline cnp.ndarray step_flags(str name, value, int ndim, const cnp.npy_intp* dims):
    """A flag for each element of `dims`, from flags that may have only the leading axes."""
    if is_ready(value, cnp.NPY_BOOL) and has_dims(<cnp.ndarray>value, ndim, dims):
        return <cnp.ndarray>value
    return broadcast(name, as_flags(name, value), ndim, dims)


cdef inline cnp.ndarray step_fractions(str name, value, cnp.dtype dtype, int ndim, const cnp.npy_intp* dims,
                                       double* number):
    """Likewise for numbers in [0, 1]. A single one is put in `number`, and the result is then None."""
    if type(value) is float:
        number[0] = value
        if 0 <= number[0] <= 1:
            return None
    return checked_fractions(name, value, dtype, ndim, dims, number)


cdef inline void* data_of(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)
