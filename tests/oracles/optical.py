"""Paths, heuristics and observations by enumeration, on sets of wavelengths."""

from fractions import Fraction
from itertools import pairwise

import networkx as nx
import numpy as np


def best_paths(graph, source, destination, k, order):
    def rank(path):
        hops, km = len(path) - 1, sum(Fraction(str(graph[a][b]["length"])) for a, b in pairwise(path))
        return (
            *((hops, km) if order == "hops" else (km, hops)),
            path if source < destination else path[::-1],
        )

    return sorted(nx.all_simple_paths(graph, source, destination), key=rank)[:k]


def erlang_b(wavelengths, load):
    terms = np.cumprod([1, *(load / np.arange(1, wavelengths + 1))])
    return terms[-1] / terms.sum()


class Network:
    """A list of connections, from which everything else is worked out afresh."""

    def __init__(self, links, wavelengths, shared=True):
        self.key = frozenset if shared else tuple
        self.pools = {self.key(hop) for a, b, _ in links for hop in ((a, b), (b, a))}
        self.wavelengths = wavelengths
        self.connections = []  # (tick of leaving, pools, wavelength)

    def along(self, path):
        return [self.key(hop) for hop in pairwise(path)]

    def free(self, pool):
        return set(range(self.wavelengths)) - {w for _, pools, w in self.connections if pool in pools}

    def fits(self, path):
        return sorted(set.intersection(*map(self.free, self.along(path))))

    def usage(self, wavelength):
        return sum(len(pools) for _, pools, w in self.connections if w == wavelength)

    def expire(self, tick):
        self.connections = [connection for connection in self.connections if connection[0] > tick]

    def play(self, paths, action, leaves):
        p, w = divmod(action, self.wavelengths)
        served = p < len(paths) and w in self.fits(paths[p])
        if served:
            self.connections.append((leaves, self.along(paths[p]), w))
        return served

    def heuristic(self, name, paths, k):
        ranks = {
            "sp_ff": lambda p, w: w,
            "ksp_ff": lambda p, w: (p, w),
            "ff_ksp": lambda p, w: (w, p),
            "most_used": lambda p, w: (len(paths[p]), -self.usage(w), w, p),
            "least_loaded": lambda p, w: (-len(fits[p]), p, w),
        }
        fits = [self.fits(path) for path in (paths[:1] if name == "sp_ff" else paths)]
        choices = [(p, w) for p, wavelengths in enumerate(fits) for w in wavelengths]
        p, w = min(choices, key=lambda choice: ranks[name](*choice), default=(k, 0))
        return p * self.wavelengths + w

    def observation(self, paths, k):
        free = {pool: self.free(pool) for pool in self.pools}
        utilization = 1 - sum(map(len, free.values())) / (len(free) * self.wavelengths)
        rows = np.zeros((k * self.wavelengths + 1, 6))
        rows[-1, 3:5] = utilization, np.mean([self.usage(w) for w in range(self.wavelengths)]) / len(free)
        for p, path in enumerate(paths):
            pools = self.along(path)
            beside = [
                other for pool in pools for end in pool for other in free if other != pool and end in other
            ]
            for w in self.fits(path):
                congestion = sum(1 / len(free[pool]) for pool in pools)
                neighbours = sum(w in free[other] for other in beside)
                usage = self.usage(w) / len(free)
                rows[p * self.wavelengths + w] = 1, len(pools), congestion, utilization, usage, neighbours
        return rows
