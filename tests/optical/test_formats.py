import json
import math
from contextlib import suppress

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastrl.optical import Topology

MARKDOWN = """\
|n|from|to|km|
|:--|:--|:--|--:|
|1|Zürich|Genève|224|
|2|Genève|Bern|129.5|
|3|Bern|Zürich|95|
"""
TEXT = "3\n3\n1 2 224\n2 3 129.5\n3 1 95\n"
XML = """\
<?xml version="1.0" encoding="ISO-8859-1"?>
<network xmlns="http://sndlib.zib.de/network"><networkStructure>
<nodes coordinatesType="geographical">
<node id="Zürich"><coordinates><x>0</x><y>60</y></coordinates></node>
<node id="B"><coordinates><x>180</x><y>60</y></coordinates></node>
<node id="C"><coordinates><x>0</x><y>0</y></coordinates></node>
</nodes><links>
<link id="1"><source> Zürich </source><target>B</target></link>
<link id="2"><source>C</source><target>Zürich</target></link>
</links></networkStructure><demands>
<demand id="1"><source>B</source><target>C</target><demandValue>4.5</demandValue></demand>
</demands></network>
"""
JSON = json.dumps(
    {
        "directed": False,
        "nodes": [{"id": "Zürich"}, {"id": "[["}],
        "links": [{"source": "Zürich", "target": "[[", "distance": 3}],
    },
    indent=1,
    ensure_ascii=False,
)
SAMPLES = pytest.mark.parametrize(
    "text", [MARKDOWN, TEXT, XML, JSON], ids=["markdown", "text", "xml", "json"]
)


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "net").write_bytes(text.encode(encoding))
        return Topology.read(tmp_path / "net")

    return run


def test_each_format_is_read(read):
    assert read(MARKDOWN).links == (
        ("Zürich", "Genève", 224),
        ("Genève", "Bern", 129.5),
        ("Bern", "Zürich", 95),
    )
    assert read(TEXT).links == (("1", "2", 224), ("2", "3", 129.5), ("3", "1", 95))
    assert read(JSON).links == (("Zürich", "[[", 3),)
    sixth = pytest.approx(2 * math.pi * 6371 / 6)
    assert read(XML).links == (("Zürich", "B", sixth), ("C", "Zürich", sixth))
    assert read(XML).demands.tolist() == [[0, 0, 0], [0, 0, 4.5], [0, 0, 0]]
    assert read(XML.replace("geographical", "pixel")).links[0][2] == 180


def test_what_networkx_writes_is_read(read):
    graph = nx.DiGraph([(0, 1, {"weight": 2}), (1, 0, {"weight": 3})])
    topology = read(json.dumps(nx.node_link_data(graph)))
    assert topology.directed
    assert topology.links == (("0", "1", 2), ("1", "0", 3))


@SAMPLES
def test_marks_line_ends_code_fences_and_combining_accents_change_nothing(read, text):
    assert read("\r\n" + text.replace("\n", " \r\n\r\n"), "utf-8-sig").links == read(text).links
    assert read(f"```text\n{text}\n```\n".replace("ü", "u\u0308", 1)).links == read(text).links


@pytest.mark.parametrize(
    ("clean", "messy"),
    [
        (MARKDOWN, MARKDOWN.replace("|", " \t| \xa0")),
        (MARKDOWN, "<!-- a | b\nc -->\n# Title | more\nProse.\n\n" + MARKDOWN + "\nSource: ours."),
        (MARKDOWN, MARKDOWN.replace("|2|", "# |9|a|b|1|\n| | | | |\n|2|").replace("95|", "95| # km | miles")),
        (MARKDOWN, "\n".join(line.strip("|") for line in MARKDOWN.splitlines())),
        (MARKDOWN, MARKDOWN.split("\n", 2)[2]),
        (MARKDOWN, MARKDOWN.replace("|:--|:--|:--|--:|\n", "")),
        (MARKDOWN, MARKDOWN.replace("|n|", "| # |")),
        (TEXT, "# a | b\n" + TEXT.replace(" ", " \t").replace("\n", " # a | note\n")),
        (JSON, JSON.replace("3", '"3"')),
        (JSON.replace('"[["', "7"), JSON.replace('"[["', "7.0", 1).replace('"[["', "7")),
        (JSON, "// note\n# note\n" + JSON),
        (XML, "# note <b>\n" + XML.replace("<links>", "<links><!-- <link/> -->")),
    ],
)
def test_padding_and_comments_change_nothing(read, clean, messy):
    assert read(messy).links == read(clean).links


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends before the node count"),
        ("a,b,1", "line 1: expected the node count"),
        (MARKDOWN + "|4|Genève|Zürich|1|", "line 6: the link from 'Genève' to 'Zürich' repeats line 3"),
        (MARKDOWN + "\n|4|Bern|Bern|1|", "line 7: .* self-loop"),
        (MARKDOWN.replace("95", "-95"), "line 5: .* negative length"),
        (MARKDOWN.replace("129.5", "129,5"), "line 4: .* got '129,5'"),
        (MARKDOWN.replace("|95|", "|"), "line 5: expected 4 cells"),
        (MARKDOWN + "4 Bern Basel 1", "line 6: expected 4 cells"),
        (MARKDOWN + "|4|a|b|1|", "disconnected: .* 'a', 'b'"),
        (TEXT + "2 1 5", "line 6: .* repeats line 3"),
        (TEXT.replace("3 1 95", "3 4 95"), "line 5: .* '4', which is not among the nodes"),
        (TEXT.replace("3 1 95", ""), "line 2: the link count is 3, but 2 follow"),
        ("4" + TEXT[1:], "disconnected: .* '4'"),
        ("1000000000\n1\n1 2 3", "line 1: .* at most 500 nodes"),
        (XML.replace("<target>B", "<target>Zürich"), "line 8: .* self-loop"),
        (XML.replace("<x>180", "<x>east"), "line 5: <x> must be a number"),
        (XML.replace("<source>B", "<source>D"), "line 11: each end of a demand must be a node"),
        (XML[:-30], "line 11: damaged XML"),
        ('<!DOCTYPE network [<!ENTITY e "B">]><network>&e;</network>', "entities .* are not allowed"),
        ("<network>" + "<a>" * 1000, "nested deeper than the limit of 32"),
        ("<html></html>", "expected an SNDlib <network>"),
        ('{"nodes": ' + "[" * 100_000, "nested deeper than the limit of 32"),
        (JSON[:-5], "damaged JSON"),
        (
            '{"nodes": [{"id": 1}], "links": [{"source": 1}]}',
            'entry 1 of "links" must have source and target',
        ),
        (JSON.replace("3", "-3"), "link 1: the link from 'Zürich' to .* negative length"),
        (" " * 8_000_001, "larger than the limit"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_a_faulty_file_is_refused_by_name_and_place(read, text, message):
    with pytest.raises(ValueError, match=f"net: .*{message}"):
        read(text)


@SAMPLES
@settings(max_examples=25)
@given(data=st.data())
def test_a_damaged_file_gives_a_network_or_a_value_error(read, text, data):
    start = data.draw(st.integers(0, len(text)))
    stop = start + data.draw(st.integers(0, 12))
    with suppress(ValueError):
        assert read(
            text[:start] + data.draw(st.text('|<>{}[]"#-:09 \nx', max_size=4)) + text[stop:]
        ).num_links
