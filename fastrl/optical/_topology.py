"""A checked network of named nodes and links with lengths."""

import copy
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice, pairwise
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_bool, as_choice, as_int, as_iterable, as_text, describe
from fastrl._util.files import StrPath, as_path
from fastrl._util.text import printable, read_text
from fastrl.optical._checks import as_list
from fastrl.optical._networks import NETWORKS
from fastrl.optical._readers import parse
from fastrl.optical._readers.graph import read_graph
from fastrl.optical._readers.listing import MAX_BYTES, MAX_NODES, check_count, node_name
from fastrl.optical._routes import ORDERS, GivenPaths, Routes, find_routes


class Topology:
    """A connected network, with no self-loop and no repeated link.

    Every call that takes a topology also takes a built-in name ("nsfnet", "cost239", "usnet"), the path of a
    file, or a networkx graph.

    Args:
        links: (source, target, length) triples. Node names become text.
        nodes: Every node, to fix their order. By default they come in order of first appearance. Names that
            are all whole numbers are put in numerical order either way.
        directed: Whether each link runs one way only, with a spectrum of its own.
        name: For tables and plots.

    Examples:
        >>> Topology([("a", "b", 80), ("b", "c", 50), ("a", "c", 200)]).paths("a", "c", order="length")
        [['a', 'b', 'c'], ['a', 'c']]
    """

    def __init__(
        self,
        links: Iterable[Sequence[Any]],
        *,
        nodes: Iterable[object] | None = None,
        directed: bool = False,
        name: str = "network",
        _lines: Sequence[int] = (),
    ) -> None:
        self._name = as_text("name", name)
        self._directed = as_bool("directed", directed)
        declared = None if nodes is None else _checked_nodes(as_iterable("nodes", nodes))
        self._links = _checked_links(as_iterable("links", links), declared, self._directed, _lines)
        ends = dict.fromkeys(end for link in self._links for end in link[:2])
        self._nodes = _ordered(declared or _checked_nodes(ends))
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        self._demands: NDArray[np.float64] | None = None
        self._arcs = {(self._numbers[a], self._numbers[b]): length for a, b, length in self._links}
        if not self._directed:
            self._arcs |= {(b, a): length for (a, b), length in self._arcs.items()}
        self._given: GivenPaths = {}
        self._found: dict[tuple[int, str], Routes] = {}
        _check_connected(self.to_networkx())

    @classmethod
    def read(cls, path: StrPath) -> "Topology":
        """Read a table or list of links, a matrix, GML, GraphML, node-link JSON or SNDlib, by its content."""
        text = read_text(path, max_bytes=MAX_BYTES)
        try:
            listing = parse(text)
            topology = cls(
                listing.links,
                nodes=listing.nodes,
                directed=listing.directed,
                name=as_path("path", path).stem,
                _lines=listing.lines,
            )
            if listing.miscount:
                raise ValueError(listing.miscount)
            if listing.demands:
                topology._demands = topology._as_matrix(listing.demands)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{printable(os.fsdecode(path))}: {error}") from None
        return topology

    @classmethod
    def builtin(cls, name: str) -> "Topology":
        """NSFNET (14 nodes, 22 links), COST239 (11, 26) or USNET (24, 43), by name in either case."""
        return _builtin(as_choice("name", name.lower() if isinstance(name, str) else name, NETWORKS))

    @classmethod
    def from_networkx(cls, graph: Any, *, length: str | None = None) -> "Topology":
        """From a graph whose edges have their lengths in the attribute `length`.

        By default that is the one with a name such as "distance", "length", "dist", "km" or "weight". Edges
        without numeric attributes are great circles between their nodes' latitudes and longitudes, or else 1.
        """
        if not isinstance(graph, nx.Graph):
            raise TypeError(f"graph must be a networkx graph, got {describe(graph)}.")
        length = None if length is None else as_text("length", length)
        links = read_graph(graph, length).links
        return cls(links, nodes=graph, directed=graph.is_directed(), name=str(graph.name or "network"))

    def to_networkx(self) -> Any:
        """A new Graph or DiGraph, with lengths in the edge attribute "length"."""
        graph = (nx.DiGraph if self._directed else nx.Graph)(name=self._name)
        graph.add_nodes_from(self._nodes)
        graph.add_weighted_edges_from(self._links, weight="length")
        return graph

    @property
    def name(self) -> str:
        return self._name

    @property
    def directed(self) -> bool:
        return self._directed

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names, in the order that indexes traffic matrices and settles ties between paths."""
        return self._nodes

    @property
    def links(self) -> tuple[tuple[str, str, float], ...]:
        """(source, target, length) for each link. A directed network lists each direction."""
        return self._links

    @property
    def num_nodes(self) -> int:
        return len(self._nodes)

    @property
    def num_links(self) -> int:
        return len(self._links)

    @property
    def demands(self) -> NDArray[np.float64] | None:
        """An SNDlib file's demands as a new (nodes, nodes) traffic matrix, or None."""
        return None if self._demands is None else self._demands.copy()

    def paths(
        self, source: object, destination: object, *, k: int = 5, order: str = "hops"
    ) -> list[list[str]]:
        """The `k` best loop-free paths, or as many as exist, each a list of node names.

        Order "hops" ranks by hops and then length, and "length" the other way round. A remaining tie goes to
        the smaller sequence of node numbers, written from the lower-numbered end.
        """
        start, end = self._number("source", source), self._number("destination", destination)
        if start == end:
            raise ValueError(f"source and destination must differ, got {self._nodes[start]!r} twice.")
        return [[self._nodes[node] for node in path] for path in self._routes(k, order).between(start, end)]

    def with_paths(self, paths: Iterable[Sequence[object]]) -> "Topology":
        """A copy in which `paths`, in this order, are the only candidates from their first to last nodes.

        Other pairs, and other directions, keep theirs. Use it to reproduce another program's ties.
        """
        given: GivenPaths = {}
        for path in as_list("paths", paths):
            numbers = self._path(path)
            if len(set(numbers)) != len(numbers):
                raise ValueError(f"A candidate path must visit no node twice, got {describe(path)}.")
            given.setdefault((numbers[0], numbers[-1]), []).append(numbers)
        changed = copy.copy(self)
        changed._given = self._given | given
        return changed

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_found": {}}

    def __repr__(self) -> str:
        kind = "directed links" if self._directed else "links"
        return f"<Topology {self._name!r}: {self.num_nodes} nodes, {self.num_links} {kind}>"

    def _number(self, argument: str, node: object) -> int:
        try:
            return self._numbers[node_name(node)]
        except (KeyError, ValueError):  # `str` refuses a huge integer
            raise ValueError(
                f"{argument} must be a node of {printable(self._name)}, got {describe(node)}."
            ) from None

    def _path(self, path: Sequence[object]) -> list[int]:
        if not isinstance(path, list | tuple | np.ndarray) or len(path) < 2:
            raise ValueError(f"A path must be a list of two or more node names, got {describe(path)}.")
        numbers = [self._number("Each entry of a path", node) for node in path]
        for a, b in pairwise(numbers):
            if (a, b) not in self._arcs:
                raise ValueError(
                    f"A path must follow links, but none joins {self._nodes[a]!r} to {self._nodes[b]!r}."
                )
        return numbers

    def _lengths(self) -> NDArray[np.float64]:
        """(nodes, nodes), with NaN where no link leads from the row's node to the column's."""
        lengths = np.full((self.num_nodes, self.num_nodes), np.nan)
        for arc, length in self._arcs.items():
            lengths[arc] = length
        return lengths

    def _routes(self, k: int, order: str) -> Routes:
        key = as_int("k", k, 1), as_choice("order", order, ORDERS)
        if key not in self._found:
            self._found[key] = find_routes(self._lengths(), *key, self._given)
        return self._found[key]

    def _as_matrix(self, demands: Iterable[tuple[str, str, float, int]]) -> NDArray[np.float64]:
        matrix = np.zeros((self.num_nodes, self.num_nodes))
        for source, target, value, line in demands:
            argument = f"line {line}: each end of a demand"
            matrix[self._number(argument, source), self._number(argument, target)] += value
        np.fill_diagonal(matrix, 0)
        return matrix


