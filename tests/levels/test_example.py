import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "level_generator.py"


def test_the_generators_levels_become_playable(tmp_path):
    playable = runpy.run_path(str(EXAMPLE))["main"](1500, str(tmp_path / "level.png"), 10)
    assert playable["trained"] > playable["random"]
    assert (tmp_path / "level.png").read_bytes().startswith(b"\x89PNG")
