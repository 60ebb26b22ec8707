cimport numpy as cnp


cdef cnp.ndarray new_result(cnp.dtype dtype, int ndim, cnp.npy_intp* dims)
cdef int reserve(Py_ssize_t nbytes) except -1
