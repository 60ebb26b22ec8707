"""Reads a Markdown table of links, or a matrix of named nodes."""

import re

from fastrl.optical._readers.listing import MAX_COLUMNS, Listing, Row, add_row, is_number, numbered_lines
from fastrl.optical._readers.matrix import read_matrix
from fastrl.optical._readers.table import dropped_link, named_columns, read_table, role

_USUAL = ("index", "source", "target", "length")


def read_markdown(text: str) -> Listing:
    """Prose may stand before and after the table."""
    headers: list[Row] = []
    rows: list[Row] = []
    ruled = False
    for number, line in numbered_lines(text):
        if "|" not in line and not (rows and line.lstrip()[0].isdigit()):
            continue
        cells = _cells(line)
        if any(cell.strip(":-") for cell in cells):
            add_row(rows if ruled or rows or not _is_header(cells) else headers, number, cells)
        elif cells and not ruled:  # the alignment row: the last row before it is the header
            for row in rows:
                if len(row[1]) >= min(len(cells), len(_USUAL)) and not _is_header(row[1]):
                    raise dropped_link(row)
            headers, rows, ruled = headers + rows, [], True
    if headers and (matrix := read_matrix([headers[-1], *rows])):
        return matrix
    header = headers[-1] if headers else (0, list(_USUAL))
    if rows and len(rows[0][1]) == len(_USUAL) and not any(map(role, header[1])):
        header = 0, list(_USUAL)
    return read_table(rows, named_columns(header, _USUAL), len(header[1]))


def _cells(line: str) -> list[str]:
    cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line, maxsplit=MAX_COLUMNS)]
    if not cells[0]:
        del cells[0]
    comments = (index for index, cell in enumerate(cells) if index > 3 and cell.startswith(("#", "//")))
    del cells[next(comments, len(cells)) :]
    while cells and not cells[-1]:
        del cells[-1]
    return cells


def _is_header(cells: list[str]) -> bool:
    return not any(map(is_number, cells))
