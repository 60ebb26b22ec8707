cimport numpy as cnp


cdef inline float* floats(cnp.ndarray array) noexcept nogil:
    return <float*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray new_array(int type_number, Py_ssize_t rows, Py_ssize_t columns=0):
    """(rows, columns), or (rows,) without columns."""
    cdef cnp.npy_intp dims[2]
    dims[:] = [rows, columns]
    return cnp.PyArray_EMPTY(2 if columns else 1, dims, type_number, 0)


cdef inline float total(const float* x, Py_ssize_t count) noexcept nogil:
    cdef float result = 0
    cdef Py_ssize_t i
    for i in range(count):
        result += x[i]
    return result
