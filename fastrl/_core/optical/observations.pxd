from libc.stdint cimport uint8_t

from fastrl._core.optical.spectrum cimport Network, State

cdef extern from "simd/rwa.h":
    enum: RWA_FEATURES

cdef void write_obs(const Network* net, const State* env, float* rows, uint8_t* mask) noexcept nogil
cdef void write_mask(const Network* net, const State* env, uint8_t* mask) noexcept nogil
