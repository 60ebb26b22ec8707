"""Routing and wavelength assignment (RWA) as `Dynamics`.

Action `p * W + w` puts the waiting request on candidate path p and wavelength w, and `k * W` rejects it.
"""

import numpy as np

from fastrl._core.checks import seed_words
from fastrl._core.memory import check_fits

cimport cython
cimport numpy as cnp
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fastrl._core.envs.dynamics cimport RUNNING, Dynamics
from fastrl._core.optical.heuristics cimport KSP_FF, heuristic_action, simulate
from fastrl._core.optical.observations cimport RWA_FEATURES, write_mask, write_obs
from fastrl._core.optical.spectrum cimport (
    Cdf, Lightpath, Network, State, available, barrier, occupy, prefetch
)
from fastrl._core.optical.traffic cimport (
    draw_request, next_request, prefetch_departures, provision, release_until
)
from fastrl._core.rng cimport Rng, rng_next

cnp.import_array()


cdef Cdf as_cdf(cnp.ndarray values):
    return Cdf(<const double*>cnp.PyArray_DATA(values), cnp.PyArray_SIZE(values))


cdef void seed_env(State* env, const uint64_t[::1] words) noexcept:
    memcpy(&env.traffic_rng, &words[0], sizeof(Rng))
    for i in range(4):
        env.policy_rng.words[i] = rng_next(&env.traffic_rng) * 0x9E3779B97F4A7C15ULL | 1


cdef inline bint apply_action(const Network* net, State* env, unsigned int action) noexcept nogil:
    """Whether the action served the waiting request."""
    cdef int first = net.first_path[env.pair], wavelength = action % <unsigned int>net.wavelengths
    cdef unsigned int rank = action // <unsigned int>net.wavelengths
    cdef bint served = (
        rank < <unsigned int>(net.first_path[env.pair + 1] - first)
        and available(net, env, first + rank, wavelength >> 6) >> (wavelength & 63) & 1
    )
    provision(net, env, Lightpath(first + <int>rank if served else -1, wavelength))
    return served


