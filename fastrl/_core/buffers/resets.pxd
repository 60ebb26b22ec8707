# Reset steps: under Gymnasium's "NextStep" autoreset, the step after an episode's end is no transition.
#
# A writer keeps a word for each environment, `ends`, which is not 0 if its last step ended an episode.

cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport ONE_ROW
from fastrl._core.checks cimport as_flags, check_dims

cdef enum ResetSteps:
    UNKNOWN  # refuse a step that looks like one
    SKIPPED
    ABSENT


cdef inline ResetSteps reset_steps_of(autoreset) except *:
    return UNKNOWN if autoreset is None else SKIPPED if autoreset == "NextStep" else ABSENT


cdef inline cnp.ndarray step_flags(str name, value, cnp.npy_intp envs):
    cdef cnp.ndarray flags = as_flags(name, value)
    check_dims(name, flags, envs != ONE_ROW, &envs)
    return flags


cdef inline without_resets(valid, const int64_t* ends, terminated, truncated, cnp.npy_intp envs):
    """`valid`, which is None or checked, less the reset steps. A step that ends an episode is not one."""
    cdef Py_ssize_t env, count = max(envs, 1)
    cdef int64_t any_ended = 0
    for env in range(count):
        any_ended |= ends[env]
    if not any_ended:
        return valid
    terminated = step_flags("terminated", terminated, envs)
    truncated = step_flags("truncated", truncated, envs)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(envs != ONE_ROW, &envs, cnp.NPY_BOOL, 0)
    for env in range(count):
        cnp.PyArray_BYTES(result)[env] = (valid is None or cnp.PyArray_BYTES(valid)[env]) and (
            ends[env] == 0 or cnp.PyArray_BYTES(terminated)[env] or cnp.PyArray_BYTES(truncated)[env]
        )
    return result


cdef inline int refuse_reset_step(Py_ssize_t env) except -1:
    raise ValueError(
        f"This step of environment {env} looks like a reset step, which is no transition: it follows an "
        "episode's end and has no reward. Create the buffer with autoreset='NextStep' to leave such steps "
        "out (Gymnasium's default), or with 'SameStep' or 'Disabled' if every step is real; or pass valid=."
    )
