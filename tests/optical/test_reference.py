"""Agreement with other projects' files and with the figures measured on their simulators."""

import json

import pytest

from fastrl.optical import TickTraffic, Topology, blocking

RUN = {"requests": 400_000, "seed": 1}
TIES = 0.001  # what XLRON's other rule for tied paths adds


@pytest.fixture(scope="module")
def folder(reference_data):
    return reference_data / "rwa"


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def check(result, reference, allowance=0.0):
    assert result.mean == pytest.approx(
        reference["blocking"], abs=result.ci95 + reference["ci95"] + allowance
    )


def measure(folder, case):
    options = {name: case[name] for name in ("k", "order", "policy", "warmup")}
    options["wavelengths"] = case.get("wavelengths") or case["channels_per_link"]
    return blocking(folder / case["topology"], load=case["load_erlang"], **options, **RUN)


def test_every_topology_file_is_read(folder):
    sizes = {}
    for file in (folder / "topologies").glob("*/*"):
        if file.stem.endswith("_layout"):
            with pytest.raises(ValueError, match="layout file"):
                Topology.read(file)
        else:
            topology = Topology.read(file)
            sizes[file.name] = topology.num_nodes, topology.num_links
    assert len(sizes) == 17
    assert sizes["NSFNET.md"] == (14, 21)
    assert sizes["USNET.md"] == sizes["usnet_gcnrnn_undirected.json"] == (24, 43)
    assert sizes["nsfnet_deeprmsa_directed.json"] == (14, 44)


def test_germany50_has_great_circle_lengths_and_demands(folder):
    germany = Topology.read(folder / "topologies/optical-rl-gym/germany50.xml")
    assert (germany.num_nodes, germany.num_links, (germany.demands > 0).sum()) == (50, 88, 662)
    assert germany.links[0] == ("Duesseldorf", "Essen", pytest.approx(29.10, abs=0.005))
    assert sum(link[2] for link in germany.links) == pytest.approx(8860.2, abs=0.05)


@pytest.mark.parametrize(
    ("name", "nodes", "links", "km"),
    [
        ("germany50.json", 50, 88, 8862.71),
        ("germany50.gml", 50, 88, 8862.71),
        ("Abilene.graphml", 11, 14, 14082.4),
    ],
)
def test_topohub_and_the_topology_zoo(folder, name, nodes, links, km):
    topology = Topology.read(folder / "networks" / name)
    assert (topology.num_nodes, topology.num_links) == (nodes, links)
    assert sum(link[2] for link in topology.links) == pytest.approx(km, abs=0.05)


def test_janos_us_lists_each_link_in_both_directions(folder):
    topology = Topology.read(folder / "networks/janos-us.xml")
    assert (topology.num_nodes, topology.num_links, topology.directed) == (26, 42, False)


@pytest.mark.parametrize("name", ["nsfnet", "cost239", "usnet"])
def test_built_in_networks_match_xlrons(folder, name):
    (file,) = (folder / "topologies/xlron").glob(f"{name}_*_undirected.json")
    assert set(Topology.builtin(name).links) == set(Topology.read(file).links)


def test_optical_rl_gym_and_the_cross_check(folder, expected):
    for case in expected["rwa_optical_rl_gym"]["cases"]:
        result = measure(folder, case)
        check(result, case)
        check(result, case["cross_check"])


def test_xlron(folder, expected):
    for case in expected["rwa_xlron"]["cases"]:
        check(measure(folder, case), case, TIES)


def test_the_other_heuristics(expected):
    case = expected["headroom"]["cases"][1]
    for policy, name in (("ff_ksp", "ff_ksp_by_hops"), ("most_used", "fewest_hops_most_used")):
        check(blocking("nsfnet", wavelengths=16, load=100, policy=policy, **RUN), case[name])
    for k, reference in case["ksp_ff_by_hops_for_k"].items():
        check(blocking("nsfnet", wavelengths=16, load=100, k=int(k), **RUN), reference)


def test_grwa_with_its_own_routes_and_with_ours(folder, expected):
    for case in expected["grwa"]["cases"]:
        topology = Topology.read(folder / case["topology"])
        routes = [route.split() for route in expected["grwa"]["routes"][case["routes"]].values()]
        options = {name: case[name] for name in ("wavelengths", "k", "order")}
        options |= {"load": TickTraffic(case["rou"], case["miu"]), "requests": 60_000, "warmup": 0, "seed": 1}
        check(blocking(topology.with_paths(routes), **options), case)
        check(blocking(topology, **options), case, 0.003)
