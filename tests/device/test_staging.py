"""Buffers with `device="cuda"`, on a stand-in for the device. test_cuda.py has the same on a real one."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import fastrl
from tests.device import checks

CUDA = torch.device("cuda", 0)


class PretendedCuda(TorchFunctionMode):
    """Tensors stay on the CPU. `sent` says of each copy whether it was pinned, and asynchronous."""

    def __init__(self):
        super().__init__()
        self.sent, self.pinned, self.named = [], [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.to and args[1] == CUDA:
            self.sent.append((self.is_pinned(args[0]), kwargs.get("non_blocking", False)))
            return args[0].clone()
        if function is torch.Tensor.is_pinned:
            return self.is_pinned(args[0])
        if function == torch.Tensor.device.__get__ and any(args[0] is tensor for tensor in self.named):
            return CUDA
        for option, noted in (("pin_memory", self.pinned), ("device", self.named)):
            if function is torch.empty and kwargs.get(option) in (True, "cuda", "cuda:0"):
                noted.append(torch.empty(*args, dtype=kwargs.get("dtype")))
                return noted[-1]
        return function(*args, **kwargs)

    def is_pinned(self, tensor):
        return any(tensor.data_ptr() == pinned.data_ptr() for pinned in self.pinned)


@pytest.mark.parametrize("draw", checks.DRAWS)
def test_a_batch_is_one_asynchronous_copy_from_pinned_memory(draw):
    with PretendedCuda() as cuda:
        checks.draws_what_the_cpu_draws(draw, "cuda", batches=2)
    assert cuda.sent == [(True, True)] * 2
    assert len(cuda.pinned) == 2


def test_a_sample_is_gathered_straight_into_pinned_memory():
    with PretendedCuda():
        buffer = fastrl.ReplayBuffer(2, ((99_991,), "uint8"), ((), int), device="cuda")
        buffer.add(np.ones(99_991, np.uint8), 0, 0, np.ones(99_991, np.uint8), False, False)
        tracemalloc.start()
        batch = buffer.sample(9)
        _, peak = tracemalloc.get_traced_memory()  # NumPy's, and not torch's
        tracemalloc.stop()
    assert batch.next_obs.all()
    assert peak < 99_991


def test_a_batch_that_is_too_large_to_pin_is_sent_field_by_field():
    with PretendedCuda() as cuda:
        buffer = fastrl.RingBuffer(1, {"image": ((1 << 20,), "uint8"), "label": ((), "int64")}, device="cuda")
        buffer.add(torch.ones(1 << 20, dtype=torch.uint8).numpy(), 7)
        images, labels = buffer.sample(257)
    assert (cuda.sent, cuda.pinned) == ([(False, False)] * 2, [])
    assert (images[-1, -1], labels[-1]) == (1, 7)
