"""Reads the node-link JSON of networkx."""

import json
import re
from typing import Any

import numpy as np

from fastrl._core.checks import describe
from fastrl.optical._readers.lengths import links_with_lengths
from fastrl.optical._readers.listing import MAX_NESTING, Listing, check_count

_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')


def read_node_link(text: str) -> Listing:
    outline = np.frombuffer(_JSON_STRING.sub("", text).encode(), np.uint8)
    steps = np.isin(outline, list(b"[{")).astype(np.int8) - np.isin(outline, list(b"]}"))
    if np.cumsum(steps, dtype=np.int32).max() > MAX_NESTING:
        raise ValueError(f"the JSON is nested deeper than the limit of {MAX_NESTING} levels.")
    try:
        graph = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: damaged JSON: {error.msg}.") from None
    if not isinstance(graph, dict) or not isinstance(graph.get("directed", False), bool):
        raise ValueError('expected a JSON object with "nodes", "links" and "directed" true or false.')
    nodes = _objects(graph, "nodes", ("id",))
    links = _objects(graph, "edges" if "edges" in graph else "links", ("source", "target"))
    check_count("", "node", len(nodes))
    check_count("", "link", len(links))
    edges = [(link["source"], link["target"], link) for link in links]
    return Listing(
        links_with_lengths(edges, [(node["id"], node) for node in nodes]),
        nodes=[node["id"] for node in nodes],
        directed=graph.get("directed", False),
    )


def _objects(graph: dict[str, Any], key: str, needs: tuple[str, ...]) -> list[dict[str, Any]]:
    items = graph.get(key)
    if not isinstance(items, list):
        raise ValueError(f'expected a list under "{key}", got {describe(items)}.')
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict) or any(item.get(need) is None for need in needs):
            raise ValueError(
                f'entry {number} of "{key}" must have {" and ".join(needs)}, got {describe(item)}.'
            )
    return items
