cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from fastrl._core.envs.dynamics cimport Dynamics


cdef struct StepOut:  # where a step's results go: contiguous arrays with a row for each environment
    char* obs
    uint8_t* masks
    double* rewards
    uint8_t* terminated
    uint8_t* truncated
    char* final_obs  # these two only with same-step autoreset, and only the rows of episodes that end
    uint8_t* final_masks


cdef class Stepper:
    cdef Dynamics dynamics
    cdef readonly cnp.ndarray elapsed, done  # (N,) steps in each episode, and whether the last step ended it
    cdef public bint started  # false before the first reset, and after a failure
    cdef public str name  # of the environments, for errors
    cdef int64_t limit
    cdef Py_ssize_t obs_bytes, action_bytes  # for one environment
    cdef Py_ssize_t reserved  # bytes, in the pool of results
    cdef bint same_step, manual
    cdef bint brief  # whether a step is over before letting go of the GIL would pay
    cdef cnp.ndarray final_obs, final_masks

    cdef Py_ssize_t step_range(
        self, Py_ssize_t start, Py_ssize_t stop, const char* actions, StepOut out
    ) noexcept nogil
    cdef int fail(self, Py_ssize_t i) except -1
