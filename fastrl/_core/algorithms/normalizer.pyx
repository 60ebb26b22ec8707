"""The running mean and variance of observations, and observations in units of those."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport uint8_t

from fastrl._core.algorithms.batch cimport data

cnp.import_array()

cdef double EPSILON = 1e-8, CLIP = 10

ctypedef fused number:
    uint8_t
    float


cdef class Normalizer:
    """`clip((obs - mean) * scale, -limit, limit)` for each column, in float64.

    Args:
        adapts: For each column, whether it is normalised. The others pass unchanged.

    Attributes:
        mean, variance: Of `count` rows. They start at 0 and 1, which the first row replaces.
        scale: `1 / sqrt(variance + 1e-8)`.
        limit: 10, or infinity for a column that passes.
    """

    def __init__(self, adapts):
        self.adapts = np.array(adapts, bool).ravel().astype(float)
        self.width = len(self.adapts)
        self.limit = np.where(self.adapts, CLIP, np.inf)
        self.mean, self.variance, self.scale = np.zeros((3, self.width))
        self.assign(0, 1, 0)

    def assign(self, mean, variance, count):
        self.mean[:], self.variance[:], self.count = mean, variance, count
        self.rescale()

    def __call__(self, cnp.ndarray obs not None):
        """A new float32 array, from one that holds whole rows."""
        cdef int kind = cnp.NPY_UINT8 if cnp.PyArray_TYPE(obs) == cnp.NPY_UINT8 else cnp.NPY_FLOAT32
        obs = cnp.PyArray_FROM_OTF(obs, kind, cnp.NPY_ARRAY_IN_ARRAY)
        cdef Py_ssize_t size = cnp.PyArray_SIZE(obs)
        if not self.width or size % self.width:
            raise ValueError(f"obs must hold rows of {self.width} numbers, got {size}.")
        out = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(obs), cnp.PyArray_DIMS(obs), cnp.NPY_FLOAT32, 0)
        self.apply(<char*>data(obs), kind == cnp.NPY_UINT8, size, <float*>data(out))
        return out

    cdef void observe(self, const char* obs, bint is_bytes, Py_ssize_t size) noexcept nogil:
        """Count these rows. Call `rescale` afterwards."""
        if is_bytes:
            welford(self, <const uint8_t*>obs, size)
        else:
            welford(self, <const float*>obs, size)

    cdef void rescale(self) noexcept nogil:
        cdef const double* variance = <double*>data(self.variance)
        cdef double* scale = <double*>data(self.scale)
        cdef Py_ssize_t j
        for j in range(self.width):
            scale[j] = 1 / sqrt(variance[j] + EPSILON)

    cdef void apply(self, const char* obs, bint is_bytes, Py_ssize_t size, float* out) noexcept nogil:
        if is_bytes:
            standardize(self, <const uint8_t*>obs, size, out)
        else:
            standardize(self, <const float*>obs, size, out)


cdef void welford(Normalizer self, const number* obs, Py_ssize_t size) noexcept nogil:
    """Welford (1962), which a large mean beside a small spread does not disturb."""
    cdef const double* adapts = <double*>data(self.adapts)
    cdef double* mean = <double*>data(self.mean)
    cdef double* variance = <double*>data(self.variance)
    cdef Py_ssize_t j, width = self.width
    cdef double share, weight, deviation
    for _ in range(size // width):
        self.count += 1
        share = 1.0 / self.count
        for j in range(width):
            weight, deviation = adapts[j] * share, obs[j] - mean[j]
            mean[j] += weight * deviation
            variance[j] = (1 - weight) * (variance[j] + weight * deviation * deviation)
        obs += width


cdef void standardize(Normalizer self, const number* obs, Py_ssize_t size, float* out) noexcept nogil:
    cdef const double* mean = <double*>data(self.mean)
    cdef const double* scale = <double*>data(self.scale)
    cdef const double* limit = <double*>data(self.limit)
    cdef Py_ssize_t j, width = self.width
    cdef double x
    for _ in range(size // width):
        for j in range(width):
            x = (obs[j] - mean[j]) * scale[j]
            out[j] = <float>min(max(x, -limit[j]), limit[j])
        obs += width
        out += width
