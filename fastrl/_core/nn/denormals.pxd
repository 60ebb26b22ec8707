from libc.stdint cimport uint64_t


cdef extern from "simd/denormals.h" nogil:
    uint64_t flush_denormals()
    void set_float_mode(uint64_t mode)
