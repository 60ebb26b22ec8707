"""Reads the node count, the link count, and then lines of two node numbers and a length."""

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import MAX_LINKS, MAX_NODES, Listing, as_number, numbered_lines


def read_link_list(text: str) -> Listing:
    rows = ((number, line.partition("#")[0].split(maxsplit=9)) for number, line in numbered_lines(text))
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