def as_topology(value: object, name: str = "topology") -> Topology:
    if isinstance(value, Topology):
        return value
    if isinstance(value, nx.Graph):
        return Topology.from_networkx(value)
    expected = f"{name} must be a Topology, a networkx graph, a file or one of {', '.join(NETWORKS)}"
    if isinstance(value, str) and value.lower() in NETWORKS:
        return Topology.builtin(value)
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{expected}, got {describe(value)}.")
    if not os.path.exists(value):
        raise FileNotFoundError(f"{expected}, got {os.fspath(value)!r:.500}, which does not exist.")
    return Topology.read(value)


@cache
def _builtin(name: str) -> Topology:
    links = [(node, *link) for node, neighbours in NETWORKS[name].items() for link in neighbours.items()]
    return Topology(links, name=name.upper())


def _checked_nodes(nodes: Iterable[object]) -> dict[str, None]:
    names: dict[str, None] = {}
    for name in map(node_name, islice(nodes, MAX_NODES + 1)):
        if name in names:
            raise ValueError(f"node {describe(name)} is listed twice.")
        names[name] = None
    check_count("", "node", len(names))
    return names


def _ordered(names: Mapping[str, None]) -> tuple[str, ...]:
    if all(name.isdecimal() and len(name) < 100 for name in names):
        return tuple(sorted(names, key=int))
    return tuple(names)


