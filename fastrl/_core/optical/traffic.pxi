# Arrivals and departures.

cdef inline Py_ssize_t draw(const Table* table, Rng* rng) noexcept nogil:
    cdef double chance = rng_uniform(rng)
    cdef Py_ssize_t half, low = 0, size = table.size
    while size > 1:
        half = size >> 1
        low += half * (table.cumulative[low + half - 1] <= chance)
        size -= half
    return low


cdef inline void expire_at_random(const Network* net, Game* game) noexcept nogil:
    """End the connections that leave before the next Poisson arrival.

    Exponential holding times have no memory: with n requests under way, the next event is an arrival with
    probability load / (load + n), and otherwise the end of any one of the n. That needs no clock and no
    queue. Lost requests count among the n, holding nothing, so the traffic does not depend on the policy.
    """
    cdef double event
    cdef Choice* ended
    while True:
        event = rng_uniform(&game.traffic) * (net.load + game.count)
        if event >= game.count:
            if game.count < net.capacity:
                return
            continue
        ended = &game.connections[<Py_ssize_t>event]
        if ended.path >= 0:
            switch(net, game, ended.path, ended.wavelength, -1)
        game.count -= 1
        ended[0] = game.connections[game.count]


cdef void expire_by(const Network* net, Game* game, int64_t tick) noexcept nogil:
    """End the connections of tick traffic, which form a heap, that leave on `tick` or before."""
    cdef int64_t* ticks = game.departures
    cdef Py_ssize_t slot, child
    while game.count and ticks[0] <= tick:
        switch(net, game, game.connections[0].path, game.connections[0].wavelength, -1)
        game.count -= 1
        slot, child = 0, 1
        while child < game.count:
            child += ticks[child + 1] < ticks[child]
            if ticks[game.count] <= ticks[child]:
                break
            move(game, child, slot)
            slot, child = child, 2 * child + 1
        move(game, game.count, slot)


cdef inline void move(Game* game, Py_ssize_t origin, Py_ssize_t slot) noexcept nogil:
    game.connections[slot], game.departures[slot] = game.connections[origin], game.departures[origin]


cdef inline void draw_request(const Network* net, Game* game) noexcept nogil:
    cdef uint64_t bits
    cdef Py_ssize_t source, destination
    if net.gaps.size:
        game.arrival += draw(&net.gaps, &game.traffic)
        game.leaves = game.arrival + draw(&net.holds, &game.traffic)
    if net.pairs.size:
        game.pair = draw(&net.pairs, &game.traffic)
    else:
        bits = rng_next(&game.traffic)
        source = (bits >> 32) * net.nodes >> 32
        destination = (bits & 0xFFFFFFFFULL) * (net.nodes - 1) >> 32
        game.pair = source * net.nodes + destination + (destination >= source)


cdef inline void prefetch_departures(const Network* net, const Game* game) noexcept nogil:
    """Look ahead in a copy of the random stream, for the connections that `advance` is likely to end."""
    cdef Rng ahead = game.traffic
    cdef int _
    rng_next(&ahead)
    prefetch(game.connections + game.count)
    for _ in range(3):
        prefetch(game.connections + min(<int>(rng_uniform(&ahead) * (net.load + game.count)), game.count))
    barrier()


cdef inline void advance(const Network* net, Game* game) noexcept nogil:
    """Move on to the next request."""
    draw_request(net, game)
    if net.gaps.size:
        expire_by(net, game, game.arrival)
    else:
        expire_at_random(net, game)
