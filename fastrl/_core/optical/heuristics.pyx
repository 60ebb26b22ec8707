"""The RWA heuristics. Each picks a lightpath among the candidate paths [start, stop)."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t

from fastrl._core.optical.spectrum cimport Lightpath, available, lowest_bit
from fastrl._core.optical.traffic cimport next_request, provision
from fastrl._core.rng cimport rng_below

HEURISTICS = ("sp_ff", "ksp_ff", "ff_ksp", "most_used", "least_loaded", "random")


cdef inline int popcount(uint64_t x) noexcept nogil:
    x -= x >> 1 & 0x5555555555555555ULL
    x = (x & 0x3333333333333333ULL) + (x >> 2 & 0x3333333333333333ULL)
    return ((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t first_fit(const Network* net, const State* env, int path) noexcept nogil:
    """The lowest available wavelength, or W."""
    cdef Py_ssize_t word
    cdef uint64_t bits
    for word in range(net.words):
        bits = available(net, env, path, word)
        if bits:
            return word * 64 + lowest_bit(bits)
    return net.wavelengths


cdef inline int count_available(const Network* net, const State* env, int path) noexcept nogil:
    cdef Py_ssize_t word
    cdef int count = 0
    for word in range(net.words):
        count += popcount(available(net, env, path, word))
    return count


cdef inline Lightpath ksp_ff(const Network* net, const State* env, int start, int stop) noexcept nogil:
    cdef int path, wavelength
    for path in range(start, stop):
        wavelength = first_fit(net, env, path)
        if wavelength < net.wavelengths:
            return Lightpath(path, wavelength)
    return Lightpath(-1, 0)


cdef Lightpath ff_ksp(const Network* net, const State* env, int start, int stop) noexcept nogil:
    cdef Lightpath best = Lightpath(-1, net.wavelengths)
    cdef int path, wavelength
    for path in range(start, stop):
        wavelength = first_fit(net, env, path)
        if wavelength < best.wavelength:
            best = Lightpath(path, wavelength)
    return best


cdef Lightpath most_used(const Network* net, const State* env, int start, int stop) noexcept nogil:
    cdef Lightpath best = Lightpath(-1, 0)
    cdef int path, hops, wavelength, used, fewest = net.nodes, most = -1
    cdef Py_ssize_t word
    cdef uint64_t bits
    for path in range(start, stop):
        hops = net.first_hop[path + 1] - net.first_hop[path]
        if hops > fewest:
            continue
        for word in range(net.words):
            bits = available(net, env, path, word)
            while bits:
                wavelength = word * 64 + lowest_bit(bits)
                bits &= bits - 1
                used = env.usage[wavelength]
                if hops < fewest or used > most or (used == most and wavelength < best.wavelength):
                    best, fewest, most = Lightpath(path, wavelength), hops, used
    return best


cdef Lightpath least_loaded(const Network* net, const State* env, int start, int stop) noexcept nogil:
    cdef int path, count, best = start, most = 0
    for path in range(start, stop):
        count = count_available(net, env, path)
        if count > most:
            best, most = path, count
    return ksp_ff(net, env, best, best + 1)


cdef Lightpath random_fit(const Network* net, State* env, int start, int stop) noexcept nogil:
    cdef int path
    cdef Py_ssize_t word, _, skip, total = 0
    cdef uint64_t bits
    for path in range(start, stop):
        total += count_available(net, env, path)
    skip = rng_below(&env.policy_rng, max(total, 1))
    for path in range(start, stop):
        for word in range(net.words):
            bits = available(net, env, path, word)
            if skip < popcount(bits):
                for _ in range(skip):
                    bits &= bits - 1
                return Lightpath(path, word * 64 + lowest_bit(bits))
            skip -= popcount(bits)
    return Lightpath(-1, 0)


cdef inline Lightpath route(const Network* net, State* env, int heuristic) noexcept nogil:
    cdef int start = net.first_path[env.pair], stop = net.first_path[env.pair + 1]
    if heuristic <= KSP_FF:
        return ksp_ff(net, env, start, start + 1 if heuristic == SP_FF else stop)
    if heuristic == FF_KSP:
        return ff_ksp(net, env, start, stop)
    if heuristic == MOST_USED:
        return most_used(net, env, start, stop)
    if heuristic == LEAST_LOADED:
        return least_loaded(net, env, start, stop)
    return random_fit(net, env, start, stop)


cdef int64_t heuristic_action(const Network* net, State* env, int heuristic) noexcept nogil:
    cdef Lightpath lightpath = route(net, env, heuristic)
    if lightpath.path < 0:
        return net.k * net.wavelengths
    return (lightpath.path - net.first_path[env.pair]) * net.wavelengths + lightpath.wavelength


cdef int simulate(Network net, State* env, int heuristic, int64_t requests, int64_t* counts) except -1:
    """Let a heuristic route `requests` requests, and add each to `counts[pair, blocked]` unless NULL."""
    cdef int64_t _, batch, longest = 1 + 10_000_000 // (net.k * (net.wavelengths + net.nodes))
    cdef Lightpath lightpath
    while requests:
        batch = min(requests, longest)
        requests -= batch
        with nogil:
            for _ in range(batch):
                lightpath = route(&net, env, heuristic)
                if counts:
                    counts[2 * env.pair + (lightpath.path < 0)] += 1
                provision(&net, env, lightpath)
                next_request(&net, env)
        PyErr_CheckSignals()
