"""Reads topology files, whose format is told by their content."""

import re

from fastrl.optical._readers.link_list import read_link_list
from fastrl.optical._readers.listing import Listing
from fastrl.optical._readers.markdown import read_markdown
from fastrl.optical._readers.node_link import read_node_link
from fastrl.optical._readers.sndlib import read_sndlib

_LINE_COMMENT = re.compile(r"^[^\S\n]*(?:#|//|```).*", re.MULTILINE)  # or a code fence
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TABLE_ROW = re.compile(r"^[^#|\n]*\|", re.MULTILINE)


def parse(text: str) -> Listing:
    uncommented = _LINE_COMMENT.sub("", text)
    if uncommented.lstrip().startswith(("{", "[")):
        return read_node_link(uncommented)
    bare = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), uncommented)
    if bare.lstrip().startswith("<"):
        return read_sndlib(uncommented)
    return read_markdown(bare) if _TABLE_ROW.search(bare) else read_link_list(bare)
