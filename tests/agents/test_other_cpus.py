"""The kernels of the MLP and Adam at the SIMD levels that this CPU may lack."""

import shutil
import subprocess
from pathlib import Path

import pytest

from fastrl._core import cpu

DRIVER = Path(__file__).with_name("compare_levels.c")
CORE = DRIVER.parents[2] / "fastrl" / "_core"


def compiled(compiler, folder, *flags):
    flags = ["-O1", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Werror", *flags]
    subprocess.run([compiler, *flags, "-I", CORE, DRIVER, "-o", folder / "program", "-lm"], check=True)
    return folder / "program"


def test_the_neon_kernels_agree_with_plain_loops(tmp_path):
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(emulator)):
        pytest.skip(f"needs {compiler} and {emulator}")
    program = compiled(compiler, tmp_path, "-static")
    assert subprocess.check_output([emulator, program], text=True) == "scalar agrees\nneon agrees\n"


def test_the_kernels_of_16_lanes_agree_with_plain_loops(tmp_path):
    if "avx2" not in cpu.available_levels() or not shutil.which("gcc"):
        pytest.skip("needs AVX2 and gcc")
    program = compiled("gcc", tmp_path, "-DWIDE_ON_ANY_CPU", "-Wno-psabi")
    assert subprocess.check_output([program], text=True) == "scalar agrees\navx2 agrees\navx512 agrees\n"
