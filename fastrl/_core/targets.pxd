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


cdef extern from "simd/soft_targets.h" nogil:
    ctypedef struct SoftTargets:
        Py_ssize_t rows, critics, stride
        double gamma, alpha
        const void* rewards
        const void* gammas
        const void* log_probs
        const void** next_q
        const uint8_t* terminated
        void* out


cdef void compute_targets(const Targets* job, bint wide) noexcept nogil
cdef void compute_soft_targets(const SoftTargets* job, bint wide) noexcept nogil
