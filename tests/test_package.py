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


CACHED_KERNEL = """
import pathlib, resource, signal
from fastrl._core.jit import jit

def double(x):
    return 2 * x

def hits():
    kernel = jit(double)
    assert kernel(2) == 4
    return sum(kernel.stats.cache_hits.values())

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
found = [hits()]
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
found += [hits(), hits()]
for pattern in ("*.nbi", "*.nbc"):
    next(pathlib.Path(__file__).parent.rglob(pattern)).write_bytes(b"")
    found += [hits(), hits()]
print(found)
"""


def test_a_full_or_damaged_numba_cache_only_costs_a_compilation(tmp_path):
    (tmp_path / "kernel.py").write_text(CACHED_KERNEL)
    result = python(tmp_path / "kernel.py", NUMBA_CACHE_DIR=str(tmp_path))
    assert result.stdout == "[0, 0, 1, 0, 1, 0, 1]\n", result.stderr
