"""The SIMD level that every kernel uses: the best that the CPU runs, unless FASTRL_SIMD names another."""

import os

cdef extern from "simd/cpu.h":
    const char* FASTRL_COMPILER
    bint fastrl_cpu_supports(int level)

cdef tuple NAMES = ("scalar", "neon", "avx2", "avx512")
cdef int current = 0


cdef int simd_level() noexcept nogil:
    return current


def available_levels():
    """The levels that this CPU runs, slowest first."""
    return [name for index, name in enumerate(NAMES) if fastrl_cpu_supports(index)]


def level():
    return NAMES[current]


def set_level(name):
    """Switch every kernel to another level. For tests and benchmarks, while no kernel is running."""
    global current
    levels = available_levels()
    if name not in levels:
        raise ValueError(f"FASTRL_SIMD must be one of {', '.join(levels)} on this CPU, got {name!r}.")
    current = NAMES.index(name)


def compiler():
    return FASTRL_COMPILER.decode()


set_level(os.environ.get("FASTRL_SIMD", "").strip().lower() or available_levels().pop())
