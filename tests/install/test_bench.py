"""`fastrl bench`, for someone who has only the wheel and its `bench` extra."""

import re
import sys

import pytest

from tests.install.sandbox import PINS

pytestmark = pytest.mark.slow


def test_the_table_has_every_hot_path_beside_numpy(sandbox):
    python = sandbox.environment("bench", sys.executable, f"{sandbox.wheel()}[bench]", *PINS)
    folder = sandbox.new_folder()
    folder.chmod(0o555)
    printed = sandbox.run(python.with_name("fastrl"), "bench", cwd=folder, env={"FASTRL_REFERENCE_DATA": ""})
    print(printed)
    machine, _, *rows, missing = printed.splitlines()
    assert "SIMD level" in machine
    assert all(re.search(r"  NumPy [\d.,]+ .?s +[\d.,]+x +±", row) for row in rows)
    for word in ("add", "Sample", "Prioritized", "GAE", "targets", "Hamming", "DTW"):
        assert any(word in row for row in rows), word
    assert "pip install cpprb" in missing
    assert not any(folder.iterdir())
