import importlib.util

import pytest
import torch

collect_ignore_glob = [] if importlib.util.find_spec("stable_baselines3") else ["test_sb3_*.py"]


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
