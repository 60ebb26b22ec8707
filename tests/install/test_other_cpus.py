"""The installed package under QEMU's user-mode emulation."""

import sys

import pytest

from tests.install.sandbox import TEST_TOOLS, THIS_PYTHON, assert_same, needs

pytestmark = pytest.mark.slow

ARM_COMPILER = "aarch64-linux-gnu-gcc"
ARM_TORCH = "torch==2.9.1"  # later ones bring CUDA with them
NEON_TESTS = ["tests/agents/test_native.py", "tests/distance/test_dtw.py", "tests/distance/test_hamming.py"]


@pytest.fixture(scope="module")
def x86(sandbox):
    needs("qemu-x86_64")
    return sandbox.environment_without_torch("x86")


@pytest.fixture(scope="module")
def arm(sandbox):
    """The command that starts an aarch64 Python with a cross-compiled wheel."""
    needs("qemu-aarch64", ARM_COMPILER)
    python = sandbox.conda_python(THIS_PYTHON, "linux-aarch64")
    prefix = python.parents[1]
    cross = {
        "CC": ARM_COMPILER,
        "LDSHARED": f"{ARM_COMPILER} -shared",
        "CPPFLAGS": f"-I{prefix}/include/python{THIS_PYTHON}",
        "SETUPTOOLS_EXT_SUFFIX": f".cpython-{THIS_PYTHON.replace('.', '')}-aarch64-linux-gnu.so",
        "_PYTHON_HOST_PLATFORM": "linux-aarch64",
    }
    wheel = sandbox.wheel(
        machine="aarch64", python=sys.executable, tools=sandbox.build_requirements, env=cross
    )
    site = prefix / "lib" / f"python{THIS_PYTHON}" / "site-packages"
    target = "--target", site, "--python-platform=aarch64-manylinux_2_28"
    sandbox.install(sys.executable, *target, wheel, ARM_TORCH, *TEST_TOOLS)
    return "qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu", python


def test_every_kernel_runs_without_avx(sandbox, expected, x86):
    results, config = sandbox.kernels("qemu-x86_64", "-cpu", "Nehalem", x86)
    assert config["simd available"] == "scalar"
    assert_same(results, expected)


@pytest.mark.parametrize(("cpu", "level"), [("IvyBridge", "scalar"), ("Haswell", "avx2")])
def test_the_level_follows_the_cpu(sandbox, x86, cpu, level):
    code = "from fastrl._core import cpu; print(cpu.level())"
    assert sandbox.run("qemu-x86_64", "-cpu", cpu, x86, "-c", code) == f"{level}\n"


def test_every_kernel_runs_on_arm(sandbox, expected, arm):
    results, config = sandbox.kernels(*arm)
    assert (config["platform"], config["simd"]) == ("Linux aarch64", "neon")
    assert_same(results, expected)


def test_the_tests_of_the_neon_kernels_pass(sandbox, arm):
    sandbox.pytest(*arm, tests=NEON_TESTS)
