# The features of each action.

FEATURES = ("fits", "hops", "congestion", "utilization", "usage", "neighbours")

cdef enum:
    UTILIZATION = 3
    USAGE = 4

cdef extern from "simd/rwa.h" nogil:
    enum: RWA_FEATURES

    ctypedef struct Candidate:
        uint64_t fits
        int width
        float congestion, per_pool, utilization
        const int16_t* usage
        const int16_t* spare
        Py_ssize_t stride
        int source, hops
        const uint16_t* heads

    ctypedef void (*WriteRows)(const Candidate* path, float* rows, uint8_t* mask) noexcept nogil
    const WriteRows* rwa_rows


cdef void describe(
    const Network* net, const Game* game, WriteRows write, float* rows, uint8_t* mask
) noexcept nogil:
    """Fill one game's (k * W + 1, F) features and its mask. Rows that do not fit are zero."""
    cdef Py_ssize_t word, action = 0, refuse = net.k * net.wavelengths
    cdef int path, hop
    cdef float congestion
    cdef uint64_t first_word
    cdef Candidate candidate
    candidate.utilization = game.busy / <double>(net.pools * net.wavelengths)
    candidate.per_pool = <float>1 / net.pools
    candidate.stride = net.wavelengths
    candidate.source = game.pair // <int>net.nodes
    for path in range(net.first_path[game.pair], net.first_path[game.pair + 1]):
        congestion, first_word = 0, ~0ULL
        for hop in range(net.first_hop[path], net.first_hop[path + 1]):
            first_word &= game.free[net.hops[hop] * net.words]
            congestion += <float>1 / game.room[net.hops[hop]]  # infinite only where nothing fits
            barrier()
        candidate.heads = net.heads + net.first_hop[path]
        candidate.hops = net.first_hop[path + 1] - net.first_hop[path]
        candidate.congestion = congestion
        for word in range(net.words):
            candidate.fits = fitting(net, game, path, word) if word else first_word
            candidate.width = min(64, net.wavelengths - 64 * word)
            candidate.usage, candidate.spare = game.usage + 64 * word, game.spare + 64 * word
            write(&candidate, rows + action * RWA_FEATURES, mask + action)
            action += candidate.width
    if action < refuse:
        memset(rows + action * RWA_FEATURES, 0, (refuse - action) * RWA_FEATURES * sizeof(float))
        memset(mask + action, 0, refuse - action)
    memset(rows + refuse * RWA_FEATURES, 0, RWA_FEATURES * sizeof(float))
    rows[refuse * RWA_FEATURES + UTILIZATION] = candidate.utilization
    # The mean over all wavelengths. With a 0 here, a learner raises its weight on usage just to refuse less.
    rows[refuse * RWA_FEATURES + USAGE] = candidate.utilization
    mask[refuse] = True
