"""Tells a topology file's format by its content, and reads Markdown, link lists and node-link JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrl._core.checks import describe
from fastrl.optical._listing import (
    MAX_LINKS,
    MAX_NESTING,
    MAX_NODES,
    Listing,
    as_number,
    links_with_lengths,
)
from fastrl.optical._sndlib import read_sndlib

_LINE_COMMENT = re.compile(r"^[^\S\n]*(?:#|//|```).*", re.MULTILINE)  # or a code fence
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TABLE_ROW = re.compile(r"^[^#|\n]*\|", re.MULTILINE)
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')


def parse(text: str) -> Listing:
    uncommented = _LINE_COMMENT.sub("", text)
    if uncommented.lstrip().startswith(("{", "[")):
        return _node_link_json(uncommented)
    bare = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), uncommented)
    if bare.lstrip().startswith("<"):
        return read_sndlib(uncommented)
    return _markdown(bare) if _TABLE_ROW.search(bare) else _link_list(bare)


def _numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    number, position = 1, 0
    for line in re.finditer(r"\S.*", text):
        number += text.count("\n", position, line.start())
        position = line.start()
        yield number, line[0].rstrip()


def _markdown(text: str) -> Listing:
    """Rows of index, source, target and length, under a header. Prose may stand before and after."""
    listing = Listing()
    headed = False
    for number, line in _numbered_lines(text):
        if "|" not in line and not (listing.links and line[0].isdigit()):
            continue
        cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line, maxsplit=50)]
        if not cells[0]:
            del cells[0]
        if len(cells) > 4 and cells[4].startswith(("#", "//")):
            del cells[4:]
        while cells and not cells[-1]:
            del cells[-1]
        if not any(cell.strip(":-") for cell in cells):
            if cells and not headed:  # the alignment row: whatever came before it was the header
                listing, headed = Listing(), True
        elif not (headed or listing.links) and _is_header(cells):
            continue
        elif len(cells) != 4:
            hint = " A layout file (node, x, y) is not a topology." if len(cells) == 3 else ""
            raise ValueError(
                f"line {number}: expected 4 cells (index, source, target, length), got {len(cells)}.{hint}"
            )
        else:
            listing.add(number, cells[1], cells[2], as_number(cells[3]))
    return listing


def _is_header(cells: list[str]) -> bool:
    return isinstance(as_number(cells[-1]), str) and not cells[0].isdigit()


def _link_list(text: str) -> Listing:
    """The node count, the link count, and then lines of two node numbers and a length."""
    rows = ((number, line.partition("#")[0].split(maxsplit=9)) for number, line in _numbered_lines(text))
    counts = []
    for what, limit in (("node", MAX_NODES), ("link", MAX_LINKS)):
        number, words = next(rows, (0, []))
        if not words:
            raise ValueError(f"expected a topology, but the file ends before the {what} count.")
        if len(words) != 1 or not _is_whole(words[0]):
            raise ValueError(
                f"line {number}: expected the {what} count (or a Markdown table, SNDlib XML or node-link "
                f"JSON), got {describe(' '.join(words))}."
            )
        if int(words[0]) > limit:
            raise ValueError(f"line {number}: a network may have at most {limit:,} {what}s, got {words[0]}.")
        counts.append((number, int(words[0])))
    (_, nodes), (count_line, links) = counts
    listing = Listing(nodes=range(1, nodes + 1))
    for number, words in rows:
        if len(words) != 3 or not (_is_whole(words[0]) and _is_whole(words[1])):
            raise ValueError(
                f"line {number}: expected two node numbers and a length, got {describe(' '.join(words))}."
            )
        listing.add(number, int(words[0]), int(words[1]), as_number(words[2]))
    if len(listing.links) != links:
        listing.miscount = f"line {count_line}: the link count is {links}, but {len(listing.links)} follow."
    return listing


def _is_whole(word: str) -> bool:
    return word.isdecimal() and len(word) < 20


def _node_link_json(text: str) -> Listing:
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
    return Listing(
        links_with_lengths([(link["source"], link["target"], link) for link in links]),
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
