"""Routing and wavelength assignment on bit masks: traffic, decisions, heuristics and observations.

A pool is one set of wavelengths: a link, or one direction of a link. Action `p * W + w` puts the waiting
request on candidate path p and wavelength w, and action `k * W` refuses it.
"""

import numpy as np

from fastrl._core.memory import check_fits

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport _Py_REFCNT
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fastrl._core.checks cimport as_dtype, check_dims, is_ready
from fastrl._core.cpu cimport simd_level
from fastrl._core.rng cimport Rng, rng_below, rng_next, rng_uniform

cnp.import_array()

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void*)

cdef extern from "simd/rwa.h" nogil:
    void barrier "rwa_barrier"()

include "spectrum.pxi"
include "traffic.pxi"
include "decisions.pxi"
include "observations.pxi"

cdef cnp.dtype INT64 = np.dtype(np.int64)


cdef Table as_table(cnp.ndarray cumulative):
    return Table(<const double*>cnp.PyArray_DATA(cumulative), cnp.PyArray_SIZE(cumulative))


@cython.final
cdef class Games:
    """N games on one network. `plan` is a checked `fastrl.optical._plan.Plan`; only actions are checked here.

    Every method but `run` keeps the GIL, so that no two threads move one game at once.
    """

    cdef Network net
    cdef Py_ssize_t count, stride
    cdef Py_ssize_t[5] offsets
    cdef readonly object plan
    cdef cnp.ndarray state
    cdef list handed_out  # the memory of the latest observations

    def __init__(self, plan, Py_ssize_t count):
        cdef Network* net = &self.net
        cdef const int32_t[::1] first_path = plan.routes.first_path, first_hop = plan.routes.first_hop
        cdef const int32_t[::1] hops = plan.hops, ends = plan.ends.ravel()
        net.first_path, net.first_hop, net.hops, net.ends = &first_path[0], &first_hop[0], &hops[0], &ends[0]
        cdef const uint16_t[::1] heads = plan.routes.heads
        net.heads = &heads[0]
        net.nodes, net.pools, net.k = plan.topology.num_nodes, len(plan.ends), plan.k
        net.wavelengths, net.words = plan.wavelengths, (plan.wavelengths + 63) // 64
        net.gaps, net.holds, net.pairs = as_table(plan.gaps), as_table(plan.holds), as_table(plan.pairs)
        net.load = plan.erlangs
        if net.gaps.size:  # at most one arrival a tick
            net.capacity = min(net.pools * net.wavelengths, net.holds.size)
        else:  # the requests under way are Poisson(load), and pass this with a probability below 1e-30
            net.capacity = int(plan.erlangs + 12 * plan.erlangs**0.5) + 64
        sizes = [
            sizeof(Game),
            net.pools * net.words * sizeof(uint64_t),
            (net.pools + 1) // 2 * 2 * sizeof(int32_t),
            (net.wavelengths * (1 + net.nodes) + 64) // 4 * 4 * sizeof(int16_t) + 8,  # see Candidate.stride
            net.capacity * sizeof(Choice),
            net.capacity * sizeof(int64_t) if net.gaps.size else 0,
        ]
        self.offsets = [sum(sizes[:part]) for part in range(1, 6)]
        self.stride = (sum(sizes) + 63) // 64 * 64 | 64  # an odd number of cache lines spreads over the sets
        observed = (plan.k * plan.wavelengths + 1) * len(FEATURES) * sizeof(float)
        check_fits(f"Running {count} games of this size", int(count) * (int(self.stride) + observed))
        self.plan, self.count, self.handed_out = plan, count, []
        self.state = np.zeros((count, self.stride // 8), np.uint64)
        self.link()

    cdef inline Game* game(self, Py_ssize_t i) noexcept:
        return <Game*>(cnp.PyArray_BYTES(self.state) + i * self.stride)

    cdef inline void fetch(self, Py_ssize_t i, Py_ssize_t size) noexcept:
        """Ask the cache for the first bytes of a game."""
        cdef const char* row = <char*>self.game(i)
        cdef Py_ssize_t line
        for line in range((size + 63) // 64):
            prefetch(row + 64 * line)
        barrier()

    cdef void link(self) noexcept:
        """Point each game at the arrays that follow it in its row of `state`."""
        cdef Py_ssize_t i
        cdef char* row
        for i in range(self.count):
            row = <char*>self.game(i)
            self.game(i).free = <uint64_t*>(row + self.offsets[0])
            self.game(i).room = <int32_t*>(row + self.offsets[1])
            self.game(i).usage = <int16_t*>(row + self.offsets[2])
            self.game(i).spare = self.game(i).usage + self.net.wavelengths
            self.game(i).connections = <Choice*>(row + self.offsets[3])
            self.game(i).departures = <int64_t*>(row + self.offsets[4])

    def __reduce__(self):
        return Games, (self.plan, self.count), self.state

    def __setstate__(self, state):
        self.state[...] = state
        self.link()

    def seed(self, Py_ssize_t game, const uint64_t[::1] words):
        """Set one game's random streams from four words."""
        cdef Rng* choices = &self.game(game).choices
        cdef int i
        memcpy(&self.game(game).traffic, &words[0], sizeof(Rng))
        for i in range(4):
            choices.words[i] = rng_next(&self.game(game).traffic) * 0x9E3779B97F4A7C15ULL | 1

    def reset(self):
        """Free every wavelength and draw the first requests. The games must have been seeded."""
        cdef Py_ssize_t i
        for i in range(self.count):
            empty(&self.net, self.game(i))
            draw_request(&self.net, self.game(i))

    cpdef cnp.ndarray checked(self, actions):
        """The actions as an int64 array, once they are known to be in range."""
        cdef cnp.npy_intp i, count = self.count
        cdef int64_t refuse = self.net.k * self.net.wavelengths
        cdef cnp.ndarray array = (
            actions if is_ready(actions, cnp.NPY_INT64) else as_dtype("actions", actions, INT64)
        )
        check_dims("actions", array, 1, &count)
        cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(array)
        for i in range(count):
            if not 0 <= values[i] <= refuse:
                raise ValueError(f"actions must be in [0, {refuse}], got {values[i]} for game {i}.")
        return array

    def step(self, actions):
        """Decide each waiting request and move on to the next.

        Returns (N,) rewards, 1 if served and otherwise -1, and then what `observe` would.
        """
        cdef cnp.ndarray array = self.checked(actions)
        cdef cnp.npy_intp count = self.count
        cdef cnp.ndarray rewards = cnp.PyArray_EMPTY(1, &count, cnp.NPY_FLOAT64, 0)
        rows, masks = self.sweep(<int64_t*>cnp.PyArray_DATA(array), <double*>cnp.PyArray_DATA(rewards))
        return rewards, rows, masks

    def observe(self):
        """New (N, A, F) features and (N, A) masks."""
        return self.sweep(NULL, NULL)

    cdef cnp.ndarray blank(self, cnp.npy_intp* dims):
        """Room for observations, in earlier ones that nobody refers to any more if there are such.

        The allocator would give blocks of this size back to the system, and fault them in again.
        """
        cdef Py_ssize_t i
        for i in range(len(self.handed_out)):
            if _Py_REFCNT(PyList_GET_ITEM(self.handed_out, i)) == 1:
                return self.handed_out[i][...]
        memory = cnp.PyArray_EMPTY(3, dims, cnp.NPY_FLOAT32, 0)
        self.handed_out = [memory, *self.handed_out[:2]]
        return memory[...]

    cdef tuple sweep(self, const int64_t* actions, double* rewards):
        """Step and describe each game in one visit: the observations push the games out of the cache."""
        cdef Network net = self.net
        cdef cnp.npy_intp[3] dims = [self.count, net.k * net.wavelengths + 1, RWA_FEATURES]
        cdef cnp.ndarray rows = self.blank(dims)
        cdef cnp.ndarray masks = cnp.PyArray_EMPTY(2, dims, cnp.NPY_BOOL, 0)
        cdef Py_ssize_t i, hot = min(self.offsets[3], 2048)
        cdef WriteRows write = rwa_rows[simd_level()]
        cdef Game* game
        cdef uint8_t* mask
        for i in range(self.count):
            game = self.game(i)
            if i + 2 < self.count:
                self.fetch(i + 2, hot)
                prefetch_departures(&net, self.game(i + 1))
            if actions:
                rewards[i] = 2 * play(&net, game, actions[i]) - 1
                advance(&net, game)
            mask = <uint8_t*>cnp.PyArray_GETPTR1(masks, i)
            describe(&net, game, write, <float*>cnp.PyArray_GETPTR1(rows, i), mask)
        return rows, masks

    def masks(self):
        """The masks of `observe` alone."""
        cdef const Network* net = &self.net
        cdef uint8_t[:, ::1] masks = np.zeros((self.count, net.k * net.wavelengths + 1), np.uint8)
        cdef Py_ssize_t i, word
        cdef int path, first
        cdef uint64_t bits
        for i in range(self.count):
            masks[i, net.k * net.wavelengths] = True
            first = net.first_path[self.game(i).pair]
            for path in range(first, net.first_path[self.game(i).pair + 1]):
                for word in range(net.words):
                    bits = fitting(net, self.game(i), path, word)
                    while bits:
                        masks[i, (path - first) * net.wavelengths + 64 * word + lowest_bit(bits)] = True
                        bits &= bits - 1
        return masks.base.view(np.bool_)

    def suggest(self, int heuristic):
        """The (N,) actions that a heuristic would take."""
        cdef Network net = self.net
        cdef cnp.npy_intp i, count = self.count
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
        cdef int64_t* actions = <int64_t*>cnp.PyArray_DATA(result)
        cdef Choice choice
        for i in range(count):
            if i + 4 < count:
                self.fetch(i + 4, min(self.offsets[1], 512))
            choice = choose(&net, self.game(i), heuristic)
            actions[i] = net.k * net.wavelengths
            if choice.path >= 0:
                choice.path -= net.first_path[self.game(i).pair]
                actions[i] = choice.path * net.wavelengths + choice.wavelength
        return result

    def run(self, Py_ssize_t game, int heuristic, int64_t requests, int64_t[:, ::1] tally):
        """Let a heuristic play one game, and add each request to `tally[pair, lost]`."""
        cdef Network net = self.net
        cdef Game* state = self.game(game)
        cdef int64_t _, batch, longest = 1 + 10_000_000 // (net.k * (net.wavelengths + net.nodes))
        cdef Choice choice
        while requests:
            batch = min(requests, longest)
            requests -= batch
            with nogil:
                for _ in range(batch):
                    choice = choose(&net, state, heuristic)
                    tally[state.pair, choice.path < 0] += 1
                    settle(&net, state, choice)
                    advance(&net, state)
            PyErr_CheckSignals()

    def pairs(self):
        """The (N,) waiting requests, each as source * nodes + destination."""
        return np.array([self.game(i).pair for i in range(self.count)], np.int64)

    def free_bits(self):
        """The (N, pools, words) wavelength masks, in which a set bit is a free wavelength."""
        start, stop = self.offsets[0] // 8, self.offsets[1] // 8
        return self.state[:, start:stop].reshape(self.count, self.net.pools, self.net.words)

    # The parts of `step`, for a single game of tick traffic that is played tick by tick.

    def decide(self, int action):
        """Play an action, once for each request. Returns whether it served the request."""
        return play(&self.net, self.game(0), action)

    def draw(self):
        """Draw the next request, without moving the clock to it."""
        draw_request(&self.net, self.game(0))

    def expire(self, int64_t tick):
        """End the connections that leave on `tick` or before."""
        expire_by(&self.net, self.game(0), tick)

    def request(self):
        """The pair of the request drawn last, and the ticks on which it arrives and would leave."""
        return self.game(0).pair, self.game(0).arrival, self.game(0).leaves
