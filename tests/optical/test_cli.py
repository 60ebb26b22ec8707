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


def test_results_say_how_they_were_made(rwa, tmp_path):
    options = "nsfnet -k 3 --order length --policy sp_ff --ticks 1 99 --json --out"
    out = rwa(*options.split(), tmp_path)[1]
    settings = {"topology": "NSFNET", "wavelengths": 16, "k": 3, "order": "length", "spectrum": "shared"}
    settings |= {"traffic": "ticks 1 99", "endpoints": "uniform", "seed": 0}
    assert settings.items() <= json.loads(out).items()
    for table in ("blocking.csv", "pairs.csv"):
        row = rows(tmp_path / table)[-1]
        assert all(row[name] == str(value) for name, value in settings.items())
        assert row["warmup"] == "3000"


def test_a_load_without_blocking_is_marked_on_the_logarithmic_axis(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: figures.append(figure))
    sweep = compare("nsfnet", wavelengths=16, loads=[5, 90, 120], policies=["ksp_ff"], requests=2000, seed=0)
    sweep.save(tmp_path)
    (axes,) = figures[0].axes
    assert axes.get_yscale() == "log"
    assert axes.get_xlim()[0] < 5
    marked = {line.get_marker(): list(line.get_xdata()) for line in axes.lines}
    assert (marked["v"], marked["o"]) == ([5], [90, 120])


def test_no_escape_in_a_name_reaches_the_terminal(rwa, tmp_path):
    file, out = tmp_path / "a\x1b[2J\udcff", tmp_path / "b\x1b"
    for text, status in (("c\x1b,d,1", 0), ("c\x1b,c\x1b,1", 2), (XML.replace("<source>B", "<source>D"), 2)):
        file.write_text(text, encoding="utf-8")
        result = rwa(file, "--policy", "sp_ff", "--out", out)
        assert result[0] == status
        assert r"a\x1b[2J\udcff" in result[1] + result[2]
        assert "\x1b[2J" not in result[1] + result[2]
        assert "b\x1b" not in result[2]
        assert "c\x1b" not in result[2]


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
        (["nsfnet", "--out", ""], "--out must be a path"),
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
