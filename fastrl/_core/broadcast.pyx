"""Flags and discounts, which may have only the leading axes of the rewards."""

import numpy as np

from fastrl._core.checks import refuse_values
from fastrl._core.shapes import leads, wrong_shape

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastrl._core.checks cimport as_floats, as_numbers, as_real, has_dims, is_ready
from fastrl._core.results cimport new_result

cnp.import_array()


cdef void repeat_flags(const uint8_t* flags, Py_ssize_t count, Py_ssize_t copies, uint8_t* out) noexcept:
    """Most flags are 0."""
    cdef Py_ssize_t i = 0
    cdef uint64_t eight
    memset(out, 0, count * copies)
    while i < count:
        eight = 1
        if i + 8 <= count:
            memcpy(&eight, flags + i, 8)
        if eight and flags[i]:
            memset(out + i * copies, 1, copies)
        i += 1 if eight else 8


cdef cnp.ndarray broadcast(str name, cnp.ndarray array, int ndim, const cnp.npy_intp* dims):
    """`array`, repeated along those trailing axes of `dims` that it lacks."""
    if has_dims(array, ndim, dims):
        return array
    actual, shape = (<object>array).shape, tuple([dims[axis] for axis in range(ndim)])
    if not leads(actual, shape):
        raise wrong_shape(name, actual, shape, leading=True)
    cdef cnp.ndarray result = new_result(array.dtype, ndim, <cnp.npy_intp*>dims)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(array), copies = cnp.PyArray_SIZE(result) // max(count, 1)
    if array.itemsize == 1:
        repeat_flags(<const uint8_t*>data_of(array), count, copies, <uint8_t*>data_of(result))
    else:
        result.reshape(count, copies)[...] = array.reshape(count, 1)
    return result


cdef bint are_fractions(cnp.ndarray array) noexcept:
    cdef const float* narrow = <const float*>cnp.PyArray_DATA(array)
    cdef const double* wide = <const double*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(array)
    cdef int kept = 1
    if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32:
        for i in range(size):
            kept &= (narrow[i] >= 0) & (narrow[i] <= 1)
    else:
        for i in range(size):
            kept &= (wide[i] >= 0) & (wide[i] <= 1)
    return kept


cdef cnp.ndarray checked_fractions(str name, value, cnp.dtype dtype, int ndim, const cnp.npy_intp* dims,
                                   double* number):
    cdef cnp.ndarray array = value if is_ready(value, dtype.type_num) else as_numbers(name, value)
    if cnp.PyArray_SIZE(array) == 1:
        number[0] = as_real(name, array, 0, 1)
        return None
    array = as_floats(name, array, dtype)
    result = broadcast(name, array, ndim, dims)
    if not are_fractions(array):
        allowed = np.greater_equal(array, 0) & np.less_equal(array, 1)
        refuse_values(name, array, ~allowed, "numbers in [0, 1]")
    number[0] = 0
    return result
