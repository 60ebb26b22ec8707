"""Reads a Markdown table of links."""

import re

from fastrl.optical._readers.listing import Listing, as_number, numbered_lines


def read_markdown(text: str) -> Listing:
    """Rows of index, source, target and length, under a header. Prose may stand before and after."""
    listing = Listing()
    headed = False
    for number, line in numbered_lines(text):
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
