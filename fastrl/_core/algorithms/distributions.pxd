from libc.math cimport M_PI, cos, expf, log, logf, sqrt


# Cimporting numpy.random would tie a module to the classes of the NumPy that it was built with.
cdef extern from "numpy/random/bitgen.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        double (*next_double)(void* state) noexcept nogil


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)


cdef inline double standard_normal(bitgen_t* rng) noexcept nogil:
    """Box and Muller, 1958."""
    cdef double radius = sqrt(-2 * log(1 - uniform(rng)))
    return radius * cos(2 * M_PI * uniform(rng))


cdef inline Py_ssize_t categorical(bitgen_t* rng, const float* probs, Py_ssize_t count) noexcept nogil:
    """Never an index of probability 0, however the probabilities' sum was rounded."""
    cdef Py_ssize_t i, chosen = 0
    cdef double left = uniform(rng)
    for i in range(count):
        if probs[i] > 0 and left >= 0:
            chosen = i
            left -= probs[i]
    return chosen


cdef inline float log_softmax(float* logits, Py_ssize_t count, float* probs) noexcept nogil:
    """Turns `logits` into log-probabilities, fills `probs`, and returns the entropy."""
    cdef Py_ssize_t i
    cdef float highest = logits[0], shifted, mass = 0, mean = 0
    for i in range(1, count):
        highest = max(highest, logits[i])
    for i in range(count):
        logits[i] = shifted = logits[i] - highest
        probs[i] = 0 if shifted < -80 else expf(shifted)
        mass += probs[i]
        mean += probs[i] * shifted
    cdef float log_mass = logf(mass), scale = 1 / mass
    for i in range(count):
        logits[i] -= log_mass
        probs[i] *= scale
    return log_mass - mean * scale
