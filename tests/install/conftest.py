import platform
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.install.sandbox import ROOT, Sandbox


@pytest.fixture(scope="package")
def sandbox():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    folder = Path(tempfile.mkdtemp(prefix="fastrl-install-"))
    folder.chmod(0o755)  # unlike pytest's folders, open to another user
    try:
        yield Sandbox(folder)
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="package")
def expected(sandbox):
    """What the development build's kernels give."""
    return sandbox.kernels(sys.executable, env={"PYTHONPATH": str(ROOT)})[0]
