"""Reads GraphML, as the Topology Zoo publishes it."""

import networkx as nx

from fastrl.optical._readers.graph import parsing, read_graph
from fastrl.optical._readers.listing import Listing, node_name
from fastrl.optical._readers.xml import Document


def read_graphml(document: Document) -> Listing:
    with parsing("GraphML"):
        graph = nx.parse_graphml(document.text, node_type=node_name)
    # networkx makes up nodes that are not declared, merges repeats, and reads only the first graph.
    nodes = [fields.get("id", "") for _, fields in document.records["node"]]
    listing = read_graph(graph)
    listing.nodes = nodes
    if len(listing.links) != len(document.records["edge"]):
        listing.miscount = (
            f"expected one graph without repeated links, but {len(document.records['edge'])} <edge> elements "
            f"make {len(listing.links)} links."
        )
    return listing
