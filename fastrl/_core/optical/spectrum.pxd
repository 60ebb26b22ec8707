# The state of an RWA environment, and the wavelengths that are free in it.
#
# A link here is one set of wavelengths: with a spectrum for each direction, one direction of a link.

from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint64_t

from fastrl._core.rng cimport Rng

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void*)

cdef extern from "simd/rwa.h" nogil:
    void barrier "rwa_barrier"()

ctypedef struct Cdf:  # a distribution over [0, size)
    const double* values
    Py_ssize_t size

ctypedef struct Lightpath:
    int32_t path  # -1 for a request that is blocked
    int32_t wavelength

ctypedef struct State:  # pickles hold this layout
    Rng traffic_rng
    Rng policy_rng  # apart from the traffic, so that every policy meets the same requests
    int64_t arrival, departure  # the ticks of the waiting request
    int64_t busy  # wavelengths in use, summed over the links
    int32_t pair  # source * nodes + destination
    int32_t active  # entries of `lightpaths`
    uint64_t* free  # (links, words) a set bit is a free wavelength
    int32_t* num_free  # (links,)
    int16_t* usage  # (W,) links on which each wavelength is busy
    int16_t* free_degree  # (nodes, W) links at each node on which each wavelength is free
    Lightpath* lightpaths
    int64_t* departures  # the tick of each lightpath, for tick traffic

ctypedef struct Network:
    Py_ssize_t nodes, links, wavelengths, words, k
    const int32_t* first_path  # (nodes * nodes + 1,)
    const int32_t* first_hop  # (paths + 1,)
    const int32_t* hops  # the link of each
    const uint16_t* heads  # the node that each leads to
    const int32_t* ends  # (links, 2)
    Py_ssize_t capacity  # of `State.lightpaths`
    double load  # Erlang, for Poisson traffic
    Cdf interarrival, holding  # in ticks; empty for Poisson traffic
    Cdf pairs  # empty for uniform endpoints


cdef inline uint64_t available(const Network* net, const State* env, int path, size_t word) noexcept nogil:
    """Those of 64 wavelengths that are free from end to end."""
    cdef uint64_t bits = ~0ULL
    cdef int hop
    for hop in range(net.first_hop[path], net.first_hop[path + 1]):
        bits &= env.free[net.hops[hop] * net.words + word]
        barrier()
    return bits


cdef inline void occupy(const Network* net, State* env, Lightpath lightpath, int change) noexcept nogil:
    """Take a lightpath's wavelength along its path (`change` 1), or release it (-1)."""
    cdef int wavelength = lightpath.wavelength
    cdef int hop, start = net.first_hop[lightpath.path], stop = net.first_hop[lightpath.path + 1]
    cdef int16_t* free_degree = env.free_degree + wavelength
    cdef Py_ssize_t link
    for hop in range(start, stop):
        link = net.hops[hop]
        env.free[link * net.words + (wavelength >> 6)] ^= 1ULL << (wavelength & 63)
        env.num_free[link] -= change
        free_degree[net.ends[2 * link] * net.wavelengths] -= change
        free_degree[net.ends[2 * link + 1] * net.wavelengths] -= change
    env.usage[wavelength] += change * (stop - start)
    env.busy += change * (stop - start)
