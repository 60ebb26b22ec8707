import pickle
from itertools import permutations

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrl.optical import Topology, blocking
from tests.oracles import optical as oracle


@st.composite
def graphs(draw):
    nodes = draw(st.integers(2, 7))
    graph = nx.DiGraph() if draw(st.booleans()) else nx.Graph()
    ring = draw(st.permutations(range(nodes)))
    (nx.add_cycle if graph.is_directed() else nx.add_path)(graph, ring)
    graph.add_edges_from(draw(st.lists(st.sampled_from(list(permutations(range(nodes), 2))), max_size=14)))
    for _, _, data in graph.edges(data=True):
        data["length"] = draw(st.sampled_from([0, 0.1, 0.2, 0.3, 1]))
    return graph


@given(graph=graphs(), k=st.sampled_from([1, 2, 5, 60]), order=st.sampled_from(["hops", "length"]))
def test_paths_are_the_best_of_all_loop_free_paths(graph, k, order):
    topology = Topology.from_networkx(graph)
    for source, destination in permutations(graph, 2):
        found = [list(map(int, path)) for path in topology.paths(source, destination, k=k, order=order)]
        assert found == oracle.best_paths(graph, source, destination, k, order)


def test_ties_compare_node_numbers_as_integers_from_the_lower_end():
    ring = Topology([(30, 10, 1), (10, 20, 1), (20, 9, 1), (9, 100, 1), (100, 1, 1), (1, 30, 1)])
    assert ring.nodes == ("1", "9", "10", "20", "30", "100")
    assert ring.paths(1, 20, k=1) == [["1", "30", "10", "20"]]
    assert ring.paths(20, 1, k=1) == [["20", "10", "30", "1"]]


@pytest.mark.parametrize(
    ("name", "nodes", "links", "km"),
    [("nsfnet", 14, 22, 21300), ("COST239", 11, 26, 30090), ("usnet", 24, 43, 13216)],
)
def test_built_in_networks(name, nodes, links, km):
    topology = Topology.builtin(name)
    assert (topology.num_nodes, topology.num_links) == (nodes, links)
    assert sum(length for _, _, length in topology.links) == km


def test_a_networkx_graph_is_taken_wherever_a_topology_is():
    options = {"wavelengths": 2, "load": 3, "requests": 2000, "seed": 0}
    ring = Topology([(n, (n + 1) % 5, 1) for n in range(5)])
    assert blocking(nx.cycle_graph(5), **options) == blocking(ring, **options)
    assert set(Topology.from_networkx(ring.to_networkx()).to_networkx().edges) == set(
        ring.to_networkx().edges
    )
    assert Topology.from_networkx(nx.Graph([("a", "b", {"km": 7})]), length="km").links == (("a", "b", 7),)


def test_given_paths_replace_those_of_their_pair_only():
    triangle = Topology([("a", "b", 1), ("b", "c", 1), ("a", "c", 1)])
    triangle.paths("a", "c")
    changed = pickle.loads(pickle.dumps(triangle.with_paths([["a", "b", "c"]])))
    assert changed.paths("a", "c") == [["a", "b", "c"]]
    assert changed.paths("c", "a") == [["c", "a"], ["c", "b", "a"]]
    assert triangle.paths("a", "c")[0] == ["a", "c"]
    with pytest.raises(ValueError, match="no node twice"):
        triangle.with_paths([["a", "b", "a"]])
    for paths in ("", {}, {("a", "b")}):
        with pytest.raises(TypeError, match="paths must be a list"):
            triangle.with_paths(paths)


def test_a_graphs_lengths_are_found_or_asked_for():
    assert Topology.from_networkx(nx.Graph([(0, 1, {"dist": 61.5, "weight": 1})])).links[0][2] == 61.5
    graph = nx.Graph([(0, 1, {"span": 80, "kind": "fibre"})])
    with pytest.raises(ValueError, match=r"numeric attributes \['span'\].* length="):
        Topology.from_networkx(graph)
    assert Topology.from_networkx(graph, length="span").links[0][2] == 80


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([], "at least one link"),
        ([("a", "b", 1), ("b", "a", 2)], "link 2: the link from 'b' to 'a' repeats link 1"),
        ([("a", "b", float("nan"))], "must have a number as its length, got nan"),
        ([("a", "b", 10**400)], "at most 1e15"),
        ([("a", "b", 1), ("b", "c", 1), ("x", "y", 1)], "disconnected: no path joins 'a' to 'x', 'y'"),
        ([(n, n + 1, 1) for n in range(500)], "at most 500 nodes"),
    ],
)
def test_a_faulty_network_is_refused(links, message):
    with pytest.raises(ValueError, match=message):
        Topology(links)


def test_faulty_graphs_and_queries_are_refused():
    with pytest.raises(ValueError, match="disconnected"):
        Topology.from_networkx(nx.DiGraph([(0, 1)]))
    with pytest.raises(ValueError, match="repeats"):
        Topology.from_networkx(nx.MultiGraph([(0, 1), (0, 1)]))
    with pytest.raises(ValueError, match="node '1' is listed twice"):
        Topology.from_networkx(nx.Graph([(1, "1")]))
    with pytest.raises(TypeError, match=r"link 1 must be \(source, target, length\)"):
        Topology([("a", "b")])
    nsfnet = Topology.builtin("nsfnet")
    with pytest.raises(ValueError, match="destination must be a node of NSFNET, got 15"):
        nsfnet.paths(1, 15)
    with pytest.raises(ValueError, match="k must be at most 27,472"):
        nsfnet.paths(1, 2, k=10**6)
