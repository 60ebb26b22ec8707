import csv
import json
import sys

import pytest

from fastrl.agents import A2CSettings, train
from fastrl.cli import main
from fastrl.optical import HEURISTICS, Topology, blocking, compare
from tests.optical.test_formats import XML


@pytest.fixture
def rwa(capsys):
    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(["rwa", "--requests", "2000", *map(str, args)])
        return stop.value.code, *capsys.readouterr()

    return run


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_gives_json_csv_and_a_plot(rwa, tmp_path):
    options = "--wavelengths 8 --load 40 --load 60 --policy ksp_ff --policy most-used -k 3 --json"
    status, out, _ = rwa("NSFNET", *options.split(), "--out", tmp_path / "new")
    results = json.loads(out)["results"]
    direct = blocking("nsfnet", wavelengths=8, load=60, k=3, policy="most_used", requests=2000, seed=0)
    assert status == 0
    assert results[3] == {
        "policy": "most_used",
        "load": 60,
        "mean": direct.mean,
        "ci95": direct.ci95,
        "requests": 2000,
    }
    assert [float(row["mean"]) for row in rows(tmp_path / "new/blocking.csv")] == [r["mean"] for r in results]
    assert sum(int(row["offered"]) for row in rows(tmp_path / "new/pairs.csv")) == 4 * 2000
    assert (tmp_path / "new/blocking.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_shows_every_heuristic_by_default(rwa):
    lines = rwa("cost239", "--ticks", 1, 199)[1].splitlines()
    assert lines[0] == "COST239, 16 wavelengths"
    assert [line.split()[:2] for line in lines[2:]] == [["100", name] for name in HEURISTICS]


def test_demands_choose_the_endpoints(rwa, tmp_path):
    (tmp_path / "net.xml").write_text(XML, encoding="utf-8")
    assert rwa(tmp_path / "net.xml", "--demands", "--policy", "sp_ff", "--out", tmp_path)[0] == 0
    assert [(row["source"], row["destination"]) for row in rows(tmp_path / "pairs.csv")] == [("B", "C")]


@pytest.mark.parametrize("loads", [[1], [1, 2]])
def test_names_stay_text(tmp_path, loads):
    topology = Topology([("=1+1", 'a,"b"', 1)], name=r"$\frac$")
    compare(topology, wavelengths=1, loads=loads, policies={r"_$\x$": "sp_ff"}, requests=100).save(tmp_path)
    assert {row["source"] for row in rows(tmp_path / "pairs.csv")} == {"'=1+1", 'a,"b"'}
    assert (tmp_path / "blocking.png").exists()


def test_without_matplotlib_the_tables_are_still_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.warns(UserWarning, match="blocking.png was left out"):
        written = compare("nsfnet", wavelengths=1, loads=[1], requests=100).save(tmp_path)
    assert (
        sorted(written) == sorted(tmp_path.iterdir()) == [tmp_path / "blocking.csv", tmp_path / "pairs.csv"]
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.md"], "'missing.md', which does not exist"),
        ([__file__], "test_cli.py: "),
        (["nsfnet", "--policy", "best"], "--policy must be one of sp_ff"),
        (["nsfnet", "--load", "-1"], "load must be above 0"),
        (["nsfnet", "--demands"], "has none"),
        (["nsfnet", "--ticks", 1, 1, "--load", 1], "cannot go with --load"),
        (["nsfnet", "--out", f"{__file__}/out"], "--out must name a folder"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(rwa, args, message):
    status, out, err = rwa(*args)
    assert (status, out) == (2, "")
    assert message in err
    assert err.startswith("Error: ")


def test_a_trained_policy_is_compared_with_the_heuristics_on_another_network(rwa, tmp_path):
    settings = A2CSettings.preset("rwa", steps=2048, num_envs=16, eval_max_steps=5)
    policy = train("fastrl/RWA-v0", settings, out=tmp_path).policy
    options = "usnet --wavelengths 4 --warmup 50 --policy heuristics --json --policy"
    *heuristics, learned = json.loads(rwa(*options.split(), tmp_path)[1])["results"]
    direct = blocking("usnet", wavelengths=4, load=100, policy=policy.act, requests=2000, warmup=50, seed=0)
    assert [result["policy"] for result in heuristics] == list(HEURISTICS)
    assert (learned["policy"], learned["mean"]) == (str(tmp_path), direct.mean)
