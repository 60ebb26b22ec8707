import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from fastrl.agents import train
from fastrl.agents._algorithms import ALGORITHMS
from tests.test_docs import ROOT, run_page

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_own_network.py"


def test_the_example_trains_saves_and_loads(capsys):
    runpy.run_path(str(EXAMPLE))["main"](256)
    trained, loaded = capsys.readouterr().out.splitlines()
    assert trained.startswith("Mean return after 256 steps: ")
    assert loaded[-2:] in (" 0", " 1")


def test_the_manuals_new_algorithm_trains_and_resumes_from_the_table(tmp_path, monkeypatch, no_plots):
    page = run_page(ROOT / "docs" / "adding-an-algorithm.md", tmp_path)
    monkeypatch.setitem(ALGORITHMS, "softq", page["SOFT_Q"])
    settings = page["SoftQSettings"](steps=60, learning_starts=20, train_every=20, updates=2, evaluations=0)
    first = train("CartPole-v1", settings, out=tmp_path / "run")
    second = train("CartPole-v1", replace(settings, steps=80), out=tmp_path / "run", resume=True)
    assert (first.learner, first.steps, second.steps) == ("torch", 60, 80)
    assert second.metrics[-1]["loss"] > 0
    with pytest.raises(ValueError, match="got the algorithm 'softq'"):
        train("CartPole-v1", replace(settings, learner="native"))
