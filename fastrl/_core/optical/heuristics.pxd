from libc.stdint cimport int64_t

from fastrl._core.optical.spectrum cimport Network, State


cdef enum:  # in the order of HEURISTICS
    SP_FF, KSP_FF, FF_KSP, MOST_USED, LEAST_LOADED, RANDOM

cdef int64_t heuristic_action(const Network* net, State* env, int heuristic) noexcept nogil
cdef int simulate(Network net, State* env, int heuristic, int64_t requests, int64_t* counts) except -1
