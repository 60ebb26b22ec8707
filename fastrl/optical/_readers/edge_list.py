"""Reads a line for each link: its two ends and its length, or whatever columns a header names."""

import ast
from collections.abc import Sequence

from fastrl._core.checks import describe
from fastrl.optical._readers.delimited import split_rows
from fastrl.optical._readers.lengths import Attributes, links_with_lengths
from fastrl.optical._readers.listing import Listing, Row, is_number
from fastrl.optical._readers.table import dropped_link, named_columns, read_node, read_table, role

_USUAL = ("source", "target", "length")
_MAX_TITLE_ROWS = 20
_MAX_COMMENT = 200


def read_edge_list(rows: Sequence[Row], comment: str) -> Listing:
    """`comment` stands above the first row. NumPy's `savetxt` writes a header as one."""
    if not rows:
        raise ValueError("expected a topology, but the file is empty.")
    start = _find_header(rows)
    if start is None and (named := _commented_header(comment, rows[0])):
        start, rows = 0, [named, *rows]
    if start is not None:
        header = rows[start]
        columns = named_columns(header, () if any(map(role, header[1])) else _USUAL[: len(header[1])])
        for title in rows[:start]:
            if _could_be_a_link(title[1], columns):
                raise dropped_link(title)
        return read_table(rows[start + 1 :], columns, len(header[1]))
    rows = [(line, [cell for cell in cells if cell]) for line, cells in rows]
    line, first = rows[0]
    if len(first) > 2 and first[2].startswith("{"):
        spellings: dict[object, str] = {}
        edges = [_edge(*row, spellings) for row in rows]
        return Listing(links_with_lengths(edges, ()), [line for line, _ in rows])
    if len(first) not in (2, 3) or (len(rows) == 1 and not is_number(first[-1])):
        raise ValueError(
            f"line {line}: expected two nodes and a length, a header that names the columns, or a square "
            f"matrix with a zero diagonal, got {describe(' '.join(first))}."
        )
    if first == [str(len({cell for _, cells in rows[1:] for cell in cells})), str(len(rows) - 1)]:
        raise ValueError(
            f"line {line}: {describe(' '.join(first))} could be a link, or the counts of nodes and links. "
            "Put the header 'from to' above the links."
        )
    return read_table(rows, {name: _USUAL.index(name) for name in _USUAL[: len(first)]}, len(first))


def _find_header(rows: Sequence[Row]) -> int | None:
    """The row that names both ends, below any titles, or else a first row that cannot be a link."""
    for index, (_, cells) in reversed(list(enumerate(rows[:_MAX_TITLE_ROWS]))):
        if {"source", "target"} <= set(map(role, cells)) and not any(map(is_number, cells)):
            return index
    start = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), 0)
    cells = rows[start][1]
    if any(cell[:1].isdigit() or cell.startswith("{") or is_number(cell) for cell in cells):
        return None
    below = {cell for _, others in rows[start + 1 :] for cell in others}
    if len(cells) < 3:
        return start if len(cells) == 2 and below and all(map(is_number, below)) else None
    return start if below.isdisjoint(cells) or "length" in map(role, cells) else None


def _commented_header(comment: str, first: Row) -> Row | None:
    cells = [cell for _, cells in split_rows(comment.lstrip("#/ \t")[:_MAX_COMMENT]) for cell in cells]
    roles = set(map(role, cells))
    named = {"source", "target", "length"} <= roles and None not in roles and len(cells) == len(first[1])
    return (first[0] - 1, cells) if named and not any(cell.startswith("{") for cell in first[1]) else None


def _could_be_a_link(cells: list[str], columns: dict[str, int]) -> bool:
    return len(cells) > max(columns.values()) and (
        "length" not in columns or is_number(cells[columns["length"]])
    )


def _edge(line: int, cells: list[str], spellings: dict[object, str]) -> tuple[str, str, Attributes]:
    """networkx ends each line with a dict."""
    text = " ".join(cells[2:])
    try:
        attributes = ast.literal_eval(text)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        attributes = None
    if not isinstance(attributes, dict):
        raise ValueError(f"line {line}: expected two nodes and a dict of attributes, got {describe(text)}.")
    return read_node(line, cells[0], spellings), read_node(line, cells[1], spellings), attributes
