"""GAE, V-trace and Retrace."""

import numpy as np

from fastrl._core.checks import describe

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from fastrl._core.broadcast cimport data_of, step_flags, step_floats, step_fractions
from fastrl._core.checks cimport (
    LONG_JOB,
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

cdef extern from "simd/returns.h" nogil:
    enum:
        GAE
        VTRACE
        RETRACE

    ctypedef struct Recurrence:
        int kind
        Py_ssize_t steps, envs
        double gamma, lam, rho_clip, c_clip
        const void* rewards
        const void* values
        const void* next_values
        const void* final_values
        const void* log_ratios
        const void* gammas
        const void* lams
        const uint8_t* terminated
        const uint8_t* truncated
        void* advantages
        void* returns

    void returns_run(int level, const Recurrence* job, bint wide, Py_ssize_t start, Py_ssize_t stop)

cdef enum:
    STRETCH = 1 << 22  # elements between two looks at Ctrl-C


@cython.final
@cython.internal
@cython.no_gc
cdef class Trajectory:
    """The checked arguments of a backward recursion over (T, ...). See `Recurrence` for their meaning."""

    cdef cnp.ndarray rewards, values, next_values, final_values, log_ratios, gammas, lams
    cdef cnp.ndarray terminated, truncated
    cdef cnp.dtype dtype
    cdef int ndim
    cdef cnp.npy_intp* dims
    cdef Recurrence job
    cdef object like

    cdef int read(self, rewards, str name, values, terminated, truncated, gamma, lam) except -1:
        """What all three take. `name` is that of `values`."""
        self.like = first_tensor(values, rewards)
        self.values = as_floats(name, values)
        self.dtype = <cnp.dtype>cnp.PyArray_DESCR(self.values)
        self.rewards = as_floats("rewards", rewards, self.dtype)
        self.ndim, self.dims = cnp.PyArray_NDIM(self.rewards), cnp.PyArray_DIMS(self.rewards)
        if self.ndim == 0:
            raise ValueError("rewards must have shape (T, ...), got ().")
        check_dims(name, self.values, self.ndim, self.dims)
        self.terminated = step_flags("terminated", terminated, self.ndim, self.dims)
        if truncated is not None:
            self.truncated = step_flags("truncated", truncated, self.ndim, self.dims)
        self.gammas = step_fractions("gamma", gamma, self.dtype, self.ndim, self.dims, &self.job.gamma)
        self.lams = step_fractions("lam", lam, self.dtype, self.ndim, self.dims, &self.job.lam)
        if self.gammas is None and self.lams is not None:
            self.gammas = np.full_like(self.rewards, self.job.gamma)
        if self.lams is None and self.gammas is not None:
            self.lams = np.full_like(self.rewards, self.job.lam)
        return 0

    cdef cnp.ndarray floats(self, str name, value):
        return step_floats(name, value, self.dtype, self.ndim, self.dims)

    cdef int read_bootstraps(self, last_values, final_values) except -1:
        self.next_values = as_floats("last_values", last_values, self.dtype)
        cdef Py_ssize_t envs = cnp.PyArray_MultiplyList(self.dims + 1, self.ndim - 1)
        if envs != 1 or cnp.PyArray_SIZE(self.next_values) != 1:
            check_dims("last_values", self.next_values, self.ndim - 1, self.dims + 1)
        if final_values is not None:
            self.final_values = self.floats("final_values", final_values)
        elif self.truncated is not None:
            if np.greater(self.truncated, self.terminated).any():
                raise ValueError(
                    "final_values must hold the value of each truncated episode's last state, got None."
                )
            self.truncated = None
        return 0

    cdef cnp.ndarray checked_out(self, str name, out, cnp.ndarray other):
        array = as_out(name, out, (<object>self.rewards).shape, self.dtype)
        check_apart(name, array, (self.rewards, self.values, self.next_values, self.final_values, self.gammas,
                                  self.lams, self.log_ratios, self.terminated, self.truncated, other))
        return array

    cdef tuple estimate(self, int kind, out):
        """The advantages and returns, in the kind that the caller used."""
        cdef cnp.ndarray advantages, returns
        if out is None:
            advantages = new_result(self.dtype, self.ndim, self.dims)
            returns = new_result(self.dtype, self.ndim, self.dims)
            self.run(kind, advantages, returns)
            return in_kind(advantages, self.like), in_kind(returns, self.like)
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise TypeError(f"out must be a pair of arrays, (advantages, returns), got {describe(out)}.")
        out = tuple(out)
        advantages = self.checked_out("out[0]", out[0], None)
        self.run(kind, advantages, self.checked_out("out[1]", out[1], advantages))
        return out

    cdef int run(self, int kind, cnp.ndarray advantages, cnp.ndarray returns) except -1:
        cdef Py_ssize_t size = cnp.PyArray_SIZE(returns), start, stop = self.dims[0]
        if size == 0:
            return 0
        cdef Recurrence* job = &self.job
        job.kind, job.steps, job.envs = kind, stop, size // stop
        job.rewards, job.values = data_of(self.rewards), data_of(self.values)
        job.next_values, job.final_values = data_of(self.next_values), data_of(self.final_values)
        job.gammas, job.lams = data_of(self.gammas), data_of(self.lams)
        job.log_ratios = data_of(self.log_ratios)
        job.terminated, job.truncated = <uint8_t*>data_of(self.terminated), <uint8_t*>data_of(self.truncated)
        job.advantages, job.returns = data_of(advantages), data_of(returns)
        cdef bint wide = self.dtype.type_num == cnp.NPY_FLOAT64
        if size < LONG_JOB:
            returns_run(simd_level(), job, wide, 0, stop)
            return 0
        while stop:
            start = max(0, stop - 1 - STRETCH // job.envs)
            with nogil:
                returns_run(simd_level(), job, wide, start, stop)
            PyErr_CheckSignals()
            stop = start
        return 0


cdef double as_clip(str name, clip, cnp.dtype dtype) except? -1:
    """Finite, since an infinite ratio times an error of 0 would be NaN."""
    cdef double largest = FLT_MAX if dtype.type_num == cnp.NPY_FLOAT32 else DBL_MAX
    return largest if isinstance(clip, float) and clip == INFINITY else min(as_real(name, clip, 0), largest)


def gae(rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out):
    cdef Trajectory given = Trajectory.__new__(Trajectory)
    given.read(rewards, "values", values, terminated, truncated, gamma, lam)
    given.read_bootstraps(last_values, final_values)
    return given.estimate(GAE, out)


def vtrace(rewards, values, terminated, last_values, log_ratios, rho_clip, c_clip, gamma, lam, truncated,
           final_values, out):
    cdef Trajectory given = Trajectory.__new__(Trajectory)
    given.read(rewards, "values", values, terminated, truncated, gamma, lam)
    given.read_bootstraps(last_values, final_values)
    given.log_ratios = given.floats("log_ratios", log_ratios)
    given.job.rho_clip = as_clip("rho_clip", rho_clip, given.dtype)
    given.job.c_clip = as_clip("c_clip", c_clip, given.dtype)
    return given.estimate(VTRACE, out)


def retrace(rewards, q_values, next_values, terminated, log_ratios, gamma, lam, truncated, out):
    cdef Trajectory given = Trajectory.__new__(Trajectory)
    given.read(rewards, "q_values", q_values, terminated, truncated, gamma, lam)
    given.next_values = given.floats("next_values", next_values)
    given.log_ratios = given.floats("log_ratios", log_ratios)
    if out is not None:
        given.run(RETRACE, None, given.checked_out("out", out, None))
        return out
    returns = new_result(given.dtype, given.ndim, given.dims)
    given.run(RETRACE, None, returns)
    return in_kind(returns, given.like)
