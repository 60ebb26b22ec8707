"""Checks that XML is safe to parse and within the limits, and gathers its nodes, links and demands."""

import re
from typing import Any
from xml.sax import ContentHandler, SAXParseException

from defusedxml import DefusedXmlException
from defusedxml.sax import make_parser

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import MAX_NESTING, check_count

# By kind of element: the line of each, and its attributes and the texts inside it by their lower-case names.
Records = dict[str, list[tuple[int, dict[str, str]]]]

_PARENTS = {"nodes": ["networkstructure", "network"], "node": ["nodes", "graph"], "edge": ["graph"]}
_PARENTS |= {"link": ["links"], "demand": ["demands"]}
_MAX_NAMESPACE = 1000  # ElementTree copies it into every name


class Document(ContentHandler):
    """`root` is "network", for SNDlib, or "graphml"."""

    def __init__(self, text: str, parser: Any) -> None:
        super().__init__()
        self.text = text
        self.root = ""
        self.records: Records = {kind: [] for kind in _PARENTS}
        self._parser = parser
        self._open: list[str] = []
        self._fields: dict[str, str] = {}
        self._characters: list[str] = []

    def startElement(self, name: str, attrs: Any) -> None:
        name, line = name.rpartition(":")[2].lower(), self._parser.getLineNumber()
        if len(self._open) == MAX_NESTING:
            raise ValueError(f"line {line}: the XML is nested deeper than the limit of {MAX_NESTING} levels.")
        attributes = attrs.items()
        if attributes and any(
            len(uri) > _MAX_NAMESPACE and key.startswith("xmlns") for key, uri in attributes
        ):
            raise ValueError(f"line {line}: a namespace may have at most {_MAX_NAMESPACE:,} characters.")
        if not self._open:
            if name not in ("network", "graphml"):
                raise ValueError(
                    f"line {line}: expected an SNDlib <network> or <graphml>, got {describe(name)}."
                )
            self.root = name
        elif self._open[-1] in _PARENTS.get(name, ()):
            self._fields = {key.lower(): value for key, value in attributes}
            self.records[name].append((line, self._fields))
            check_records(line, name, len(self.records[name]))
        self._open.append(name)
        self._characters.clear()

    def characters(self, content: str) -> None:
        self._characters.append(content)

    def endElement(self, name: str) -> None:
        self._fields.setdefault(self._open.pop(), "".join(self._characters).strip())
        self._characters.clear()


def check_records(line: int, kind: str, count: int) -> None:
    if kind == "node":
        check_count(f"line {line}: ", "node", count)
    elif kind in ("edge", "link"):  # SNDlib may list a link once in each direction
        check_count(f"line {line}: ", "link", count if kind == "edge" else count // 2)


def scan_xml(text: str) -> Document:
    if "<!ATTLIST" in text:  # its defaults multiply as entities do
        raise ValueError("XML attribute declarations are not allowed.")
    start = text.index("<")  # the text is decoded already, so the declaration's encoding no longer applies
    text = "\n" * text.count("\n", 0, start) + re.sub(r"\A<\?xml[^>\n]*\?>", "", text[start:])
    parser = make_parser()
    document = Document(text, parser)
    parser.setContentHandler(document)
    try:
        parser.feed(text)
        parser.close()
    except DefusedXmlException:
        raise ValueError("XML entities and external references are not allowed.") from None
    except SAXParseException as error:
        raise ValueError(f"line {error.getLineNumber()}: damaged XML: {error.getMessage()}.") from None
    return document
