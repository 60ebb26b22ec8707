import shutil
import subprocess
from pathlib import Path

import pytest

DRIVER = Path(__file__).with_name("compare_levels.c")
CORE = DRIVER.parents[2] / "fastrl" / "_core"


def test_the_neon_kernels_agree_with_the_scalar_ones(tmp_path):
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64"
    if not (shutil.which(compiler) and shutil.which(emulator)):
        pytest.skip(f"needs {compiler} and {emulator}")
    program = tmp_path / "compare_levels"
    flags = ["-O1", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Werror", "-static"]
    subprocess.run([compiler, *flags, "-I", CORE, DRIVER, "-o", program, "-lm"], check=True)
    assert subprocess.check_output([emulator, program], text=True) == "scalar agrees\nneon agrees\n"
