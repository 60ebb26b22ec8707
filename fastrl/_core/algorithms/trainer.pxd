cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.algorithms.batch cimport Batch
from fastrl._core.algorithms.learner cimport Learner
from fastrl._core.algorithms.steps cimport EnvSteps
from fastrl._core.rng cimport Rng


cdef class Memory:
    cdef readonly EnvSteps envs
    cdef Batch step  # what the learner acts on, and where it puts the actions
    cdef Batch batch  # what it learns from
    cdef Rng* rng  # that chooses the batches
    cdef bint in_python
    cdef public int64_t updates_due
    cdef public double learning_rate  # of those

    cdef readonly cnp.ndarray returns  # each environment's discounted return so far; None unless scaling
    cdef public double squares  # of `count` such returns
    cdef public int64_t count
    cdef double gamma

    cdef int begin_collecting(self) except -1
    cdef bint has_room(self) noexcept nogil
    cdef int store(self, Learner learner) except -1 nogil
    cdef int draw(self) except -1 nogil
    cdef void learned(self) noexcept nogil
    cdef void measure(self, double* metric) noexcept nogil
    cdef double reward_unit(self) noexcept nogil
