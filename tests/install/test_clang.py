"""A wheel that Clang built, as on every Mac."""

import sys

import pytest

from tests.install.sandbox import assert_same

pytestmark = pytest.mark.slow


def test_the_kernels_agree_with_those_of_gcc(sandbox, expected):
    clang = sandbox.conda_prefix("clang", "clang") / "bin" / "clang"
    wheel = sandbox.build_wheel("clang", sys.executable, sandbox.new_folder(), {"CC": str(clang)})
    python = sandbox.environment_without_torch("clang-wheel", wheel)
    config = sandbox.kernels(python)[1]
    assert "Clang" in config["compiler"]
    for level in config["simd available"].split(", "):
        assert_same(sandbox.kernels(python, env={"FASTRL_SIMD": level})[0], expected)
