"""The native learner. The matrix work is C, written once for all SIMD levels; the work on each row is here.

A `Perceptron` is a stack of layers on arrays that the caller owns. A `Network` makes action scores and state
values of one or two of them. `QLearning` and `PolicyGradient` act and learn with a network and an `Adam`.
Only a `Perceptron` may be called from several threads at once.
"""

import numpy as np

from fastrl._core.checks import refuse_values
from fastrl._core.learner.errors import diverged
from fastrl._core.memory import allocate

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, M_PI, cos, expf, fabsf, isfinite, log, logf, pow, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastrl._core.checks cimport as_dtype, as_flags, as_floats, as_int, as_out, check_dims
from fastrl._core.cpu cimport simd_level

cnp.import_array()

# Cimporting numpy.random would tie this module to the classes of the NumPy that it was built with.
cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        double (*next_double)(void* state) noexcept nogil

cdef extern from "learner/dispatch.h" nogil:
    const int MOST_FLOATS
    const double ADAM_BETA1, ADAM_BETA2

    ctypedef struct Layer:
        Py_ssize_t inputs, outputs
        const float* weight
        const float* bias
        float* weight_gradient
        float* bias_gradient

    ctypedef struct Stack:
        Layer* layers
        Py_ssize_t depth, units, widest
        bint tanh

    ctypedef struct AdamStep:
        float* weights
        float* gradient
        float* mean
        float* square
        Py_ssize_t size
        float scale, step, eps

    ctypedef struct Kernels:
        void (*forward)(const Stack*, const float*, Py_ssize_t, float*, float*, bint) noexcept nogil
        void (*backward)(const Stack*, const float*, Py_ssize_t, float*, bint) noexcept nogil
        double (*sum_of_squares)(const float*, Py_ssize_t) noexcept nogil
        void (*adam_step)(const AdamStep*) noexcept nogil

    const Kernels* kernels_at(int level)
    Py_ssize_t scratch_floats(const Stack* stack, Py_ssize_t rows)
    void summarize(const float* x, Py_ssize_t rows, Py_ssize_t columns, float* out)
    uint64_t flush_denormals()
    void set_float_mode(uint64_t mode)

cdef enum:
    CHUNK = 64  # rows that go through a stack together
    BRIEF_WORK = 1 << 22  # weights times rows; less than this keeps the GIL
    WORK_BETWEEN_SIGNALS = 1 << 27

cdef cnp.dtype FLOAT32 = np.dtype(np.float32), INT64 = np.dtype(np.int64)


cdef inline const Kernels* kernels() noexcept nogil:
    return kernels_at(simd_level())


cdef inline float* floats(cnp.ndarray array) noexcept:
    return <float*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray new_array(int type_number, Py_ssize_t rows, Py_ssize_t columns=0):
    """(rows, columns), or (rows,) without columns."""
    cdef cnp.npy_intp dims[2]
    dims[:] = [rows, columns]
    return cnp.PyArray_EMPTY(2 if columns else 1, dims, type_number, 0)


cpdef cnp.ndarray aligned_zeros(count):
    """`count` float32 zeros that start on a cache line."""
    cdef cnp.ndarray memory = allocate("The network", 4 * count + 64)
    start = -<Py_ssize_t>cnp.PyArray_DATA(memory) & 63
    return memory[start:start + 4 * count].view(FLOAT32)


include "perceptron.pxi"
include "network.pxi"
include "adam.pxi"
include "learner.pxi"
include "q_learning.pxi"
include "policy_gradient.pxi"
