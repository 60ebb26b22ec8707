from libc.stdint cimport uint8_t


cdef extern from "simd/targets.h" nogil:
    ctypedef struct Targets:
        Py_ssize_t rows, actions
        double gamma
        const void* rewards
        const void* gammas
        const void* chooser
        const void* target
        const uint8_t* terminated
        const uint8_t* legal
        void* out

    void targets_run(int level, const Targets* job, bint wide)


cdef void compute_targets(const Targets* job, bint wide) noexcept nogil
