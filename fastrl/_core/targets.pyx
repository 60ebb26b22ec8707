"""One-step targets: of Q-learning, of its distributional forms, and of SAC and TD3."""

import numpy as np

from fastrl._core.checks import refuse_values
from fastrl._core.shapes import has_critics_apart, wrong_critics

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, uint8_t

from fastrl._core.broadcast cimport data_of, step_flags, step_floats, step_fractions
from fastrl._core.checks cimport (
    LONG_JOB,
    as_flags,
    as_floats,
    as_out,
    as_real,
    check_apart,
    check_dims,
    first_tensor,
    has_dims,
    in_kind,
    is_ready,
)
from fastrl._core.cpu cimport simd_level
from fastrl._core.results cimport new_result

cnp.import_array()

cdef extern from "simd/targets.h" nogil:
    void targets_run(int level, const Targets* job, bint wide, Py_ssize_t start, Py_ssize_t stop)

cdef extern from "simd/soft_targets.h" nogil:
    void soft_targets_run(int level, const SoftTargets* job, bint wide, Py_ssize_t start, Py_ssize_t stop)

cdef extern from "simd/distributions.h" nogil:
    enum:
        SCRATCH_PER_ATOM

    ctypedef struct Distributions:
        Targets step
        Py_ssize_t atoms
        const void* support
        void* scratch

    void distributions_run(int level, const Distributions* job, bint wide, Py_ssize_t start, Py_ssize_t stop)

ctypedef void (*Kernel)(int, const void*, bint, Py_ssize_t, Py_ssize_t) noexcept nogil

cdef enum:
    STRETCH = 1 << 23  # elements between two looks at Ctrl-C


cdef void compute_targets(const Targets* job, bint wide) noexcept nogil:
    """Other modules call this and the next, so that the SIMD variants are compiled once."""
    targets_run(simd_level(), job, wide, 0, job.rows)


cdef void compute_soft_targets(const SoftTargets* job, bint wide) noexcept nogil:
    soft_targets_run(simd_level(), job, wide, 0, job.rows)


