cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport Layout
from fastrl._core.buffers.resets cimport ResetSteps
from fastrl._core.buffers.ring cimport Ring
from fastrl._core.buffers.samplers cimport Sampler


cdef class TransitionWriter:
    cdef readonly Ring ring
    cdef public Sampler sampler
    cdef readonly cnp.ndarray episode_steps, episode_keys, episode_frames, episode_ends
    cdef cnp.ndarray next_columns
    cdef FramePool frames
    cdef Layout inputs
    cdef Py_ssize_t leaves, stored_leaves, num_envs, n_step, stack
    cdef double gamma
    cdef ResetSteps reset_steps
    cdef object flatten

    # `arrays` has a pointer for each field of `inputs`, to checked values of every environment.
    cdef void add_step(self, char** arrays, Py_ssize_t env) noexcept nogil
    cdef void end_episode(self, Py_ssize_t env) noexcept nogil

    cdef int add(self, PyObject** values, valid) except -1
    cdef int check_step(self, char** arrays, Py_ssize_t env, bint may_be_reset) except -1
    cdef bint looks_like_reset(self, char** arrays, Py_ssize_t env) noexcept nogil
    cdef bint overflows(self, char** arrays, Py_ssize_t env) noexcept nogil
    cdef char* field(self, char* row, Py_ssize_t index) noexcept nogil
    cdef char* row_of(self, int64_t key) noexcept nogil
    cdef bint leads_to(self, char* row, char** arrays, Py_ssize_t env) noexcept nogil
    cdef bint continues(self, char** arrays, Py_ssize_t env) noexcept nogil
    cdef void share_frames(self, char* row, char** arrays, Py_ssize_t env) noexcept nogil
    cdef void update_n_step(self, char* newest, Py_ssize_t env) noexcept nogil
