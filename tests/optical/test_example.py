import runpy
from pathlib import Path


def test_the_examples_score_blocks_less_than_first_fit(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rwa_policy.py"))["main"](20_000)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    blocked = {policy: float(percent) for load, policy, percent, *_ in rows if load == "100"}
    assert blocked["linear_policy"] < blocked["ksp_ff"] - 1
