cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t


@cython.final
cdef class Batch:
    cdef readonly dict arrays
    cdef public Py_ssize_t size  # the rows in use
    cdef public int64_t steps  # of the run so far, for schedules
    cdef bint byte_obs  # whether observations are uint8, and not float32

    # Each is NULL if the batch lacks that field.
    cdef const char* obs
    cdef const char* next_obs
    cdef const uint8_t* mask
    cdef const uint8_t* next_mask
    cdef const uint8_t* terminated
    cdef void* actions  # an int64, or a float32 vector
    cdef float* log_probs
    cdef float* values
    cdef float* advantages
    cdef float* returns
    cdef float* rewards
    cdef float* discounts
    cdef float* weights  # of importance sampling
    cdef float* td_errors  # absolute values, which a learner writes if there are weights


cdef inline void* data(cnp.ndarray array) noexcept nogil:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline uint8_t* flags(cnp.ndarray array) noexcept nogil:
    return <uint8_t*>cnp.PyArray_DATA(array)


cdef inline const uint8_t* mask_from(const uint8_t* mask, Py_ssize_t offset) noexcept nogil:
    return mask if mask == NULL else mask + offset


cdef inline cnp.ndarray pointers(list arrays):
    """Their addresses, as the storage takes them. The caller keeps the arrays."""
    cdef cnp.npy_intp i, count = len(arrays)
    cdef cnp.ndarray table = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
    for i in range(count):
        (<void**>data(table))[i] = data(arrays[i])
    return table
