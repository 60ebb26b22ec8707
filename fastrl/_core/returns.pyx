"""Generalised advantage estimation, and the argument checks that it shares with V-trace."""

import numpy as np

from fastrl._core.checks import describe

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
from fastrl._core.results cimport new_result

cnp.import_array()

cdef extern from "simd/gae.h" nogil:
    ctypedef struct Gae:
        Py_ssize_t steps, envs
        double gamma, lam
        const void* rewards
        const void* values
        const void* last_values
        const void* final_values
        const uint8_t* terminated
        const uint8_t* truncated
        void* advantages
        void* returns

    void gae_run(int level, const Gae* job, bint wide)

cdef enum:
    STRETCH = 1 << 24  # elements between two looks at Ctrl-C


cdef class Trajectory:
    """The arguments of a backward recursion over (T,) or (T, N), as arrays that a kernel can read.

    `truncated` and `final_values` are None when no final value is needed.
    """

    cdef readonly cnp.ndarray rewards, values, terminated, last_values, truncated, final_values
    cdef readonly cnp.ndarray advantages, returns
    cdef readonly double gamma, lam
    cdef object like, out

    def __cinit__(self, rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out):
        self.gamma = as_real("gamma", gamma, 0, 1)
        self.lam = as_real("lam", lam, 0, 1)
        self.like = first_tensor(values, rewards)
        self.values = as_floats("values", values)
        cdef cnp.dtype dtype = self.values.dtype
        self.rewards = as_floats("rewards", rewards, dtype)
        cdef int ndim = cnp.PyArray_NDIM(self.rewards)
        cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(self.rewards)
        if ndim != 1 and ndim != 2:
            raise ValueError(f"rewards must have shape (T,) or (T, N), got {(<object>self.rewards).shape}.")
        check_dims("values", self.values, ndim, dims)
        self.terminated = as_flags("terminated", terminated)
        check_dims("terminated", self.terminated, ndim, dims)
        self.last_values = as_floats("last_values", last_values, dtype)
        if cnp.PyArray_SIZE(self.last_values) != 1 or (ndim == 2 and dims[1] != 1):
            check_dims("last_values", self.last_values, ndim - 1, dims + 1)
        if final_values is not None:
            self.final_values = as_floats("final_values", final_values, dtype)
            check_dims("final_values", self.final_values, ndim, dims)
        if truncated is not None:
            self.truncated = as_flags("truncated", truncated)
            check_dims("truncated", self.truncated, ndim, dims)
            if final_values is None and np.greater(self.truncated, self.terminated).any():
                raise ValueError(
                    "final_values must hold the value of each truncated episode's last state, got None."
                )
        if truncated is None or final_values is None:
            self.truncated = self.final_values = None

        if out is None:
            self.advantages = new_result(dtype, ndim, dims)
            self.returns = new_result(dtype, ndim, dims)
            return
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise TypeError(f"out must be a pair of arrays, (advantages, returns), got {describe(out)}.")
        self.out = tuple(out)
        self.advantages = as_out("out[0]", out[0], (<object>self.rewards).shape, dtype)
        self.returns = as_out("out[1]", out[1], (<object>self.rewards).shape, dtype)
        inputs = (self.rewards, self.values, self.terminated, self.last_values, self.truncated,
                  self.final_values)
        check_apart("out[0]", self.advantages, inputs)
        check_apart("out[1]", self.returns, (*inputs, self.advantages))

    cpdef tuple results(self):
        """The advantages and returns, in the kind that the caller used."""
        return self.out or (in_kind(self.advantages, self.like), in_kind(self.returns, self.like))


def gae(rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out):
    cdef Trajectory given = Trajectory.__new__(
        Trajectory, rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out
    )
    cdef Py_ssize_t size = cnp.PyArray_SIZE(given.rewards)
    if size == 0:
        return given.results()
    cdef Gae job
    job.steps = cnp.PyArray_DIM(given.rewards, 0)
    job.envs = size // job.steps
    if size > STRETCH and job.steps > 1:
        return in_stretches(given, max(1, STRETCH // job.envs))
    job.gamma, job.lam = given.gamma, given.lam
    job.rewards = cnp.PyArray_DATA(given.rewards)
    job.values = cnp.PyArray_DATA(given.values)
    job.last_values = cnp.PyArray_DATA(given.last_values)
    job.terminated = <const uint8_t*>cnp.PyArray_DATA(given.terminated)
    job.truncated, job.final_values = NULL, NULL
    if given.truncated is not None:
        job.truncated = <const uint8_t*>cnp.PyArray_DATA(given.truncated)
        job.final_values = cnp.PyArray_DATA(given.final_values)
    job.advantages = cnp.PyArray_DATA(given.advantages)
    job.returns = cnp.PyArray_DATA(given.returns)
    cdef bint wide = cnp.PyArray_TYPE(given.rewards) == cnp.NPY_FLOAT64
    if size < LONG_JOB:
        gae_run(simd_level(), &job, wide)
    else:
        with nogil:
            gae_run(simd_level(), &job, wide)
    return given.results()


cdef tuple in_stretches(Trajectory given, steps):
    """`gae` of `steps` rows at a time, from the end. Each bootstraps from the lambda-return after it."""
    last_values = given.last_values
    for stop in range(len(given.rewards), 0, -steps):
        PyErr_CheckSignals()
        part = slice(max(stop - steps, 0), stop)
        truncated, final_values = None, None
        if given.truncated is not None:
            truncated, final_values = given.truncated[part], given.final_values[part]
        gae(given.rewards[part], given.values[part], given.terminated[part], last_values, given.gamma,
            given.lam, truncated, final_values, (given.advantages[part], given.returns[part]))
        with np.errstate(all="ignore"):
            last_values = given.values[part.start] + given.lam * given.advantages[part.start]
    return given.results()
