"""Turns the rows of a table into links, by the words of its header."""

import re
import unicodedata
from collections.abc import Sequence

from fastrl._core.checks import describe
from fastrl.optical._readers.lengths import LENGTH_NAMES, length_name, words
from fastrl.optical._readers.listing import SPREADSHEET_ERROR, Listing, Row, as_number, is_number, node_name

_ROLES = {
    **dict.fromkeys(("source", "src", "from", "origin"), "source"),
    **dict.fromkeys(("target", "destination", "dest", "dst", "to"), "target"),
    **dict.fromkeys(("", "index", "link", "edge", "no", "nr", "number"), "index"),
}
_MISSING = re.compile(rf"NaN|nan|n/a|N/A|{SPREADSHEET_ERROR}")
_QUALIFIERS = {"node", "id", "name", "city", "site"}


def role(heading: str) -> str | None:
    """ "source", "target", "length" or "index", or None for an unknown word."""
    if length_name([heading]):
        return "length"
    parts = words(heading)
    if parts and parts != ["id"] and _QUALIFIERS.issuperset(parts):
        return None
    return _ROLES.get(" ".join(word for word in parts if word not in _QUALIFIERS))


def named_columns(header: Row, usual: Sequence[str]) -> dict[str, int]:
    """The columns of the source, the target and, unless there is none, the length.

    Args:
        usual: The format's own order, which holds for unknown words as long as no known one contradicts it.
    """
    line, headings = header
    length = length_name(headings)
    roles = [
        None if (found == "length" and heading != length) or (found == "index" and column) else found
        for column, (heading, found) in enumerate(zip(headings, map(role, headings), strict=True))
    ]
    if roles.count("source") == roles.count("target") == 1 and (length or None not in roles):
        return {name: column for column, name in enumerate(roles) if name and name != "index"}
    for order in (usual, ("source", "target", "length"), ("index", "source", "target", "length")):
        fits = len(order) == len(roles) and all(
            r in (None, name) for r, name in zip(roles, order, strict=True)
        )
        if fits and (order is usual or length):
            return {name: column for column, name in enumerate(order) if name != "index"}
    hint = (
        " A layout file (node, x, y) is not a topology."
        if words(" ".join(headings[1:])) == ["x", "y"]
        else ""
    )
    raise ValueError(
        f"line {line}: expected a header that names the source (or from), the target (or to) and the length "
        f"({LENGTH_NAMES}), got {describe(headings)}.{hint}"
    )


def dropped_link(row: Row) -> ValueError:
    return ValueError(f"line {row[0]}: expected the header above the first link, got {describe(row[1])}.")


def read_table(rows: Sequence[Row], columns: dict[str, int], width: int) -> Listing:
    """`width` is that of the header. A row may leave out cells after those that are read."""
    listing = Listing()
    spellings: dict[object, str] = {}
    for line, cells in rows:
        if not max(columns.values()) < len(cells) <= width:
            raise ValueError(f"line {line}: expected {width} cells, got {len(cells)}: {describe(cells)}.")
        source, target = (read_node(line, cells[columns[end]], spellings) for end in ("source", "target"))
        listing.add(line, source, target, as_number(cells[columns["length"]]) if "length" in columns else 1)
    return listing


def read_node(line: int, cell: str, spellings: dict[object, str]) -> str:
    """A table declares no nodes, so a second spelling would make a second node."""
    if _MISSING.fullmatch(cell):
        raise ValueError(f"line {line}: expected a node, got the missing value {describe(cell)}.")
    number = as_number(cell)
    whole = isinstance(number, float) and number.is_integer() and re.search(r"\.|[eE]\+", cell)
    name = node_name(number if whole else cell)  # spreadsheets and NumPy write 2 as 2.0
    visible = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    key = visible.casefold() if len(visible) > 1 else visible  # a and A are often two nodes
    first = spellings.setdefault(
        key.lstrip("+0") if is_number(key) else "".join(key.split()).rstrip("."), name
    )
    if first != name:
        raise ValueError(
            f"line {line}: {describe(name)} and {describe(first)} look like one node. Spell them alike, or "
            "rename one."
        )
    return name
