"""The features and the mask of each action of the waiting request."""

from libc.stdint cimport int16_t, uint16_t, uint64_t
from libc.string cimport memset

from fastrl._core.cpu cimport simd_level
from fastrl._core.optical.spectrum cimport available, barrier, lowest_bit

FEATURES = ("fits", "hops", "congestion", "utilization", "usage", "neighbours")

cdef enum:
    UTILIZATION = 3
    USAGE = 4

cdef extern from "simd/rwa.h" nogil:
    ctypedef struct Candidate:
        uint64_t fits
        int width
        float congestion, per_link, utilization
        const int16_t* usage
        const int16_t* free_degree
        Py_ssize_t stride
        int source, hops
        const uint16_t* heads

    ctypedef void (*WriteRows)(const Candidate* path, float* rows, uint8_t* mask) noexcept nogil
    const WriteRows* rwa_rows


cdef void write_obs(const Network* net, const State* env, float* rows, uint8_t* mask) noexcept nogil:
    """Fill the (k * W + 1, F) features and the mask. The row of an illegal action is zero."""
    cdef Py_ssize_t word, action = 0, reject = net.k * net.wavelengths
    cdef int path, hop
    cdef float congestion
    cdef uint64_t first_word
    cdef Candidate candidate
    cdef WriteRows write = rwa_rows[simd_level()]
    candidate.utilization = env.busy / <double>(net.links * net.wavelengths)
    candidate.per_link = <float>1 / net.links
    candidate.stride = net.wavelengths
    candidate.source = env.pair // <int>net.nodes
    for path in range(net.first_path[env.pair], net.first_path[env.pair + 1]):
        congestion, first_word = 0, ~0ULL
        for hop in range(net.first_hop[path], net.first_hop[path + 1]):
            first_word &= env.free[net.hops[hop] * net.words]
            congestion += <float>1 / env.num_free[net.hops[hop]]  # infinite only where nothing fits
            barrier()
        candidate.heads = net.heads + net.first_hop[path]
        candidate.hops = net.first_hop[path + 1] - net.first_hop[path]
        candidate.congestion = congestion
        for word in range(net.words):
            candidate.fits = available(net, env, path, word) if word else first_word
            candidate.width = min(64, net.wavelengths - 64 * word)
            candidate.usage, candidate.free_degree = env.usage + 64 * word, env.free_degree + 64 * word
            write(&candidate, rows + action * RWA_FEATURES, mask + action)
            action += candidate.width
    if action < reject:
        memset(rows + action * RWA_FEATURES, 0, (reject - action) * RWA_FEATURES * sizeof(float))
        memset(mask + action, 0, reject - action)
    memset(rows + reject * RWA_FEATURES, 0, RWA_FEATURES * sizeof(float))
    rows[reject * RWA_FEATURES + UTILIZATION] = candidate.utilization
    # The mean over all wavelengths. With a 0 here, a learner raises its weight on usage just to reject less.
    rows[reject * RWA_FEATURES + USAGE] = candidate.utilization
    mask[reject] = True


cdef void write_mask(const Network* net, const State* env, uint8_t* mask) noexcept nogil:
    """The mask of `write_obs` alone, into zeroed memory."""
    cdef int path, first = net.first_path[env.pair]
    cdef Py_ssize_t word
    cdef uint64_t bits
    mask[net.k * net.wavelengths] = True
    for path in range(first, net.first_path[env.pair + 1]):
        for word in range(net.words):
            bits = available(net, env, path, word)
            while bits:
                mask[(path - first) * net.wavelengths + 64 * word + lowest_bit(bits)] = True
                bits &= bits - 1
