"""Global settings of torch that a user's program may have changed."""

from contextlib import contextmanager

import pytest
import torch


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def meta():
    return torch.device("meta")


def autocast():
    return torch.autocast("cpu", torch.bfloat16)


each_torch_default = pytest.mark.parametrize("default", [float64, meta, autocast, torch.no_grad])
