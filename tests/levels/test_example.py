import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "level_generator.py"


def test_the_generators_reward_rises(tmp_path):
    first, *_, last = runpy.run_path(str(EXAMPLE))["main"](2048, str(tmp_path / "level.png"))
    assert last > first + 2
    assert (tmp_path / "level.png").read_bytes().startswith(b"\x89PNG")
