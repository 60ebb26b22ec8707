"""The candidate paths of every pair of nodes, in the flat arrays that the core reads."""

import math
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from fastrl._core.optical.paths import PathFinder, pack

ORDERS = ("hops", "length")
MAX_PATHS = 5_000_000
MAX_HOPS = 100_000_000

GivenPaths = dict[tuple[int, int], list[list[int]]]


@dataclass(frozen=True)
class Routes:
    """Pair `source * num_nodes + destination` owns the paths from `first_path[pair]` up to the next pair's,
    and each path likewise the hops from `first_hop[path]`. Hop h leads from `tails[h]` to `heads[h]`."""

    num_nodes: int
    first_path: NDArray[np.int32]
    first_hop: NDArray[np.int32]
    tails: NDArray[np.uint16]
    heads: NDArray[np.uint16]

    def between(self, source: int, destination: int) -> list[list[int]]:
        pair = source * self.num_nodes + destination
        bounds = self.first_hop[self.first_path[pair] : self.first_path[pair + 1] + 1].tolist()
        return [[source, *self.heads[a:b].tolist()] for a, b in pairwise(bounds)]


def find_routes(lengths: NDArray[np.float64], k: int, order: str, given: GivenPaths) -> Routes:
    """`lengths` is (nodes, nodes), with NaN where there is no link. Pairs in `given` keep those paths."""
    nodes = len(lengths)
    most = MAX_PATHS // (nodes * (nodes - 1))
    if k > most:
        raise ValueError(f"k must be at most {most:,} on a network of {nodes} nodes, got {k}.")
    costs = _costs(lengths, order)
    forward, backward = PathFinder(costs), PathFinder(np.ascontiguousarray(costs.T))
    symmetric = np.array_equal(costs, costs.T)
    visits, sizes = [b""] * nodes**2, [b""] * nodes**2  # for each pair, its paths as `pack` gives them
    total = 0
    for high, low in combinations(reversed(range(nodes)), 2):
        outward = forward.paths(low, high, k)
        back = outward if symmetric else backward.paths(low, high, k)
        for ends, paths, reverse in (((low, high), outward, False), ((high, low), back, True)):
            if ends in given:
                paths, reverse = list(map(tuple, given[ends][:k])), False
            pair = ends[0] * nodes + ends[1]
            visits[pair], sizes[pair] = pack(paths, reverse)
            total += len(visits[pair]) // 2
        if total > MAX_HOPS:
            raise ValueError(f"k is too large: {k} paths a pair come to more than {MAX_HOPS:,} hops in all.")
    visited, size = np.frombuffer(b"".join(visits), np.uint16), np.frombuffer(b"".join(sizes), np.int32)
    stops = np.cumsum(size)
    return Routes(
        nodes,
        first_path=np.cumsum([0, *(len(each) // 4 for each in sizes)], dtype=np.int32),
        first_hop=np.cumsum(np.append(0, size - 1), dtype=np.int32),
        tails=np.delete(visited, stops - 1),
        heads=np.delete(visited, stops - size),
    )


def _costs(lengths: NDArray[np.float64], order: str) -> NDArray[np.int64]:
    """Both criteria in one integer for each link, so that sums are exact and 0.1 + 0.2 ties with 0.3.

    The longest link keeps 11 digits. A path then has under 2^10 hops and under 2^48 units of length.
    """
    linked = ~np.isnan(lengths)
    scale = 10.0 ** (11 - math.ceil(math.log10(max(np.nanmax(lengths), 1e-200))))
    units = np.rint(np.where(linked, lengths, 0) * scale).astype(np.int64)
    return linked * (units + (1 << 48) if order == "hops" else (units << 10) + 1)
