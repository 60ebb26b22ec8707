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
NATIVE = """\
?SNDlib native format; type: network; version: 1.0
META (
  unit = none
)
NODES (
  Zürich ( 0 60 )
  B ( 180 60 )
  C ( 0 0 )
)
LINKS (
  L1 ( Zürich B ) 0 0 0 0 ( 40 1 )
  L2 ( C Zürich ) 0 0 0 0 ( )
)
DEMANDS (
  D1 ( B C ) 1 4.5 UNLIMITED
)
ADMISSIBLE_PATHS (
  D1 (
    P ( L1 L2 )
  )
)
"""
GML = """\
Creator "x"
graph [
  node [ id 0 label "Zürich" Latitude 50 Longitude 7 ]
  node [ id 1 label "node [" Latitude 51 Longitude 7 ]
  edge [ source 0 target 1 dist 42 ]
]
"""
GRAPHML = """\
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="y" for="node" attr.name="Latitude" attr.type="double"/>
<key id="x" for="node" attr.name="Longitude" attr.type="double"><default>7</default></key>
<key id="s" for="edge" attr.name="LinkSpeedRaw" attr.type="double"/>
<graph edgedefault="undirected">
<node id="Zürich"><data key="y">50</data></node>
<node id="B"><data key="y">51</data></node>
<edge id="e" source="Zürich" target="B"><data key="s">1e10</data></edge>
</graph></graphml>
"""
CSV = "from,to,km\nZürich,Genève,224\nGenève,Bern,129.5\nBern,Zürich,95\n"
MATRIX = "0 30 0\n30 0 45\n0 45 0\n"
FORMATS = {"markdown": MARKDOWN, "text": TEXT, "xml": XML, "json": JSON, "native": NATIVE, "gml": GML}
FORMATS |= {"graphml": GRAPHML, "csv": CSV, "matrix": MATRIX}
SAMPLES = pytest.mark.parametrize("text", FORMATS.values(), ids=list(FORMATS))
DEGREE = pytest.approx(111.195, abs=1e-3)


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


def test_sndlibs_native_text_reads_as_its_xml(read):
    assert read(NATIVE).links == read(XML).links
    assert read(NATIVE).demands.tolist() == read(XML).demands.tolist()


def test_gml_and_graphml_have_lengths_or_great_circles(read):
    assert read(GML).links == (("Zürich", "node [", 42),)
    assert read(GML.replace("42", "42e+3")).links[0][2] == 42_000
    assert read(GML.replace('node ["', 'Zürich"').replace("dist 42", "")).links == (("0", "1", DEGREE),)
    assert read("graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 ] ]").links == (("0", "1", 1),)
    assert read(GRAPHML).links == (("Zürich", "B", DEGREE),)
    assert read(GRAPHML.replace("LinkSpeedRaw", "length")).links[0][2] == 1e10


@pytest.mark.parametrize("name", ["dist", "Length", "length_km", "distanceKm", "fiber length (km)", "km"])
def test_a_length_has_many_names(read, name):
    assert read(JSON.replace("distance", name)).links[0][2] == 3


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        MATRIX.replace(" ", ","),
        "\t0\t1\t2\n0\t0\t30\t0\n1\t30\t0\t45\n2\t0\t45\t0",
        "inf 30 inf\n30 inf 45\ninf 45 inf",
        "inf,30,0\n30,0,45\n0,45,0",
        "# km from to\n30 0 1\n45 1 2",
        "# links from node to node, in km\n0 1 30\n1 2 45",
        "# from to km\n0 1 {'weight':30}\n1.0 2 {'weight':45}",
        "3\n2\n0 1 30\n1 2 45",
        "3 2\n0 1 30\n1 2 45",
        "3,,\n2,,\n0,1,30\n1.0,2,45",
        "0 1 30\n1 2 45",
        "0E+00 1E+00 3E+01\n1 2 45",
        "0.0e+00 1.0e+00 3.0e+01\n1.0e+00 2.0e+00 4.5e+01",
        "0 1 {'weight': 30, 'kind': 'a b'}\n1 2 {'weight': 45}",
        "from to km\n0 1 30\n1.0 2 45",
        "von;nach;Länge\n0;1;30,0\n1;2;45",
        "u,v,length\n0,1,30\n1,2,45",
        "Our links,,\n,,\n,Length (km),Source node,Target node,note\n7,30,0,1\n8,45,1,2,new",
        "|link|km|from|to|\n|-|-|-|-|\n|1|30|0|1|\n|2|45|1|2|",
        "|from|to|km|\n|-|-|-|\n|0|1|30|\n|1|2|45|",
        "|link|from|to|cost|\n|-|-|-|-|\n|1|0|1|30|\n|2|1.0|2|45|",
        "|w|x|y|z|\n|-|-|-|-|\n|1|0|1|30|\n|2|1|2|45|",
    ],
)
def test_tables_lists_and_matrices_of_one_line_agree(read, text):
    assert read(text).links == (("0", "1", 30), ("1", "2", 45))


@pytest.mark.parametrize(
    "text", ["0 1 0\n1 0 1\n0 1 0", "0 1\n1 2", "u,v\n0,1\n1,2", "id,from,to\n5,0,1\n6,1,2", "0 1 {}\n1 2 {}"]
)
def test_links_without_lengths_are_1(read, text):
    assert read(text).links == (("0", "1", 1), ("1", "2", 1))


def test_a_matrix_with_names_may_be_a_markdown_table(read):
    table = "| |a|b|c|\n|-|-|-|-|\n|a|-|30|0|\n|b|30|-|45|\n|c|0|45|-|"
    assert read(table).links == (("a", "b", 30), ("b", "c", 45))


