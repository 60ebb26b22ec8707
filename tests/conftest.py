import os
import signal
import sys
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastrl._core import cpu

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=8)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the tests and their children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=cpu.available_levels())
def simd(request):
    """Runs the test once at each SIMD level that this CPU has."""
    before = cpu.level()
    cpu.set_level(request.param)
    yield request.param
    cpu.set_level(before)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of third-party reference files, which are not part of the project."""
    folder = os.environ.get("FASTRL_REFERENCE_DATA")
    if not folder:
        pytest.skip("FASTRL_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def no_plots(monkeypatch):
    """Runs write their folders as if matplotlib and TensorBoard were not installed, which is far quicker."""
    for name in ("matplotlib.figure", "tensorboard"):
        monkeypatch.setitem(sys.modules, name, None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*\.png is left out")
        yield
