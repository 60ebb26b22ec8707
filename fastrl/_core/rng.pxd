from libc.stdint cimport uint64_t


cdef extern from "rng.h" nogil:
    ctypedef struct Rng:
        uint64_t words[4]

    uint64_t rng_next(Rng* rng)
    uint64_t rng_below(Rng* rng, uint64_t n)
    double rng_uniform(Rng* rng)
