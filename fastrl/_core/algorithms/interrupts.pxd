from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef inline int check_interrupts(double* next_check, PyObject* poll) except -1 nogil:
    """Twenty times a second, take the GIL to run signal handlers, and then `poll` unless that is None."""
    if now() >= next_check[0]:
        with gil:
            PyErr_CheckSignals()
            if <object>poll is not None:
                (<object>poll)()
        next_check[0] = now() + 0.05
    return 0
