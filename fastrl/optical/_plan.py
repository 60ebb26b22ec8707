"""The checked settings of an RWA environment, turned into the tables that the core reads."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_choice, as_floats, as_int, as_real, check_shape
from fastrl.optical._topology import as_topology

SPECTRA = ("shared", "per_direction")
MAX_ACTIONS = 100_000_000
MAX_LOAD = 1_000_000

_UNUSED = np.empty(0)


@dataclass(frozen=True)
class TickTraffic:
    """The traffic of the GRWA game, in whole ticks, to be passed as `load`.

    A request arrives 1 + Poisson(`rou`) ticks after the last and holds for 1 + Poisson(`miu`) ticks. That is
    far more regular than Poisson traffic of the same load, and blocks less.
    """

    rou: float
    miu: float

    def __post_init__(self) -> None:
        for name in ("rou", "miu"):
            object.__setattr__(self, name, as_real(name, getattr(self, name), 0, MAX_LOAD))

    @property
    def erlangs(self) -> float:
        return (self.miu + 1) / (self.rou + 1)


def as_load(value: float | TickTraffic) -> float | TickTraffic:
    if isinstance(value, TickTraffic):
        return value
    load = as_real("load", value)
    if not 0 < load <= MAX_LOAD:
        raise ValueError(f"load must be above 0 and at most {MAX_LOAD:,} Erlang, got {load:g}.")
    return load


class Plan:
    """Nothing here changes once it is built: the core keeps pointers into these arrays.

    Attributes:
        pools: (nodes, nodes), the link that a hop from row to column uses, or -1. With a spectrum for each
            direction, each direction is a link.
        ends: (links, 2), the nodes of each link.
        spectrum: One of `SPECTRA`, with the default resolved.
        hops: The link of each hop of `routes`.
        gaps, holds, pairs: CDFs of inter-arrival ticks, holding ticks and endpoints; empty where not in use.
    """

    def __init__(
        self,
        topology: object,
        wavelengths: int,
        load: float | TickTraffic,
        k: int,
        order: str,
        spectrum: str | None = None,
        traffic_matrix: ArrayLike | None = None,
    ) -> None:
        self.topology = as_topology(topology)
        self.k = as_int("k", k, 1, MAX_ACTIONS)
        self.wavelengths = as_int("wavelengths", wavelengths, 1, MAX_ACTIONS // self.k)
        load = as_load(load)
        if isinstance(load, TickTraffic):
            self.erlangs, self.gaps, self.holds = load.erlangs, _ticks(load.rou), _ticks(load.miu)
        else:
            self.erlangs, self.gaps, self.holds = load, _UNUSED, _UNUSED
        self.pairs = _UNUSED if traffic_matrix is None else _pairs(traffic_matrix, self.topology.num_nodes)
        if spectrum is None:
            spectrum = "per_direction" if self.topology.directed else "shared"
        self.spectrum = as_choice("spectrum", spectrum, SPECTRA)
        shared = self.spectrum == "shared"
        self.pools, self.ends = _number_links(~np.isnan(self.topology._lengths()), shared=shared)
        self.routes = self.topology._routes(k, order)
        self.hops = self.pools[self.routes.tails, self.routes.heads]


def _number_links(linked: NDArray[np.bool_], *, shared: bool) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    ends = np.argwhere(np.triu(linked | linked.T) if shared else linked).astype(np.int32, order="C")
    links = np.full(linked.shape, -1, np.int32)
    links[ends[:, 0], ends[:, 1]] = np.arange(len(ends))
    if shared:
        links = np.where(linked, np.maximum(links, links.T), np.int32(-1))
    return links, ends


def _cdf(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Ends in exactly 1 from the last positive weight on, so that a weight of 0 is never drawn."""
    sums = np.cumsum(weights / weights.max())
    return sums / sums[-1]


def _ticks(mean: float) -> NDArray[np.float64]:
    """The distribution of 1 + Poisson(mean), cut off where what is left is below 1e-30."""
    counts = np.arange(1, int(mean + 12 * math.sqrt(mean)) + 64)
    with np.errstate(divide="ignore", under="ignore"):
        logs = np.append(0, np.cumsum(np.log(mean / counts)))
        return _cdf(np.append(0, np.exp(logs - logs.max())))


def _pairs(traffic_matrix: ArrayLike, nodes: int) -> NDArray[np.float64]:
    """The diagonal is ignored, since no request stays at one node."""
    matrix = as_floats("traffic_matrix", traffic_matrix).astype(np.float64)
    check_shape("traffic_matrix", matrix, (nodes, nodes))
    np.fill_diagonal(matrix, 0)
    wrong = np.argwhere(~(np.isfinite(matrix) & (matrix >= 0)))
    if len(wrong):
        index = tuple(wrong[0].tolist())
        raise ValueError(
            f"traffic_matrix must hold finite weights of at least 0, got {matrix[index]} at {index}."
        )
    if not matrix.any():
        raise ValueError("traffic_matrix must have a positive weight off its diagonal, got none.")
    return _cdf(matrix.ravel())
