"""Reads a networkx graph, and guards the parsers that make one."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from fastrl._util.text import printable
from fastrl.optical._readers.lengths import links_with_lengths
from fastrl.optical._readers.listing import Listing, check_count


def read_graph(graph: Any, length: str | None = None) -> Listing:
    check_count("", "node", len(graph))
    check_count("", "link", graph.number_of_edges())
    node_default, edge_default = (
        graph.graph.get(f"{kind}_default", {}) for kind in ("node", "edge")
    )  # GraphML's
    edges = [(source, target, {**edge_default, **data}) for source, target, data in graph.edges(data=True)]
    nodes = [(node, {**node_default, **data}) for node, data in graph.nodes(data=True)]
    return Listing(links_with_lengths(edges, nodes, length), nodes=list(graph), directed=graph.is_directed())


@contextmanager
def parsing(format_name: str) -> Iterator[None]:
    """networkx meets a damaged file with many kinds of exception, and may quote all of it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about ports and untyped keys, which change no link
            yield
    except (
        nx.NetworkXError,
        AttributeError,
        LookupError,
        ParseError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        reason = printable(textwrap.shorten(str(error)[:1000], 200))
        raise ValueError(f"the {format_name} cannot be read: {reason.rstrip('.')}.") from None
