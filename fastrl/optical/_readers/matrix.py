"""Reads a symmetric matrix of lengths, in which zero means no link."""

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
        header, rows = rows[0][1] if rows else [], [(line, cells[1:]) for line, cells in rows[1:]]
        if not (_is_square(rows) and nodes in (header, header[1:]) and _are_labels(nodes)):
            return None
    check_count("", "node", len(nodes))
    listing = Listing(nodes=nodes)
    for a, b in combinations(range(len(nodes)), 2):
        (line, row), (other_line, other_row) = rows[a], rows[b]
        length = as_number(row[b])
        if length != as_number(other_row[a]):
            raise ValueError(
                f"line {line}: a matrix must be symmetric, but node {describe(nodes[a])} to "
                f"{describe(nodes[b])} is {describe(row[b])}, and line {other_line} has "
                f"{describe(other_row[a])} for the way back. If these rows are links, add a header."
            )
        if length != 0:
            listing.add(line, nodes[a], nodes[b], length)
    return listing


def _is_square(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and all(
        len(cells) == len(rows) and (cells[node] == "-" or as_number(cells[node]) == 0)
        for node, (_, cells) in enumerate(rows)
    )


def _are_labels(cells: list[str]) -> bool:
    """A symmetric matrix has equal first rows and columns anyway, so numbers must count from 0 or 1."""
    counting = [list(map(str, range(first, first + len(cells)))) for first in (0, 1)]
    return cells in counting or not all(map(is_number, cells))
