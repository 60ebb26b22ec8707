"""`fastrl bench`, on one quick row. No test here depends on how fast anything is."""

import json
import os
import re
import subprocess
import sys

import pytest

from fastrl._core import cpu
from fastrl.cli import main

WORD, NAME = "size 128, 2 Actions", "Double DQN targets, batch size 128, 2 actions"
ROW = {"name": NAME, "seconds": 1e-6, "peer": "NumPy", "ratio": 1e-3, "noise": 0.01, "baseline_ratio": 1e-3}
MACHINE = {"cpu": "Z80", "simd": "scalar", "python": "2.7", "numpy": "1.0", "fastrl": "0", "compiler": "cc"}
SAVED = {"format": "fastrl bench", "version": 1, "machine": MACHINE, "rows": [ROW]}


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Returns its status, output and errors."""

    def run(*arguments, saved=None):
        if saved is not None:
            text = saved if isinstance(saved, str) else json.dumps(saved)
            (tmp_path / "saved.json").write_text(text, encoding="utf-8")
            arguments += "--compare", "saved.json"
        with pytest.raises(SystemExit) as ending:
            main(["bench", *arguments])
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_it_ignores_the_users_folder_and_leaves_nothing_but_the_saved_file(bench, tmp_path, monkeypatch):
    foreign = {
        "conftest.py": "raise SystemExit(9)",
        "pytest.ini": "[pytest]\naddopts = --no-such-option",
        "pyproject.toml": "[",
        "pytest_benchmark.py": "raise SystemExit(9)",
    }
    for name, text in foreign.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--no-such-option")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # below the foreign files

    status, out, err = bench("--only", WORD, "--save", "run.json")

    machine, columns, row = out.splitlines()
    assert (status, "100%" in err) == (0, True)
    assert f"SIMD level {cpu.level()}" in machine
    assert re.split("  +", columns) == ["Work", "fastrl", "Fastest peer", "Ratio", "Noise", "Of limit"]
    assert re.fullmatch(rf"{NAME} +[\d.]+ .s +NumPy [\d.]+ .s +[\d.]+x +±\d+% +\d+%", row)
    assert {path.name for path in tmp_path.iterdir()} == {*foreign, "run.json"}
    saved = json.loads((tmp_path / "run.json").read_text())
    assert saved["machine"]["cpu"] in machine

    saved["rows"][0]["ratio"] /= 100
    status, out, _ = bench("--only", WORD, saved="\ufeff" + json.dumps(saved))
    assert status == 0
    assert out.endswith("%\nSlower than in the saved run: none of 1 rows.\n")


def test_a_slowdown_exits_with_1_and_another_machine_is_named(bench):
    status, out, err = bench("--only", WORD, "--json", saved=SAVED | {"rows": [ROW | {"ratio": 1e6}]})
    (row,) = json.loads(out)["rows"]
    assert status == 1
    assert (row["name"], row["peer"], row["slower"]) == (NAME, "NumPy", True)
    assert row["change"] == pytest.approx(1e6 / row["ratio"], rel=0.9)
    assert row["seconds"] > 0 <= row["noise"]
    assert "from another CPU: Z80, where" in err
    assert "from another Python: 2.7, where" in err


def test_a_missing_peer_is_named_once_and_a_broken_one_costs_no_row(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "class Finder:\n"
        "    def find_spec(name, path, target=None):\n"
        "        if name == 'tianshou': raise ModuleNotFoundError(f'No module named {name!r}')\n"
        "        if name == 'cpprb': raise RuntimeError('built for another NumPy')\n"
        "sys.meta_path.insert(0, Finder)\n"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    command = [sys.executable, "-m", "fastrl", "bench", "--only", "prioritized replay"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    _, _, row, broken, missing = out.splitlines()
    assert re.match("Prioritized replay: .* NumPy ", row)
    assert re.fullmatch(
        "cpprb failed in 'Prioritized replay.*': RuntimeError: built for another NumPy", broken
    )
    assert missing.endswith(": pip install tianshou")


def test_a_word_that_picks_nothing_is_refused(bench):
    status, out, err = bench("--only", "gae or")
    assert (status, out) == (2, "")
    assert re.fullmatch("Error: --only must be part of a row's name, such as add, .*, got 'gae or'.\n", err)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "not JSON"),
        ("name,seconds\n", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("\0", "binary data"),
        ([ROW], 'without "format"'),
        ({"benchmarks": [], "machine_info": {}}, 'without "format"'),
        (SAVED | {"version": 2}, "reads up to version 1"),
        (SAVED | {"machine": None}, "the machine is no object"),
        (SAVED | {"rows": {}}, "no list of rows"),
        (SAVED | {"rows": [ROW, 1]}, "row 2 is no object"),
        (SAVED | {"rows": [ROW | {"name": 1}]}, "row 1 must have text as name, got 1"),
        (SAVED | {"rows": [ROW | {"seconds": None}]}, "a number as seconds"),
        *[
            (SAVED | {"rows": [ROW | {"ratio": ratio}]}, "a positive number as ratio")
            for ratio in (0, -1, "3", True, float("nan"), float("inf"), 10**400)
        ],
    ],
)
def test_a_foreign_file_is_refused_before_anything_is_timed(bench, saved, message):
    status, out, err = bench(saved=saved)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"Error: saved.json.*{message}.*\n", err)


@pytest.mark.parametrize("option", ["--save", "--compare"])
@pytest.mark.parametrize("path", ["", ".", "absent/run.json", "/dev/null"])
def test_a_path_that_can_be_no_file_is_refused_before_anything_is_timed(bench, tmp_path, option, path):
    status, out, err = bench(option, path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert (path or option) in err
    assert not any(tmp_path.iterdir())


def test_a_missing_extra_says_what_to_install(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest_benchmark", None)
    status, _, err = bench()
    assert status == 2
    assert "bench extra" in err
    assert "pip install pytest-benchmark" in err