@cython.final
cdef class Games(Dynamics):
    """N environments on one network. `plan` is a checked `fastrl.optical._plan.Plan`.

    Each has a row of `state`: its `State`, and then the arrays that it points to. With a `warmup`, seeding
    fills the network by that many requests, and a reset keeps the connections. With none, a reset empties it.
    """

    cdef Network net
    cdef int64_t warmup
    cdef Py_ssize_t stride
    cdef Py_ssize_t[5] offsets
    cdef object plan  # owns what `net` points to
    cdef cnp.ndarray state

    def __init__(self, plan, num_envs, int64_t warmup=0):
        cdef Network* net = &self.net
        cdef const int32_t[::1] first_path = plan.routes.first_path, first_hop = plan.routes.first_hop
        cdef const int32_t[::1] hops = plan.hops, ends = plan.ends.ravel()
        cdef const uint16_t[::1] heads = plan.routes.heads
        net.first_path, net.first_hop, net.hops, net.ends = &first_path[0], &first_hop[0], &hops[0], &ends[0]
        net.heads, net.load = &heads[0], plan.erlangs
        net.nodes, net.links, net.k = plan.topology.num_nodes, len(plan.ends), plan.k
        net.wavelengths, net.words = plan.wavelengths, (plan.wavelengths + 63) // 64
        net.interarrival, net.holding, net.pairs = as_cdf(plan.gaps), as_cdf(plan.holds), as_cdf(plan.pairs)
        if net.interarrival.size:  # at most one arrival a tick
            net.capacity = min(net.links * net.wavelengths, net.holding.size)
        else:  # the requests under way are Poisson(load), and pass this with a probability below 1e-30
            net.capacity = int(plan.erlangs + 12 * plan.erlangs**0.5) + 64
        sizes = [
            sizeof(State),
            net.links * net.words * sizeof(uint64_t),
            (net.links + 1) // 2 * 2 * sizeof(int32_t),
            (net.wavelengths * (1 + net.nodes) + 64) // 4 * 4 * sizeof(int16_t) + 8,  # see Candidate.stride
            net.capacity * sizeof(Lightpath),
            net.capacity * sizeof(int64_t) if net.interarrival.size else 0,
        ]
        self.offsets = [sum(sizes[:part]) for part in range(1, 6)]
        self.stride = (sum(sizes) + 63) // 64 * 64 | 64  # an odd number of cache lines spreads over the sets
        actions = plan.k * plan.wavelengths + 1
        obs_bytes = actions * RWA_FEATURES * sizeof(float)
        settings = f"num_envs={num_envs} with k={plan.k} and wavelengths={plan.wavelengths}"
        check_fits(settings, num_envs * (self.stride + obs_bytes))
        obs = (actions, RWA_FEATURES), np.float32
        super().__init__(num_envs, obs, ((), np.int64), (0, actions - 1), actions)
        self.plan, self.state = plan, np.zeros((num_envs, self.stride // 8), np.uint64)
        self.warmup = warmup
        self.set_pointers()

    cdef inline State* env(self, Py_ssize_t i) noexcept nogil:
        return <State*>(cnp.PyArray_BYTES(self.state) + i * self.stride)

    cdef inline void prefetch_env(self, Py_ssize_t i, Py_ssize_t nbytes) noexcept nogil:
        cdef Py_ssize_t line
        for line in range((nbytes + 63) // 64):
            prefetch(<char*>self.env(i) + 64 * line)
        barrier()

    cdef void set_pointers(self) noexcept:
        cdef Py_ssize_t i
        for i in range(self.num_envs):
            env = self.env(i)
            env.free = <uint64_t*>(<char*>env + self.offsets[0])
            env.num_free = <int32_t*>(<char*>env + self.offsets[1])
            env.usage = <int16_t*>(<char*>env + self.offsets[2])
            env.free_degree = env.usage + self.net.wavelengths
            env.lightpaths = <Lightpath*>(<char*>env + self.offsets[3])
            env.departures = <int64_t*>(<char*>env + self.offsets[4])

    def __reduce__(self):
        return Games, (self.plan, self.num_envs, self.warmup), self.state

    def __setstate__(self, state):
        self.state[...] = state
        self.set_pointers()

    def saved(self):
        """A copy of the state for `load`, without the pointers."""
        state = self.state.copy()
        state[:, (<char*>&self.env(0).free - <char*>self.env(0)) // 8 : sizeof(State) // 8] = 0
        return state

    def load(self, state):
        """Carry on from `saved`. It may come from a file, so the lightpaths are checked and set up anew."""
        cdef Games given = Games(self.plan, self.num_envs), built = Games(self.plan, self.num_envs)
        given.__setstate__(state)
        for i in range(self.num_envs):
            if not built.rebuild(i, given.env(i)):
                raise ValueError(f"The state of environment {i} is damaged, or of another network.")
        self.__setstate__(built.state)

    cdef bint rebuild(self, Py_ssize_t i, const State* given) except -1:
        cdef const Network* net = &self.net
        cdef State* env = self.env(i)
        cdef Py_ssize_t slot, pairs = net.nodes * net.nodes
        if not (0 <= given.pair < pairs and 0 <= given.active < net.capacity + (net.holding.size > 0)):
            return False
        self.empty(i)
        env.traffic_rng, env.policy_rng, env.active = given.traffic_rng, given.policy_rng, given.active
        env.arrival, env.departure, env.pair = given.arrival, given.departure, given.pair
        memcpy(env.lightpaths, given.lightpaths, self.stride - self.offsets[3])  # with the departures
        for slot in range(env.active):
            path, wavelength = env.lightpaths[slot].path, env.lightpaths[slot].wavelength
            parent = max(slot - 1, 0) >> 1
            if net.holding.size and (path < 0 or env.departures[slot] < env.departures[parent]):
                return False
            if path >= 0:
                if not (path < net.first_path[pairs] and 0 <= wavelength < net.wavelengths):
                    return False
                if not available(net, env, path, wavelength >> 6) >> (wavelength & 63) & 1:
                    return False
                occupy(net, env, env.lightpaths[slot], 1)
        if not net.holding.size:
            return True
        # At most one request arrives in a tick, and `capacity` rests on that.
        ticks = [env.departure] + [env.departures[slot] for slot in range(env.active)]
        latest_first = enumerate(sorted(ticks, reverse=True))
        limit = <object>env.arrival + net.holding.size
        return 0 <= env.arrival < 1ULL << 62 and all([tick + rank < limit for rank, tick in latest_first])

    def seed(self, Py_ssize_t i, seed):
        if seed is not None or not any(self.env(i).traffic_rng.words):  # a stream's state is never all zero
            seed_env(self.env(i), seed_words(seed))
            if self.warmup:
                self.empty(i)
                simulate(self.net, self.env(i), KSP_FF, self.warmup, NULL)

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        if not self.warmup:
            self.empty(i)
        return RUNNING

    cdef void empty(self, Py_ssize_t i) noexcept nogil:
        """Free every wavelength, and draw a first request."""
        cdef const Network* net = &self.net
        cdef State* env = self.env(i)
        cdef Py_ssize_t link, word, end, wavelength
        env.arrival = env.busy = env.active = 0
        memset(env.usage, 0, net.wavelengths * sizeof(int16_t))
        memset(env.free_degree, 0, net.nodes * net.wavelengths * sizeof(int16_t))
        for link in range(net.links):
            env.num_free[link] = net.wavelengths
            for word in range(net.words):
                env.free[link * net.words + word] = ~0ULL >> max(0, 64 * (word + 1) - net.wavelengths)
            for end in range(2 * link, 2 * link + 2):
                for wavelength in range(net.wavelengths):
                    env.free_degree[net.ends[end] * net.wavelengths + wavelength] += 1
        draw_request(net, env)

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef Network net = self.net  # a local copy cannot alias the state
        cdef State* env = self.env(i)
        if i + 2 < self.num_envs:
            self.prefetch_env(i + 2, min(self.offsets[3], 2048))
            prefetch_departures(&net, self.env(i + 1))
        reward[0] = 2 * apply_action(&net, env, (<const int64_t*>action)[0]) - 1
        next_request(&net, env)
        return RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        write_obs(&self.net, self.env(i), <float*>obs, mask)
        return RUNNING

    def masks(self):
        """The (N, A) action masks."""
        cdef cnp.ndarray masks = np.zeros((self.num_envs, self.mask_size), np.bool_)
        cdef Py_ssize_t i
        for i in range(self.num_envs):
            write_mask(&self.net, self.env(i), <uint8_t*>cnp.PyArray_GETPTR1(masks, i))
        return masks

    def heuristic_actions(self, int heuristic):
        """The (N,) actions that a heuristic would take."""
        cdef cnp.npy_intp i, num_envs = self.num_envs
        cdef cnp.ndarray actions = cnp.PyArray_EMPTY(1, &num_envs, cnp.NPY_INT64, 0)
        for i in range(num_envs):
            if i + 4 < num_envs:
                self.prefetch_env(i + 4, min(self.offsets[1], 512))
            (<int64_t*>cnp.PyArray_DATA(actions))[i] = heuristic_action(&self.net, self.env(i), heuristic)
        return actions

    def simulate(self, Py_ssize_t i, int heuristic, int64_t requests, int64_t[:, ::1] counts):
        """Let a heuristic run environment i, and add each request to `counts[pair, blocked]`."""
        simulate(self.net, self.env(i), heuristic, requests, &counts[0, 0])

    def pairs(self):
        """The (N,) waiting requests, each as source * nodes + destination."""
        cdef cnp.npy_intp i, num_envs = self.num_envs
        cdef cnp.ndarray pairs = cnp.PyArray_EMPTY(1, &num_envs, cnp.NPY_INT64, 0)
        for i in range(num_envs):
            (<int64_t*>cnp.PyArray_DATA(pairs))[i] = self.env(i).pair
        return pairs

    # GRWA's game runs one environment of tick traffic tick by tick, and so needs a step in parts.

    def restart(self, words):
        """Reset, on the random stream that starts with these four words."""
        seed_env(self.env(0), words)
        self.empty(0)

    def act(self, int action):
        """Apply an action, once for each request. Returns whether it served the request."""
        return apply_action(&self.net, self.env(0), action)

    def draw_request(self):
        """Draw the next request, without moving the clock to it."""
        draw_request(&self.net, self.env(0))

    def release_until(self, int64_t tick):
        release_until(&self.net, self.env(0), tick)

    def request(self):
        """The pair of the request drawn last, and the ticks of its arrival and departure."""
        return self.env(0).pair, self.env(0).arrival, self.env(0).departure

    def free_bits(self):
        """A (links, words) view, in which a set bit is a free wavelength."""
        return self.state[0, self.offsets[0] // 8 : self.offsets[1] // 8].reshape(-1, self.net.words)
