from libc.stdint cimport int64_t

from fastrl._core.optical.spectrum cimport Network, State


cdef int64_t heuristic_action(const Network* net, State* env, int heuristic) noexcept nogil
cdef int simulate(Network net, State* env, int heuristic, int64_t requests, int64_t* counts) except -1
