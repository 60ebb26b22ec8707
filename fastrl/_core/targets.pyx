"""Batched Q-learning targets."""

import numpy as np

from fastrl._core.checks import refuse_values

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t

from fastrl._core.checks cimport (
    LONG_JOB,
    as_flags,
    as_floats,
    as_out,
    as_real,
    check_apart,
    check_dims,
    first_tensor,
    in_kind,
)
from fastrl._core.cpu cimport simd_level

cnp.import_array()


cdef void compute_targets(const Targets* job, bint wide) noexcept nogil:
    """Other modules call this, so that the SIMD variants are compiled once."""
    targets_run(simd_level(), job, wide)


cdef int check_gammas(cnp.ndarray gammas) except -1:
    cdef const float* narrow = <const float*>cnp.PyArray_DATA(gammas)
    cdef const double* wide = <const double*>cnp.PyArray_DATA(gammas)
    cdef Py_ssize_t i
    cdef int kept = 1
    if cnp.PyArray_TYPE(gammas) == cnp.NPY_FLOAT32:
        for i in range(cnp.PyArray_DIM(gammas, 0)):
            kept &= (narrow[i] >= 0) & (narrow[i] <= 1)
    else:
        for i in range(cnp.PyArray_DIM(gammas, 0)):
            kept &= (wide[i] >= 0) & (wide[i] <= 1)
    if not kept:
        allowed = np.greater_equal(gammas, 0) & np.less_equal(gammas, 1)
        refuse_values("gamma", gammas, ~allowed, "numbers in [0, 1]")
    return 0


cdef int check_legal(const Targets* job) except -1:
    cdef Py_ssize_t row, action
    cdef uint8_t found
    for row in range(job.rows):
        found = job.terminated[row]
        for action in range(job.actions):
            found |= job.legal[row * job.actions + action]
        if not found:
            raise ValueError(f"legal must allow an action unless terminated, got none in row {row}.")
    return 0


cdef inline const void* moved(const void* array, Py_ssize_t nbytes) noexcept:
    return NULL if array == NULL else <char*>array + nbytes


cdef int run_long(Targets job, bint wide) except -1:
    """Without the GIL, and with a look at Ctrl-C after each stretch of rows."""
    cdef Py_ssize_t left = job.rows, size = 8 if wide else 4, row = size * job.actions
    while left:
        job.rows = min(left, 1 + (1 << 26) // row)
        with nogil:
            compute_targets(&job, wide)
        PyErr_CheckSignals()
        left -= job.rows
        job.rewards, job.gammas = moved(job.rewards, job.rows * size), moved(job.gammas, job.rows * size)
        job.chooser, job.target = moved(job.chooser, job.rows * row), moved(job.target, job.rows * row)
        job.legal = <const uint8_t*>moved(job.legal, job.rows * job.actions)
        job.out = <void*>moved(job.out, job.rows * size)
        job.terminated += job.rows
    return 0


def q_targets(rewards, terminated, next_q_target, next_q_online, gamma, legal, out):
    cdef cnp.ndarray target = as_floats("next_q_target", next_q_target)
    cdef cnp.ndarray chooser = target, gammas = None, mask = None, result
    cdef cnp.dtype dtype = <cnp.dtype>cnp.PyArray_DESCR(target)
    cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(target)
    if cnp.PyArray_NDIM(target) != 2 or dims[1] == 0:
        raise ValueError(f"next_q_target must have shape (B, A), A > 0, got {(<object>target).shape}.")
    cdef cnp.ndarray gains = as_floats("rewards", rewards, dtype)
    check_dims("rewards", gains, 1, dims)
    cdef cnp.ndarray ends = as_flags("terminated", terminated)
    check_dims("terminated", ends, 1, dims)
    if next_q_online is not None:
        chooser = as_floats("next_q_online", next_q_online, dtype)
        check_dims("next_q_online", chooser, 2, dims)

    cdef Targets job
    job.rows, job.actions, job.gamma, job.gammas, job.legal = dims[0], dims[1], 0, NULL, NULL
    job.rewards = cnp.PyArray_DATA(gains)
    job.terminated = <const uint8_t*>cnp.PyArray_DATA(ends)
    job.chooser, job.target = cnp.PyArray_DATA(chooser), cnp.PyArray_DATA(target)
    if type(gamma) is not float:
        gammas = as_floats("gamma", gamma, dtype)
    if gammas is None or cnp.PyArray_NDIM(gammas) == 0:
        job.gamma = as_real("gamma", gamma, 0, 1)
    else:
        check_dims("gamma", gammas, 1, dims)
        check_gammas(gammas)
        job.gammas = cnp.PyArray_DATA(gammas)
    if legal is not None:
        mask = as_flags("legal", legal)
        check_dims("legal", mask, 2, dims)
        job.legal = <const uint8_t*>cnp.PyArray_DATA(mask)
        check_legal(&job)
    if out is None:
        result = <cnp.ndarray>cnp.PyArray_EMPTY(1, dims, dtype.type_num, 0)
    else:
        result = as_out("out", out, (job.rows,), dtype)
        check_apart("out", result, (gains, ends, target, chooser, gammas, mask))
    job.out = cnp.PyArray_DATA(result)

    cdef bint wide = dtype.type_num == cnp.NPY_FLOAT64
    if job.rows * job.actions < LONG_JOB:
        compute_targets(&job, wide)
    else:
        run_long(job, wide)
    return in_kind(result, first_tensor(next_q_target, rewards)) if out is None else out
