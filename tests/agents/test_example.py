import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_own_network.py"


def test_the_example_trains_saves_and_loads(capsys):
    runpy.run_path(str(EXAMPLE))["main"](256)
    trained, loaded = capsys.readouterr().out.splitlines()
    assert trained.startswith("Mean return after 256 steps: ")
    assert loaded[-2:] in (" 0", " 1")
