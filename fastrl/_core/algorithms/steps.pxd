cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.envs.stepper cimport Stepper


cdef class EnvSteps:
    cdef readonly cnp.npy_intp num_envs
    cdef public int64_t steps
    cdef public bint masked, just_reset, intact
    cdef readonly cnp.ndarray obs, mask, inputs, actions, done, returns, lengths, final_returns, episodes

    # The last step. next_obs and next_mask are where the action led, even if a reset followed: they point
    # into obs and mask, or after an episode's end into final_obs and final_mask.
    cdef readonly cnp.ndarray rewards, terminated, truncated, final_obs, final_mask
    cdef cnp.ndarray last_obs, last_mask
    cdef cnp.ndarray valid  # false for an environment that only reset
    cdef char* next_obs
    cdef char* next_mask

    cdef Py_ssize_t obs_size, obs_bytes, mask_size, depth  # for one environment
    cdef cnp.ndarray env_rewards  # float64
    cdef bint plain, next_step
    cdef tuple lead
    cdef object env_step, decode, info

    cdef Stepper stepper  # between acquire and release, if the environments are compiled
    cdef cnp.ndarray env_obs, env_actions, action_limits
    cdef double next_check

    cdef bint acquire(self) except -1
    cdef void release(self) noexcept
    cdef int advance(self) except -1 nogil