def test_names_may_hold_spaces_and_commas(read):
    assert read("Site 1,Site 2\nSite 2,Site 3").nodes == ("Site 1", "Site 2", "Site 3")
    assert read('"Washington, DC",New York,330').nodes == ("Washington, DC", "New York")


def test_what_networkx_writes_is_read(read):
    graph = nx.DiGraph([(0, 1, {"weight": 2}), (1, 0, {"weight": 3})])
    for lines in ([json.dumps(nx.node_link_data(graph))], nx.generate_gml(graph), nx.generate_graphml(graph)):
        topology = read("\n".join(lines))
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
        (MARKDOWN, CSV),
        ("a,b,1450", "a;b;1\xa0450"),
        ("a,b,1450.5", "a;b;1.450,5"),
        (CSV, CSV.replace(",", ";").replace(".", ",")),
        (CSV, CSV.replace(",", " \t").replace("\n", " # note\n")),
        (XML, XML.replace("geographical", "Geographical")),
        (XML, XML.replace("> Zürich <", ">Zu\u0308rich<")),
        (XML, XML.replace("</links>", "<link><source>B</source><target>Zürich</target></link></links>")),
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
        ("", "the file is empty"),
        ("3", "ends before the link count"),
        ("hello world", "line 1: expected two nodes and a length"),
        ("1 2 30 7\n2 3 45 7", "line 1: expected two nodes and a length"),
        ("3 2\n1 2\n1 3", "line 1: '3 2' could be a link, or the counts"),
        ("a,b,n/a\nb,c,5", "line 1: .* got 'n/a'"),
        ("a,b,5\n" + CSV, "line 1: expected the header above the first link"),
        ("|1|a|b|12|\n|-|-|-|-|\n|2|b|c|5|", "line 1: expected the header above the first link"),
        ("|km|a|b|link|\n|-|-|-|-|\n|80|1|2|1|", "line 1: expected a header that names"),
        (CSV.replace("km", "capacity"), "line 1: expected a header that names .* 'capacity'"),
        (CSV.replace("km", "length_km,length_mi"), "expected one length for each link"),
        (CSV.replace("224", "1,224"), "line 2: expected 3 cells, got 4"),
        (CSV.replace(",", ";").replace("224", "1,224"), "line 2: .* got '1,224'"),
        (CSV.replace("\nBern", "\nBERN"), "line 4: 'BERN' and 'Bern' look like one node"),
        ("a;b;1.450\nb;c;30", "line 1: the point in 1.450 could mark thousands"),
        ("1,2,5\n#REF!,2,5", "line 2: expected a node, got the missing value '#REF!'"),
        ("x,30,0,9\n30,0,45,0\n0,45,0,7\n9,0,7,0", "line 1: a matrix must have 0 on its diagonal, got 'x'"),
        ("1 2 5\n02 3 5", "line 2: '02' and '2' look like one node"),
        (MATRIX.replace("30", "31", 1), "line 1: a matrix must be symmetric"),
        (MATRIX.replace("0", "?", 1), "line 1: a matrix must have 0 on its diagonal"),
        ("Bern Zug {}\nBERN Sion {}", "line 2: 'BERN' and 'Bern' look like one node"),
        (JSON.replace('"distance": 3', '"span": "3 km"'), r"numeric attributes \['span'\]"),
        (JSON.replace('"distance": 3', '"spans": [1, 2]'), r"numeric attributes \['spans'\]"),
        (JSON.replace('"distance": 3', '"data": {"length": 3}'), r"numeric attributes \['data'\]"),
        ("0 " * 600, "line 1: .* at most 500 nodes"),
        ("a b 1\n" * 9000, "at most 8,000 links"),
        (JSON.replace("distance", "span"), r"only the numeric attributes \['span'\]"),
        (XML.replace("<y>0", "<y>500"), r"line 6: .* latitude in \[-90, 90\], got 500"),
        (XML.replace("geographical", "utm"), "line 3: coordinatesType must be"),
        (
            XML.replace("<source>C</source><target>Zürich", "<source>Zürich</source><target>B"),
            "repeats line 8",
        ),
        (NATIVE.replace("( 180 60 )", ""), "line 7: <x> must be a number"),
        (NATIVE.replace("C Zürich", "C"), "line 12: expected an SNDlib link"),
        (NATIVE.partition("  L2")[0], "ends inside the section 'LINKS'"),
        (GML.replace("dist 42", "").replace("Latitude 50", ""), "node 'Zürich' must have a latitude"),
        (GML.replace("target 1", "target 2"), "GML cannot be read: .* undefined target"),
        ("graph [ node 1 ]", "GML cannot be read"),
        ("graph [" + " a [" * 1000, "nested deeper than the limit of 32"),
        ("graph [" + " node [ id 1 ]" * 501, "at most 500 nodes"),
        (GRAPHML.replace('target="B"', 'target="C"').replace("LinkSpeedRaw", "km"), "not among the nodes"),
        (GRAPHML.replace("</graph>", '<edge id="e" source="Zürich" target="B"/></graph>'), "repeated links"),
        (GRAPHML.replace(">50<", ">north<"), "GraphML cannot be read: .*north"),
        ("<graphml><graph>" + "<edge/>" * 8001, "at most 8,000 links"),
        ('<!DOCTYPE graphml [<!ENTITY e "B">]>' + GRAPHML, "entities .* are not allowed"),
        ('<!DOCTYPE graphml [<!ATTLIST node a CDATA "B">]>' + GRAPHML, "declarations are not allowed"),
        (f'<graphml xmlns="{"x" * 1001}"/>', "a namespace may have at most"),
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
