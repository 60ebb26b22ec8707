"""`compare` and `fastrl compare`."""

import csv
import json
import runpy
import shutil
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from fastrl.experiments import compare
from tests.public_api import ROOT
from tests.released import RELEASED

HEADER = "steps,seconds,episode_return,eval_return"


def write_run(folder, eval_return=1.0, env="Maze-v0", algorithm="ppo", about=None, rows=None, **settings):
    """Its evaluations are 0 at first, and `eval_return` at the end."""
    (folder := Path(folder)).mkdir(parents=True)
    about = {"algorithm": algorithm, "env": env, "settings": settings} | (about or {})
    (folder / "settings.json").write_text(json.dumps(about))
    (folder / "metrics.csv").write_text(rows or f"{HEADER}\n10,0.5,,0\n20,1,3,\n30,1.5,4,{eval_return}\n")
    result = {"eval_return": eval_return, "steps": 30, "seconds": 1.5, "learner": "native"}
    (folder / "result.json").write_text(json.dumps(result))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def figures(monkeypatch):
    """Those that are saved."""
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (saved.append(self), save(self, *a, **k)))
    return saved


def test_returns_1_to_7_and_100_give_4_5_and_a_copy_gives_the_same_interval(figures):
    for seed, value in enumerate([1, 2, 3, 4, 5, 6, 7, 100]):
        write_run(f"runs/{seed}", value, seed=seed)
        shutil.copytree(f"runs/{seed}", f"copy/{9 - seed}")
    ours, copy = (comparison := compare(["runs", "copy", "./runs"])).rows
    assert (ours.iqm, ours.steps, ours.seconds, ours.differences) == (4.5, 30, 1.5, {})
    assert (copy.iqm, copy.ci95) == (ours.iqm, ours.ci95)
    assert 1 < ours.ci95[0] < 4.5 < ours.ci95[1] < 100

    comparison.save("out")
    for axes, x in zip(figures[0].axes, ([10, 30], [0.5, 1.5]), strict=True):
        assert axes.lines[0].get_xydata().T.tolist() == [x, [0, 4.5]]
        band = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert band.max() > 6


def test_settings_that_differ_are_shown_and_environments_kept_apart(figures):
    write_run("runs/a", gamma=0.5, hidden=[8, 8], lam=0.1)
    write_run("runs/b", env="Cliff-v0", gamma=0.7)
    write_run("runs/c", algorithm="a2c", gamma=0.5, about={"env_kwargs": {"workers": 2}}, lam=0.1)
    write_run("runs/d", about={"env_kwargs": {"size": 9}, "wrappers": ["gymnasium.wrappers.ClipReward"]})
    comparison = compare("runs")
    assert [(row.name[-1], row.env) for row in comparison.rows] == [
        ("a", "Maze-v0"),
        ("c", "Maze-v0"),
        ("b", "Cliff-v0"),
        ("d", "Maze-v0 (size=9, ClipReward)"),
    ]
    a, c, b, _ = (row.differences for row in comparison.rows)
    assert (a["hidden"], c["hidden"], b) == ((8, 8), (64, 64), {})
    assert not {"gamma", "lam", "clip"} & a.keys()
    assert "hidden=8,8" in str(comparison)
    table, _, _ = comparison.save("out")
    assert [row["hidden"] for row in csv.DictReader(table.read_text().splitlines())] == [
        "8,8",
        "64,64",
        "",
        "",
    ]
    assert [len(axes.lines) for axes in figures[0].axes] == [2, 2, 1, 1, 1, 1]


def test_names_stay_text(figures):
    names = ["=1+1", r"$\nope{$", "_a|b*c*_", "<img src=x>", "[red](http:x)&lt;", "bell\a\x1b[2J", "走る"]
    for name in names:
        write_run(name, env="<b>$x^$")
    comparison = compare(names)
    shown = [name.replace("\a\x1b", r"\x07\x1b") for name in names]
    assert all(name in str(comparison) for name in shown)
    table, markdown, _ = comparison.save("out")
    assert table.read_text().splitlines()[1].startswith("'=1+1,")
    page = MarkdownIt().enable("table").render(markdown.read_text())
    cells = [row.split("</td>")[0] for row in page.split("<tr>\n<td>")[1:]]
    assert (list(map(unescape, cells)), "<" in "".join(cells), "<b>" in page) == (shown, False, False)
    assert [text.get_text() for text in figures[0].axes[1].get_legend().get_texts()] == shown


def test_released_runs_have_their_best_evaluation_and_a_note():
    rows = {Path(row.name).name: row for row in compare(RELEASED / "folders").rows}
    assert len(rows) == 8  # without those of Deep CFR
    run = rows["gaussian.native"]
    assert (run.iqm, run.steps, run.differences) == (-8.382815331003478, 32, {"learner": "native"})
    assert "during training" in run.note


def test_runs_without_evaluations_or_metrics_are_drawn_from_what_they_have(figures):
    write_run("trained", rows=f"{HEADER}\n10,1,3,\n20,2,4,\n")
    write_run("new", rows=f"{HEADER}\n")
    Path("new/result.json").unlink()
    comparison = compare(["trained", "new"])
    comparison.save("out")
    assert figures[0].axes[0].lines[0].get_ydata().tolist() == [3, 4]
    assert "Note on new: No evaluation is stored." in str(comparison)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsteps,seconds,episode_return,eval_return\r\n10,0.5,,7.5\r\n\r\n,,,\r\n20,1,3\r\n",
        'My run\n"Eval_return";"Steps";"seconds";"episode_return";note\n;20;1;3;late\n7,5;10;0,5;;\n',
        f"{HEADER}\n10,0.5,,7.5\n20,1,3,\n30,1.",
    ],
    ids=["Windows", "spreadsheet", "being written"],
)
def test_metrics_read_alike_however_they_were_saved(text):
    write_run("run", rows=text)
    Path("run/result.json").unlink()
    (row,) = compare("run").rows
    assert (row.iqm, row.steps, row.seconds) == (7.5, 20, 1)


def test_the_command_prints_a_table_or_json(fastrl, refusal):
    write_run("a", 2.0), write_run("b", 3.0, seed=1)
    status, out, err = fastrl("compare a b --out out")
    assert (status, out) == (0, f"{compare(['a', 'b'])}\n")
    assert "Wrote out/comparison.csv, out/comparison.md\n" in err  # and no plot, without its extra
    rows = json.loads(fastrl("compare a b --json")[1])["rows"]
    assert [(row["name"], row["iqm"], row["differences"]) for row in rows] == [
        ("a", 2, {"seed": 0}),
        ("b", 3, {"seed": 1}),
    ]

    Path("empty").mkdir()
    assert "empty: this folder holds no run" in refusal("compare a empty")
    assert "Deep CFR" in refusal(f"compare {RELEASED}/folders/cfr-interrupted")
    Path("a/metrics.csv").write_text(f"{HEADER}\n10,n/a,,\n")
    assert "a/metrics.csv: line 2: seconds must be a number such as 1234.5, got 'n/a'" in refusal("compare a")


def test_the_tuning_example_reports_its_best_trial(capsys):
    study = runpy.run_path(str(ROOT / "examples" / "tune.py"))["main"](trials=2, steps=512, seeds=2)
    assert len(study.trials) == 2
    assert f"{study.best_value:.0f}" in capsys.readouterr().out
