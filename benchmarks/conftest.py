"""Fixtures for the benchmarks that the wheel leaves out. The harness is `fastrl._bench.plugin`."""

import os
from pathlib import Path

import pytest

from benchmarks.process import in_new_process


def pytest_configure(config):
    config.pluginmanager.import_plugin("fastrl._bench.plugin")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of third-party levels and topologies."""
    return Path(os.environ.get("FASTRL_REFERENCE_DATA") or pytest.skip("FASTRL_REFERENCE_DATA is not set"))


@pytest.fixture
def isolated(sized):
    """`isolated(function, *args)` calls it in a new process. The untimed pass saves itself that start-up."""
    return sized(in_new_process, lambda function, *args: function(*args))


@pytest.fixture
def one_torch_thread():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
