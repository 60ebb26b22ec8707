cimport cython

cdef extern from "nn/team.h" nogil:
    ctypedef struct Team:
        pass


@cython.final
cdef class SecondThread:
    cdef Team team
    cdef object thread
