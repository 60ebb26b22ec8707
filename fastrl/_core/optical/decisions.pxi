# Playing an action, and the heuristics.

HEURISTICS = ("sp_ff", "ksp_ff", "ff_ksp", "most_used", "least_loaded", "random")

cdef enum:
    SP_FF, KSP_FF, FF_KSP, MOST_USED, LEAST_LOADED, RANDOM


cdef inline void settle(const Network* net, Game* game, Choice choice) noexcept nogil:
    """Give the waiting request a choice that fits, or lose it."""
    cdef Py_ssize_t slot = game.count
    if choice.path >= 0:
        switch(net, game, choice.path, choice.wavelength, 1)
    if net.gaps.size:
        if choice.path < 0:
            return
        while slot and game.departures[(slot - 1) >> 1] > game.leaves:
            move(game, (slot - 1) >> 1, slot)
            slot = (slot - 1) >> 1
        game.departures[slot] = game.leaves
    game.connections[slot] = choice
    game.count += 1


cdef inline bint play(const Network* net, Game* game, int action) noexcept nogil:
    """Whether the action served the waiting request."""
    cdef int wavelengths = net.wavelengths
    cdef Choice choice = Choice(net.first_path[game.pair] + action // wavelengths, action % wavelengths)
    if (
        choice.path >= net.first_path[game.pair + 1]
        or not fitting(net, game, choice.path, choice.wavelength >> 6) >> (choice.wavelength & 63) & 1
    ):
        choice.path = -1
    settle(net, game, choice)
    return choice.path >= 0


cdef inline Choice first_path_that_fits(
    const Network* net, const Game* game, int start, int stop
) noexcept nogil:
    cdef int path, wavelength
    for path in range(start, stop):
        wavelength = first_fit(net, game, path)
        if wavelength < net.wavelengths:
            return Choice(path, wavelength)
    return Choice(-1, 0)


cdef Choice lowest_wavelength(const Network* net, const Game* game, int start, int stop) noexcept nogil:
    cdef Choice best = Choice(-1, net.wavelengths)
    cdef int path, wavelength
    for path in range(start, stop):
        wavelength = first_fit(net, game, path)
        if wavelength < best.wavelength:
            best = Choice(path, wavelength)
    return best


cdef Choice most_used(const Network* net, const Game* game, int start, int stop) noexcept nogil:
    cdef Choice best = Choice(-1, 0)
    cdef int path, hops, wavelength, used, fewest = net.nodes, most = -1
    cdef Py_ssize_t word
    cdef uint64_t bits
    for path in range(start, stop):
        hops = net.first_hop[path + 1] - net.first_hop[path]
        if hops > fewest:
            continue
        for word in range(net.words):
            bits = fitting(net, game, path, word)
            while bits:
                wavelength = word * 64 + lowest_bit(bits)
                bits &= bits - 1
                used = game.usage[wavelength]
                if hops < fewest or used > most or (used == most and wavelength < best.wavelength):
                    best, fewest, most = Choice(path, wavelength), hops, used
    return best


cdef Choice least_loaded(const Network* net, const Game* game, int start, int stop) noexcept nogil:
    cdef int path, count, best = start, most = 0
    for path in range(start, stop):
        count = count_fits(net, game, path)
        if count > most:
            best, most = path, count
    return first_path_that_fits(net, game, best, best + 1)


cdef Choice any_that_fits(const Network* net, Game* game, int start, int stop) noexcept nogil:
    cdef int path
    cdef Py_ssize_t word, _, skip, total = 0
    cdef uint64_t bits
    for path in range(start, stop):
        total += count_fits(net, game, path)
    skip = rng_below(&game.choices, max(total, 1))
    for path in range(start, stop):
        for word in range(net.words):
            bits = fitting(net, game, path, word)
            if skip < count_bits(bits):
                for _ in range(skip):
                    bits &= bits - 1
                return Choice(path, word * 64 + lowest_bit(bits))
            skip -= count_bits(bits)
    return Choice(-1, 0)


cdef inline Choice choose(const Network* net, Game* game, int heuristic) noexcept nogil:
    cdef int start = net.first_path[game.pair], stop = net.first_path[game.pair + 1]
    if heuristic <= KSP_FF:
        return first_path_that_fits(net, game, start, start + 1 if heuristic == SP_FF else stop)
    if heuristic == FF_KSP:
        return lowest_wavelength(net, game, start, stop)
    if heuristic == MOST_USED:
        return most_used(net, game, start, stop)
    if heuristic == LEAST_LOADED:
        return least_loaded(net, game, start, stop)
    return any_that_fits(net, game, start, stop)
