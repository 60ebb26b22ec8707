"""Reads the node count, the link count, and then lines of two node numbers and a length."""

from collections.abc import Sequence

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import Listing, Row, as_number, check_count


def has_counts(rows: Sequence[Row]) -> bool:
    """Whether the first line is a count, or is both counts and so shorter than the links below it."""
    first, second = [*(_words(cells) for _, cells in rows[:2]), [], []][:2]
    return bool(first) and all(map(_is_whole, first)) and (len(first) == 1 or len(first) == 2 < len(second))


def read_link_list(rows: Sequence[Row]) -> Listing:
    """Nodes are numbered from 1, or from 0 if a link ends there."""
    lines = [(number, _words(cells)) for number, cells in rows]
    if len(lines[0][1]) == 2:
        lines[:1] = [(lines[0][0], [count]) for count in lines[0][1]]
    if len(lines) == 1:
        raise ValueError("expected a topology, but the file ends before the link count.")
    for what, (number, words) in zip(("node", "link"), lines, strict=False):
        if len(words) != 1 or not _is_whole(words[0]):
            raise ValueError(f"line {number}: expected the {what} count, got {describe(' '.join(words))}.")
        check_count(f"line {number}: ", what, _whole(words[0]))
    nodes, links = (_whole(words[0]) for _, words in lines[:2])
    listing = Listing()
    for number, words in lines[2:]:
        if len(words) != 3 or not (_is_whole(words[0]) and _is_whole(words[1])):
            raise ValueError(
                f"line {number}: expected two node numbers and a length, got {describe(' '.join(words))}."
            )
        listing.add(number, _whole(words[0]), _whole(words[1]), as_number(words[2]))
    first = 0 if any(0 in link[:2] for link in listing.links) else 1
    listing.nodes = range(first, first + nodes)
    if len(listing.links) != links:
        listing.miscount = f"line {lines[1][0]}: the link count is {links}, but {len(listing.links)} follow."
    return listing


def _words(cells: list[str]) -> list[str]:
    return " ".join(cells).split()


def _is_whole(word: str) -> bool:
    digits, _, decimals = word.partition(".")
    return digits.isdecimal() and len(digits) < 20 and not decimals.strip("0")


def _whole(word: str) -> int:
    return int(word.partition(".")[0])
