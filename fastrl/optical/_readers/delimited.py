"""Splits text into cells at semicolons, tabs, commas or spaces."""

import csv
import re

from fastrl.optical._readers.listing import MAX_COLUMNS, MAX_NODES, Row, add_row, numbered_lines

MAX_LINE = 100_000

_COMMENT = re.compile(r"(?<=\d)\s*(?:#|//)|\s(?:#|//)(?!\d)")
_DECIMAL_COMMA = re.compile(r"\d+,(?:\d\d?|\d{4,}|\d+[eE][-+]?\d+)")  # 1,234 alone could be a thousand
_GROUPED = re.compile(r"(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+(?:[eE][-+]?\d+)?)?")


def split_rows(text: str) -> list[Row]:
    """Without blank rows, comments, padding, or empty cells at a row's end."""
    lines: list[Row] = []
    for number, line in numbered_lines(re.sub(r"(?m)^[ \t,;\"]+$|\Asep=.$", "", text)):
        if len(line) > MAX_LINE:
            raise ValueError(f"line {number}: a line may have at most {MAX_LINE:,} characters.")
        add_row(lines, number, _COMMENT.split(line, maxsplit=1))
    sample = [parts[0] for _, parts in lines[:20]]
    delimiter = max(";\t, ", key=lambda each: sum(_likeness(line, each) for line in sample))
    rows = []
    for number, parts in lines:
        cells = _split(parts[0], delimiter)
        if len(cells) >= MAX_COLUMNS:
            raise ValueError(
                f"line {number}: a network may have at most {MAX_NODES} nodes, got {len(cells):,} cells."
            )
        if cells:
            rows.append((number, cells))
    if any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells):
        return [(number, [_with_decimal_point(cell) for cell in cells]) for number, cells in rows]
    return rows


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = [
        cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]
    while cells and not cells[-1]:
        del cells[-1]
    return cells


def _likeness(line: str, delimiter: str) -> int:
    """How much the line looks like a link, when it is split there."""
    cells = _split(line, delimiter)
    if delimiter == " " and any(re.search("[,;]", end) and not _GROUPED.fullmatch(end) for end in cells[:2]):
        return 0
    return (len(cells) > 1) + any(cell[:1].isdigit() or cell.startswith("{") for cell in cells[2:])


def _with_decimal_point(cell: str) -> str:
    return cell.replace(".", "").replace(",", ".") if _GROUPED.fullmatch(cell) else cell
