"""Reads a symmetric matrix of lengths, in which zero, infinity or a dash means no link."""

import math
from collections.abc import Sequence
from itertools import combinations

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import Listing, Row, as_number, check_count, is_number


def read_matrix(rows: Sequence[Row]) -> Listing | None:
    """None unless the rows are square with a zero diagonal. Nodes are numbered from 0, or labelled."""
    if _is_square(rows):
        nodes = list(map(str, range(len(rows))))
    else:
        nodes = [cells[0] for _, cells in rows[1:]]
        header, body = rows[0][1] if rows else [], [(line, cells[1:]) for line, cells in rows[1:]]
        if not (_is_square(body) and nodes in (header, header[1:]) and _are_labels(nodes)):
            _check_diagonal(rows)
            return None
        rows = body
    check_count("", "node", len(nodes))
    listing = Listing(nodes=nodes)
    for a, b in combinations(range(len(nodes)), 2):
        (line, row), (other_line, other_row) = rows[a], rows[b]
        length = _length(row[b])
        if length != _length(other_row[a]):
            raise ValueError(
                f"line {line}: a matrix must be symmetric, but node {describe(nodes[a])} to "
                f"{describe(nodes[b])} is {describe(row[b])}, and line {other_line} has "
                f"{describe(other_row[a])} for the way back. If these rows are links, add a header."
            )
        if length != 0:
            listing.add(line, nodes[a], nodes[b], length)
    return listing


def _length(cell: str) -> float | str:
    return 0 if cell == "-" or as_number(cell) == math.inf else as_number(cell)


def _is_square(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and all(
        len(cells) == len(rows) and _length(cells[node]) == 0 for node, (_, cells) in enumerate(rows)
    )


def _check_diagonal(rows: Sequence[Row]) -> None:
    """A matrix of three nodes with one slip on its diagonal would otherwise pass for three links."""
    table = [cells for _, cells in rows]
    if len(table) > 2 and table == list(map(list, zip(*table, strict=False))):
        slips = [(line, cells[node]) for node, (line, cells) in enumerate(rows) if _length(cells[node]) != 0]
        if len(slips) == 1:
            raise ValueError(
                f"line {slips[0][0]}: a matrix must have 0 on its diagonal, got {describe(slips[0][1])}. "
                "If these rows are links, add a header."
            )


def _are_labels(cells: list[str]) -> bool:
    """A symmetric matrix has equal first rows and columns anyway, so numbers must count from 0 or 1."""
    counting = [list(map(str, range(first, first + len(cells)))) for first in (0, 1)]
    return cells in counting or not all(map(is_number, cells))