cdef void run_q(int level, const void* job, bint wide, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    targets_run(level, <const Targets*>job, wide, start, stop)


cdef void run_soft(int level, const void* job, bint wide, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    soft_targets_run(level, <const SoftTargets*>job, wide, start, stop)


cdef void run_distributions(int level, const void* job, bint wide, Py_ssize_t start,
                            Py_ssize_t stop) noexcept nogil:
    distributions_run(level, <const Distributions*>job, wide, start, stop)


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


@cython.final
@cython.freelist(4)
@cython.internal
@cython.no_gc
@cython.freelist(2)
cdef class Batch:
    """The checked arguments of one call. `step` points into them."""

    cdef cnp.ndarray target, chooser, rewards, terminated, gammas, legal, result
    cdef cnp.dtype dtype
    cdef Targets step
    cdef void* scratch

    def __dealloc__(self):
        if self.scratch != NULL:
            PyMem_Free(self.scratch)

    cdef inline int read_target(self, str name, target) except -1:
        self.target = <cnp.ndarray>target if is_ready(target, cnp.NPY_FLOAT32) else as_floats(name, target)
        self.dtype = <cnp.dtype>cnp.PyArray_DESCR(self.target)
        return cnp.PyArray_NDIM(self.target)

    cdef inline int read_steps(self, int ndim, rewards, terminated, gamma) except -1:
        """The arguments that have the first `ndim` axes of the target."""
        cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(self.target)
        self.rewards = step_floats("rewards", rewards, self.dtype, ndim, dims)
        self.terminated = step_flags("terminated", terminated, ndim, dims)
        self.gammas = step_fractions("gamma", gamma, self.dtype, ndim, dims, &self.step.gamma)
        self.step.rows = dims[0] if ndim == 1 else cnp.PyArray_MultiplyList(dims, ndim)
        self.step.rewards, self.step.gammas = data_of(self.rewards), data_of(self.gammas)
        self.step.terminated = <const uint8_t*>data_of(self.terminated)
        return 0

    cdef inline int read_choice(self, int axis, str name, online, legal) except -1:
        """What chooses along the target's `axis`. `name` is that of `online`."""
        cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(self.target)
        self.step.actions = dims[axis]
        self.step.chooser = self.step.target = data_of(self.target)
        if online is not None:
            self.chooser = step_floats(name, online, self.dtype, cnp.PyArray_NDIM(self.target), dims)
            self.step.chooser = data_of(self.chooser)
        if legal is not None:
            self.legal = as_flags("legal", legal)
            check_dims("legal", self.legal, axis + 1, dims)
            self.step.legal = <const uint8_t*>data_of(self.legal)
            check_legal(&self.step)
        return 0

    cdef inline int read_out(self, out, int ndim, cnp.npy_intp* dims, others) except -1:
        """`others` are the arrays that the kernel reads beside this object's."""
        if out is None:
            self.result = new_result(self.dtype, ndim, dims)
        else:
            self.result = as_out("out", out, tuple([dims[axis] for axis in range(ndim)]), self.dtype)
            inputs = (self.target, self.chooser, self.rewards, self.terminated, self.gammas, self.legal)
            check_apart("out", self.result, (*inputs, *others))
        self.step.out = data_of(self.result)
        return 0

    cdef int reserve(self, Py_ssize_t nbytes) except -1:
        self.scratch = PyMem_Malloc(nbytes)
        if self.scratch == NULL:
            raise MemoryError
        return 0

    cdef inline int run(self, Kernel kernel, const void* job, Py_ssize_t width) except -1:
        """A row has `width` elements. A long job runs without the GIL, and looks for Ctrl-C."""
        cdef bint wide = self.dtype.type_num == cnp.NPY_FLOAT64
        cdef Py_ssize_t start = 0, stop, rows = self.step.rows
        if rows * width < LONG_JOB:
            kernel(simd_level(), job, wide, 0, rows)
            return 0
        while start < rows:
            stop = min(rows, start + 1 + STRETCH // width)
            with nogil:
                kernel(simd_level(), job, wide, start, stop)
            PyErr_CheckSignals()
            start = stop
        return 0

    cdef inline answer(self, target, rewards, out):
        """The result, in the kind that the caller used."""
        if out is not None:
            return out
        if target is self.target and rewards is self.rewards:
            return self.result
        return in_kind(self.result, first_tensor(target, rewards))


@cython.binding(False)  # a built-in function, which the interpreter calls more directly
def q_targets(rewards, terminated, next_q_target, next_q_online, gamma, legal, out):
    cdef Batch batch = Batch.__new__(Batch)
    cdef int axis = batch.read_target("next_q_target", next_q_target) - 1
    cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(batch.target)
    if axis < 1 or dims[axis] == 0:
        shape = (<object>batch.target).shape
        raise ValueError(f"next_q_target must have shape (B, A), A > 0, or (B, ..., A), got {shape}.")
    batch.read_steps(axis, rewards, terminated, gamma)
    batch.read_choice(axis, "next_q_online", next_q_online, legal)
    batch.read_out(out, axis, dims, ())
    batch.run(run_q, &batch.step, dims[axis])
    return batch.answer(next_q_target, rewards, out)


cdef cnp.ndarray as_support(support, cnp.dtype dtype, cnp.npy_intp atoms):
    cdef cnp.ndarray array = step_floats("support", support, dtype, 1, &atoms)
    if not 2 <= atoms <= INT32_MAX:
        raise ValueError(f"support must have from 2 to {INT32_MAX} atoms, got {atoms}.")
    cdef const float* narrow = <const float*>data_of(array)
    cdef const double* wide = <const double*>data_of(array)
    cdef double atom, before = -INFINITY
    cdef Py_ssize_t k
    for k in range(atoms):
        atom = narrow[k] if dtype.type_num == cnp.NPY_FLOAT32 else wide[k]
        if not before < atom < INFINITY:
            refuse_values("support", array, np.arange(atoms) == k, "finite numbers in rising order")
        before = atom
    return array


cdef distribution_targets(str name, str online_name, rewards, terminated, target, online, bint projects,
                          support, gamma, legal, out):
    cdef Batch batch = Batch.__new__(Batch)
    cdef int axis = batch.read_target(name, target) - 2
    cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(batch.target)
    if axis < 1 or dims[axis] == 0 or dims[axis + 1] == 0:
        given = (<object>batch.target).shape
        raise ValueError(f"{name} must have shape (B, A, K), A > 0, K > 0, got {given}.")
    batch.read_steps(axis, rewards, terminated, gamma)
    batch.read_choice(axis, online_name, online, legal)
    cdef Py_ssize_t atoms = dims[axis + 1]
    cdef cnp.ndarray points = None
    if projects:
        points = as_support(support, batch.dtype, atoms)
        batch.reserve(SCRATCH_PER_ATOM * cnp.PyArray_NBYTES(points))
    cdef cnp.npy_intp[64] shape  # the most axes that an array has
    cdef int i
    for i in range(axis):
        shape[i] = dims[i]
    shape[axis] = atoms
    batch.read_out(out, axis + 1, shape, (points,))
    cdef Distributions job = Distributions(batch.step, atoms, data_of(points), batch.scratch)
    batch.run(run_distributions, &job, dims[axis] * atoms)
    return batch.answer(target, rewards, out)


def categorical_targets(rewards, terminated, next_probs, support, next_probs_online, gamma, legal, out):
    return distribution_targets("next_probs", "next_probs_online", rewards, terminated, next_probs,
                                next_probs_online, True, support, gamma, legal, out)


def quantile_targets(rewards, terminated, next_quantiles, next_quantiles_online, gamma, legal, out):
    return distribution_targets("next_quantiles", "next_quantiles_online", rewards, terminated,
                                next_quantiles, next_quantiles_online, False, None, gamma, legal, out)


cdef cnp.ndarray as_column(str name, value, cnp.dtype dtype, cnp.npy_intp rows):
    """(rows,) or (rows, 1)."""
    cdef cnp.ndarray array = as_floats(name, value, dtype)
    cdef cnp.npy_intp[2] dims = [rows, 1]
    if not has_dims(array, 2, dims):
        check_dims(name, array, 1, dims)
    return array


def soft_targets(rewards, terminated, next_q, next_log_probs, alpha, gamma, out):
    cdef Batch batch = Batch.__new__(Batch)
    cdef bint apart = type(next_q) is tuple and len(next_q) > 0
    apart = apart or (not cnp.PyArray_CheckExact(next_q) and has_critics_apart(next_q))
    if apart:
        next_q = tuple(next_q)
    first = next_q[0] if apart else next_q
    cdef int ndim = batch.read_target("next_q", first)
    cdef cnp.npy_intp* dims = cnp.PyArray_DIMS(batch.target)
    cdef Py_ssize_t critic, critics = dims[1] if ndim == 2 else 1
    if not 1 <= ndim <= 2 or critics == 0 or (apart and critics > 1):
        raise wrong_critics((<object>batch.target).shape, apart)
    batch.read_steps(1, rewards, terminated, gamma)

    cdef SoftTargets job
    job.rows, job.critics, job.stride = dims[0], len(next_q) if apart else critics, critics
    job.gamma, job.alpha = batch.step.gamma, as_real("alpha", alpha, 0)
    job.rewards, job.gammas, job.terminated = batch.step.rewards, batch.step.gammas, batch.step.terminated
    cdef cnp.ndarray log_probs = None, column
    if next_log_probs is not None:
        log_probs = as_column("next_log_probs", next_log_probs, batch.dtype, job.rows)
    others = [log_probs]
    batch.reserve(job.critics * sizeof(void*))
    cdef const void** values = <const void**>batch.scratch
    for critic in range(job.critics):
        if apart and critic:
            column = as_column("next_q", next_q[critic], batch.dtype, job.rows)
            others.append(column)
            values[critic] = data_of(column)
        else:
            values[critic] = cnp.PyArray_BYTES(batch.target) + critic * cnp.PyArray_ITEMSIZE(batch.target)
    batch.read_out(out, 1, dims, others)
    job.log_probs, job.next_q, job.out = data_of(log_probs), values, batch.step.out
    batch.run(run_soft, &job, job.critics)
    return batch.answer(first, rewards, out)
