# The level in use, as an index into a FASTRL_BY_LEVEL table (see simd/cpu.h).
cdef int simd_level() noexcept nogil
