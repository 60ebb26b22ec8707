"""Reads topology files, whose format is told by their content."""

import re

from fastrl.optical._readers.delimited import split_rows
from fastrl.optical._readers.edge_list import read_edge_list
from fastrl.optical._readers.gml import read_gml
from fastrl.optical._readers.graphml import read_graphml
from fastrl.optical._readers.link_list import has_counts, read_link_list
from fastrl.optical._readers.listing import SPREADSHEET_ERROR, Listing
from fastrl.optical._readers.markdown import read_markdown
from fastrl.optical._readers.matrix import read_matrix
from fastrl.optical._readers.node_link import read_node_link
from fastrl.optical._readers.sndlib import read_sndlib, read_sndlib_native
from fastrl.optical._readers.xml import scan_xml

_LINE_COMMENT = re.compile(rf"^[^\S\n]*(?!{SPREADSHEET_ERROR})(?:#|//|```).*", re.MULTILINE)  # or a fence
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_GML = re.compile(r'(?:^|")[^\S\n]*graph\s*\[', re.MULTILINE)
_SNDLIB_NATIVE = re.compile(r"^[^\S\n]*NODES[^\S\n]*\(", re.MULTILINE)
_TABLE_ROW = re.compile(r"^[^#|\n]*\|", re.MULTILINE)


def parse(text: str) -> Listing:
    uncommented = _LINE_COMMENT.sub("", text)
    if uncommented.lstrip().startswith(("{", "[")):
        return read_node_link(uncommented)
    bare = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), uncommented)
    if bare.lstrip().startswith("<"):
        document = scan_xml(uncommented)
        return read_graphml(document) if document.root == "graphml" else read_sndlib(document.records)
    if _GML.search(bare):
        return read_gml(bare)
    if _SNDLIB_NATIVE.search(bare):
        return read_sndlib_native(bare)
    if _TABLE_ROW.search(bare):
        return read_markdown(bare)
    rows = split_rows(bare)
    if has_counts(rows):
        return read_link_list(rows)
    above = text.split("\n", rows[0][0] - 1)[:-1] if rows else []
    return read_matrix(rows) or read_edge_list(rows, "".join(above[-1:]))
