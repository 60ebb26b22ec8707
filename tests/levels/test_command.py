import csv
import json
import subprocess
import sys

import pytest

from fastrl import levels
from fastrl.cli import main
from tests.levels.cases import flat, gap

EXAMPLES = levels.example_levels()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds all.lvls and meadow.lvl; gives status, output and errors."""
    monkeypatch.chdir(tmp_path)
    levels.write_levels("all.lvls", EXAMPLES.values())
    levels.write_levels("meadow.lvl", [EXAMPLES["meadow"]])

    def command(*args):
        with pytest.raises(SystemExit) as ending:
            main(["levels", *args])
        return ending.value.code, *capsys.readouterr()

    return command


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_help_lists_the_presets(run):
    assert "default, lgp, fhp, fp, hp, lp, gp." in " ".join(run("--help")[1].split())


def test_another_command_does_not_load_the_library():
    code = "import sys, fastrl.cli; fastrl.cli.make_app('info'); sys.exit('fastrl.levels' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_prints_playability_rewards_and_diversity(run):
    status, out, err = run("all.lvls")
    header, chasm, foundry, *_ = out.splitlines()
    assert status == 0
    assert header.split() == [
        "level",
        "width",
        "LevelSACN",
        "GameplaySACN",
        "Playability",
        "score",
        "playable",
    ]
    assert chasm.startswith("all.lvls#0")
    assert "no: out of budget at column 5" in chasm
    assert foundry.endswith(f"{sum(map(sum, levels.evaluate(EXAMPLES['foundry']).values())):.3f}  yes")
    assert "Playable: 3 of 4" in out
    assert f"Hamming {levels.mean_pairwise_distance(EXAMPLES.values()):.2f}" in out
    assert "4/4" in err


def test_json_holds_the_librarys_numbers_for_any_number_of_workers(run):
    one, two = (json.loads(run("all.lvls", "--json", "--preset", "fhp", "--workers", n)[1]) for n in "12")
    assert one == two
    assert [each["rewards"] for each in one["levels"]] == [
        levels.evaluate(x, "fhp") for x in EXAMPLES.values()
    ]
    assert [each["playable"] for each in one["levels"]] == [False, True, True, True]
    assert one["diversity"]["dtw"] == levels.mean_pairwise_distance(EXAMPLES.values(), "dtw")


def test_out_gets_a_picture_of_each_level_and_two_tables(run, tmp_path):
    (tmp_path / "other").mkdir()
    levels.write_levels("other/Meadow.txt", [flat(40, gap(0, 1))])
    assert run("all.lvls", "meadow.lvl", "other/Meadow.txt", "--out", "a/b", "--preset", "lp")[0] == 0
    pictures = [f"all-{index}.png" for index in range(4)] + ["meadow.png", "Meadow.2.png"]
    assert {path.name for path in (tmp_path / "a/b").iterdir()} == {*pictures, "levels.csv", "segments.csv"}
    rows, rewards = table("a/b/levels.csv"), levels.evaluate(EXAMPLES["meadow"], "lp")["LevelSACN"]
    assert [row["picture"] for row in rows] == [f"a/b/{name}" for name in pictures]
    assert [row["failure_reason"] for row in rows] == ["budget", "", "", "", "", ""]
    assert float(rows[4]["LevelSACN"]) == sum(rewards)
    segments = [row["LevelSACN"] for row in table("a/b/segments.csv") if row["file"] == "meadow.lvl"]
    assert segments == ["", *map(repr, rewards)]


def test_levels_of_different_sizes_are_compared_where_they_overlap(run):
    levels.write_levels("short.txt", [EXAMPLES["meadow"][2:, :50]])
    diversity = json.loads(run("meadow.lvl", "short.txt", "--json")[1])["diversity"]
    assert diversity == {"height": 14, "width": 50, "hamming": 0, "dtw": 0}


def test_bad_levels_and_files_fail_alone(run, tmp_path):
    (tmp_path / "mixed.lvls").write_text("--\nXX\n;\n--\nX\n;\n-Z\nXX\n")
    status, out, err = run("mixed.lvls", "absent.lvl", "meadow.lvl", "--json", "--out", "out")
    assert status == 2
    assert [each["error"] is None for each in json.loads(out)["levels"]] == [True, False, False, False, True]
    assert "Error: mixed.lvls, line 5, column 2" in err
    assert "Error: absent.lvl: no such file" in err
    assert "unknown character 'Z'" in table("out/levels.csv")[2]["error"]
    assert json.loads(run("mixed.lvls", "--json", "--unknown", "air")[1])["count"] == 2


def test_a_folder_stands_for_its_level_files_in_order_of_name(run, tmp_path):
    (tmp_path / "two/inner.lvl").mkdir(parents=True)
    for name in ("two.txt", "one.lvl", "notes.md", "._one.lvl", "zero.LVLS"):
        (tmp_path / "two" / name).write_text("--\nXX\n")
    status, out, _ = run("two", "--json")
    files = [each["file"] for each in json.loads(out)["levels"]]
    assert (status, files) == (0, ["two/one.lvl", "two/two.txt", "two/zero.LVLS"])
    status, _, err = run("two/inner.lvl")
    assert status == 2
    assert "two/inner.lvl: expected levels, got a folder with no .lvl, .lvls, .txt files" in err


def test_a_level_keeps_its_scores_when_its_picture_cannot_be_written(run, tmp_path):
    (tmp_path / "out/meadow.png").mkdir(parents=True)
    status, out, err = run("meadow.lvl", "--json", "--out", "out")
    (level,), (row,) = json.loads(out)["levels"], table("out/levels.csv")
    assert (status, level["picture"], level["rewards"]) == (2, None, levels.evaluate(EXAMPLES["meadow"]))
    assert (float(row["score"]), row["picture"]) == (level["score"], "")
    assert "out/meadow.png" in err


def test_a_files_name_stays_text(run):
    name = "=SUM(1)[red]\x1b[2J.lvl"
    levels.write_levels(name, [EXAMPLES["meadow"]])
    assert "=SUM(1)[red]\\x1b[2J.lvl" in run(name, "--out", "out")[1]
    assert table("out/levels.csv")[0]["file"] == f"'{name}"


def test_without_pillow_only_the_pictures_are_left_out(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    status, _, err = run("meadow.lvl", "--out", "out")
    assert status == 0
    assert "The pictures are left out" in err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"levels.csv", "segments.csv"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.lvl", "--out", "out"], "absent.lvl: no such file"),
        (["meadow.lvl", "--preset", "best"], "--preset must be one of"),
        (["meadow.lvl", "--workers", "0"], "--workers must be at least 1"),
        (["meadow.lvl", "--budget", "0"], "--budget must be at least 1"),
        (["meadow.lvl", "--unknown", "x"], "--unknown must be one of"),
        (["meadow.lvl", "--out", ""], "--out must be a path"),
        (["meadow.lvl", "--out", "all.lvls"], "--out must be a folder"),
    ],
)
def test_a_mistake_gets_one_message(run, tmp_path, args, message):
    status, out, err = run(*args)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "out").exists()
