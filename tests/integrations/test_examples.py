import importlib.util
import io
import runpy
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from tests.network import loopback_only

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_users_own_loop_learns(capsys):
    returns = runpy.run_path(str(EXAMPLES / "own_training_loop.py"))["main"](4000)
    assert np.mean(returns[-5:]) > 2 * np.mean(returns[:10])
    assert capsys.readouterr().out.startswith("Mean return of the last 10 episodes: ")


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")
@loopback_only
def test_ray_actors_fill_one_buffer():
    with redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLES / "ray_actors.py"))["main"](4)
    assert "800 transitions; mean return" in output.getvalue()