def _checked_links(
    links: Iterable[Sequence[Any]], nodes: Mapping[str, None] | None, directed: bool, lines: Sequence[int]
) -> tuple[tuple[str, str, float], ...]:
    checked = []
    places: dict[tuple[str, ...], str] = {}
    for index, link in enumerate(links):
        check_count("", "link", index + 1)
        place = f"line {lines[index]}" if lines else f"link {index + 1}"
        if not isinstance(link, tuple | list | np.ndarray) or len(link) != 3:
            raise TypeError(f"{place} must be (source, target, length), got {describe(link)}.")
        source, target, length = node_name(link[0]), node_name(link[1]), link[2]
        ends = (source, target) if directed else tuple(sorted((source, target)))
        what = f"{place}: the link from {describe(source)} to {describe(target)}"
        for end in ends:
            if not end:
                raise ValueError(f"{what} has an end with no name.")
            if nodes is not None and end not in nodes:
                raise ValueError(f"{what} ends at {describe(end)}, which is not among the nodes.")
        if source == target:
            raise ValueError(f"{what} is a self-loop.")
        if ends in places:
            raise ValueError(f"{what} repeats {places[ends]}.")
        if isinstance(length, bool) or not isinstance(length, Real) or length != length:
            hint = " Write decimals with a point, and no other separator." if "," in describe(length) else ""
            raise ValueError(f"{what} must have a number as its length, got {describe(length)}.{hint}")
        if length < 0:
            raise ValueError(f"{what} has a negative length, {describe(length)}.")
        if not length <= 1e15:
            raise ValueError(f"{what} must have a length of at most 1e15, got {describe(length)}.")
        places[ends] = place
        checked.append((source, target, math.fabs(length)))
    if not checked:
        raise ValueError("a network needs at least one link, got none.")
    return tuple(checked)


def _check_connected(graph: Any) -> None:
    parts = nx.strongly_connected_components if graph.is_directed() else nx.connected_components
    main = max(parts(graph), key=len)
    apart = [describe(node) for node in graph if node not in main]
    if apart:
        anchor = next(node for node in graph if node in main)
        more = f" and {len(apart) - 8} more" if len(apart) > 8 else ""
        ways = " in both directions" if graph.is_directed() else ""
        raise ValueError(
            f"the network is disconnected: no path joins {describe(anchor)} to "
            f"{', '.join(apart[:8])}{more}{ways}."
        )
