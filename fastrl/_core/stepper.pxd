from numpy.random cimport bitgen_t

# What a compiled environment's functions return. With FAILED, a Python exception has been set.
cdef enum:
    FAILED = -1
    RUNNING = 0
    TERMINATED = 1

ctypedef int (*Reset)(double* state, bitgen_t* rng) noexcept nogil
ctypedef int (*Step)(double* state, const void* action, bitgen_t* rng, double* reward) noexcept nogil
ctypedef int (*Observe)(const double* state, void* obs) noexcept nogil
