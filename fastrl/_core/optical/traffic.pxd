# Arrivals and departures.

from libc.stdint cimport int64_t, uint64_t

from fastrl._core.optical.spectrum cimport Cdf, Lightpath, Network, State, barrier, occupy, prefetch
from fastrl._core.rng cimport Rng, rng_next, rng_uniform


cdef inline Py_ssize_t sample(const Cdf* cdf, Rng* rng) noexcept nogil:
    cdef double uniform = rng_uniform(rng)
    cdef Py_ssize_t half, low = 0, size = cdf.size
    while size > 1:
        half = size >> 1
        low += half * (cdf.values[low + half - 1] <= uniform)
        size -= half
    return low


cdef inline void move(State* env, Py_ssize_t origin, Py_ssize_t slot) noexcept nogil:
    env.lightpaths[slot], env.departures[slot] = env.lightpaths[origin], env.departures[origin]


cdef inline void provision(const Network* net, State* env, Lightpath lightpath) noexcept nogil:
    """Give the waiting request a lightpath that is available, or block it."""
    cdef Py_ssize_t slot = env.active
    if lightpath.path >= 0:
        occupy(net, env, lightpath, 1)
    if net.interarrival.size:
        if lightpath.path < 0:
            return
        while slot and env.departures[(slot - 1) >> 1] > env.departure:
            move(env, (slot - 1) >> 1, slot)
            slot = (slot - 1) >> 1
        env.departures[slot] = env.departure
    env.lightpaths[slot] = lightpath
    env.active += 1


cdef inline void release_at_random(const Network* net, State* env) noexcept nogil:
    """Release the lightpaths that depart before the next Poisson arrival.

    Exponential holding times have no memory: with n requests under way, the next event is an arrival with
    probability load / (load + n), and otherwise the end of any one of the n. That needs no clock and no
    queue. Blocked requests count among the n, holding nothing, so the traffic does not depend on the policy.
    """
    cdef double event
    cdef Lightpath* ended
    while True:
        event = rng_uniform(&env.traffic_rng) * (net.load + env.active)
        if event >= env.active:
            if env.active < net.capacity:
                return
            continue
        ended = &env.lightpaths[<Py_ssize_t>event]
        if ended.path >= 0:
            occupy(net, env, ended[0], -1)
        env.active -= 1
        ended[0] = env.lightpaths[env.active]


cdef inline void release_until(const Network* net, State* env, int64_t tick) noexcept nogil:
    """Release the lightpaths of tick traffic, which form a heap, that depart on `tick` or before."""
    cdef int64_t* ticks = env.departures
    cdef Py_ssize_t slot, child
    while env.active and ticks[0] <= tick:
        occupy(net, env, env.lightpaths[0], -1)
        env.active -= 1
        slot, child = 0, 1
        while child < env.active:
            child += ticks[child + 1] < ticks[child]
            if ticks[env.active] <= ticks[child]:
                break
            move(env, child, slot)
            slot, child = child, 2 * child + 1
        move(env, env.active, slot)


cdef inline void draw_request(const Network* net, State* env) noexcept nogil:
    cdef uint64_t bits
    cdef Py_ssize_t source, destination
    if net.interarrival.size:
        env.arrival += sample(&net.interarrival, &env.traffic_rng)
        env.departure = env.arrival + sample(&net.holding, &env.traffic_rng)
    if net.pairs.size:
        env.pair = sample(&net.pairs, &env.traffic_rng)
    else:
        bits = rng_next(&env.traffic_rng)
        source = (bits >> 32) * net.nodes >> 32
        destination = (bits & 0xFFFFFFFFULL) * (net.nodes - 1) >> 32
        env.pair = source * net.nodes + destination + (destination >= source)


cdef inline void prefetch_departures(const Network* net, const State* env) noexcept nogil:
    """Look ahead in a copy of the random stream, for what `next_request` is likely to release."""
    cdef Rng ahead = env.traffic_rng
    cdef int _
    rng_next(&ahead)
    prefetch(env.lightpaths + env.active)
    for _ in range(3):
        prefetch(env.lightpaths + min(<int>(rng_uniform(&ahead) * (net.load + env.active)), env.active))
    barrier()


cdef inline void next_request(const Network* net, State* env) noexcept nogil:
    draw_request(net, env)
    if net.interarrival.size:
        release_until(net, env, env.arrival)
    else:
        release_at_random(net, env)
