# The state of a game, and the wavelengths that are free in it.

ctypedef struct Table:  # a distribution over [0, size), by its cumulative probabilities
    const double* cumulative
    Py_ssize_t size

ctypedef struct Choice:
    int32_t path  # -1 for a request that is lost
    int32_t wavelength

ctypedef struct Game:
    Rng traffic
    Rng choices  # apart from the traffic, so that every policy meets the same requests
    int64_t arrival, leaves  # the ticks of the waiting request
    int64_t busy  # wavelengths in use, summed over the pools
    int32_t pair  # source * nodes + destination
    int32_t count  # of connections
    uint64_t* free  # (pools, words)
    int32_t* room  # (pools,) how many wavelengths are free
    int16_t* usage  # (W,) pools in which each wavelength is busy
    int16_t* spare  # (nodes, W) pools at each node in which each wavelength is free
    Choice* connections
    int64_t* departures  # the tick of each connection, for tick traffic

ctypedef struct Network:
    Py_ssize_t nodes, pools, wavelengths, words, k
    const int32_t* first_path  # (nodes * nodes + 1,)
    const int32_t* first_hop  # (paths + 1,)
    const int32_t* hops  # the pool of each
    const uint16_t* heads  # the node that each leads to
    const int32_t* ends  # (pools, 2)
    Py_ssize_t capacity  # connections in one game
    double load  # Erlang, for Poisson traffic
    Table gaps, holds  # empty for Poisson traffic
    Table pairs  # empty for uniform endpoints


cdef inline int count_bits(uint64_t x) noexcept nogil:
    x -= x >> 1 & 0x5555555555555555ULL
    x = (x & 0x3333333333333333ULL) + (x >> 2 & 0x3333333333333333ULL)
    return ((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


cdef inline uint64_t fitting(const Network* net, const Game* game, int path, Py_ssize_t word) noexcept nogil:
    """Those of 64 wavelengths that are free from end to end."""
    cdef uint64_t bits = ~0ULL
    cdef int hop
    for hop in range(net.first_hop[path], net.first_hop[path + 1]):
        bits &= game.free[net.hops[hop] * net.words + word]
        barrier()
    return bits


cdef inline Py_ssize_t first_fit(const Network* net, const Game* game, int path) noexcept nogil:
    """The lowest wavelength that fits, or W."""
    cdef Py_ssize_t word
    cdef uint64_t bits
    for word in range(net.words):
        bits = fitting(net, game, path, word)
        if bits:
            return word * 64 + lowest_bit(bits)
    return net.wavelengths


cdef inline int count_fits(const Network* net, const Game* game, int path) noexcept nogil:
    cdef Py_ssize_t word
    cdef int count = 0
    for word in range(net.words):
        count += count_bits(fitting(net, game, path, word))
    return count


cdef inline void switch(const Network* net, Game* game, int path, int wavelength, int taken) noexcept nogil:
    """Take a wavelength along a path (`taken` 1) or give it back (-1)."""
    cdef int hop, start = net.first_hop[path], stop = net.first_hop[path + 1]
    cdef int16_t* spare = game.spare + wavelength
    cdef Py_ssize_t pool
    for hop in range(start, stop):
        pool = net.hops[hop]
        game.free[pool * net.words + (wavelength >> 6)] ^= 1ULL << (wavelength & 63)
        game.room[pool] -= taken
        spare[net.ends[2 * pool] * net.wavelengths] -= taken
        spare[net.ends[2 * pool + 1] * net.wavelengths] -= taken
    game.usage[wavelength] += taken * (stop - start)
    game.busy += taken * (stop - start)


cdef void empty(const Network* net, Game* game) noexcept nogil:
    cdef Py_ssize_t pool, word, end, wavelength
    game.arrival = game.busy = game.count = 0
    memset(game.usage, 0, net.wavelengths * sizeof(int16_t))
    memset(game.spare, 0, net.nodes * net.wavelengths * sizeof(int16_t))
    for pool in range(net.pools):
        game.room[pool] = net.wavelengths
        for word in range(net.words):
            game.free[pool * net.words + word] = ~0ULL >> max(0, 64 * (word + 1) - net.wavelengths)
        for end in range(2 * pool, 2 * pool + 2):
            for wavelength in range(net.wavelengths):
                game.spare[net.ends[end] * net.wavelengths + wavelength] += 1
