import os
import subprocess
import sys

import pytest

import fastrl
from fastrl._core import cpu
from fastrl._util.extras import require


def python(*args, **env):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, env=os.environ | env)


def test_info_shows_the_simd_level():
    assert f"simd:           {cpu.level()}\n" in python("-m", "fastrl", "info").stdout
    assert "simd:           scalar\n" in python("-m", "fastrl", "info", FASTRL_SIMD="scalar").stdout


def test_an_unknown_simd_level_is_a_users_mistake():
    result = python("-m", "fastrl", "info", FASTRL_SIMD="mmx")
    assert result.returncode == 2
    assert result.stderr.startswith("Error: FASTRL_SIMD must be one of scalar")


def test_the_numpy_api_loads_no_heavy_package():
    code = (
        "import sys, fastrl; fastrl.gae([1], [0], [0], 0); fastrl.q_targets; fastrl.distance.dtw([1], [2]);"
        "fastrl.ReplayBuffer(4, ((), int), ((), int));"
        "print({'torch', 'numba', 'gymnasium'} & set(sys.modules))"
    )
    assert python("-c", code).stdout == "set()\n"


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(ImportError, match=r"^Drawing needs absent_package: run pip install '\.\[plot\]'"):
        require("absent_package.figure", extra="plot", purpose="Drawing")


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'gea'"):
        fastrl.gea  # noqa: B018
