"""Reads GML, as TopoHub and the Topology Zoo publish it."""

import re
from collections import Counter

import networkx as nx

from fastrl.optical._readers.graph import parsing, read_graph
from fastrl.optical._readers.listing import MAX_NESTING, Listing, check_count, node_name

_STRING_OR_COMMENT = r'"[^"\n]*"|#.*'
_BRACKET = re.compile(rf"{_STRING_OR_COMMENT}|(?:\b(node|edge)\s*)?(\[)|(\])")
_BARE_MANTISSA = re.compile(rf"{_STRING_OR_COMMENT}|(?<![\w.])(\d+)(?=[eE][-+]?\d)")


def read_gml(text: str) -> Listing:
    """Nodes are named by their labels if each has one of its own, and otherwise by their ids."""
    _check_size(text)
    text = _BARE_MANTISSA.sub(
        lambda match: match[0] + "." * bool(match[1]), text
    )  # or networkx reads 1e+3 as 1
    with parsing("GML"):
        graph = nx.parse_gml(text.split("\n"), label=None)
    labels = {node: node_name(label) for node, label in graph.nodes(data="label", default="")}
    if len(set(labels.values()) - {""}) == len(graph):
        graph = nx.relabel_nodes(graph, labels)
    return read_graph(graph)


def _check_size(text: str) -> None:
    """Before networkx, which takes seconds for a large file and recurses at each bracket."""
    depth, counts = 0, Counter[str]()
    for match in _BRACKET.finditer(text):
        kind, opens, closes = match.groups()
        depth = max(0, depth + bool(opens) - bool(closes))
        if depth > MAX_NESTING:
            raise ValueError(f"the GML is nested deeper than the limit of {MAX_NESTING} levels.")
        if kind:
            counts[kind] += 1
            check_count("", "node" if kind == "node" else "link", counts[kind])
