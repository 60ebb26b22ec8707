"""All that needs a GPU. `make cuda` runs it."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.utils._pytree import tree_leaves

import fastrl
from tests.device import checks
from tests.device.checks import example
from tests.device.remote import fetched, moved
from tests.functions.cases import CASES, RECURRENCES

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.filterwarnings("error:fastrl's Triton kernel"),
]
cuda = torch.Tensor.cuda


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=20)  # most compile a kernel of their own
@given(data=st.data())
def test_results_match_the_definition(name, data):
    checks.matches_the_definition(name, data.draw(CASES[name]), cuda)


@pytest.mark.parametrize("name", CASES)
def test_narrow_floats_and_bad_values(name):
    for dtype in (torch.float16, torch.bfloat16):
        checks.takes_narrow_and_strided_tensors(name, dtype, cuda)
    for bad in checks.bad_values(name):
        checks.gives_nan_in_a_bad_row(*bad, cuda)


@pytest.mark.parametrize("name", RECURRENCES)
def test_many_tiles_agree_with_the_cpu_and_nan_stays_in_its_episode(name):
    function, arguments = getattr(fastrl, name), example(name, 300, 1000)
    assert_allclose(fetched(function(**moved(arguments, cuda))), function(**arguments), atol=1e-4, rtol=1e-4)
    checks.keeps_a_nan_in_its_episode(name, 5000, cuda)
    checks.spoils_a_truncation_without_its_value(cuda)


@pytest.mark.parametrize("name", RECURRENCES)
def test_a_recurrence_is_one_kernel(name):
    pytest.importorskip("triton")
    function, arguments = getattr(fastrl, name), moved(example(name) | {"lam": 0.9}, cuda)
    function(**arguments)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function(**arguments)
        torch.cuda.synchronize()
    assert sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()) == 1


@pytest.mark.parametrize("name", CASES)
def test_nothing_waits_and_a_cuda_graph_replays_a_call(name):
    function, arguments = getattr(fastrl, name), moved(example(name), cuda)
    with no_waiting():
        function(**arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function(**arguments)
    changed = "rewards" if "rewards" in arguments else "regrets"
    arguments[changed] += 1
    graph.replay()
    expected = function(**example(name) | {changed: example(name)[changed] + 1})
    assert_allclose(fetched(results), expected, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_function_compiles_as_one_graph(name):
    function = getattr(fastrl, name)
    results = torch.compile(function, fullgraph=True)(**moved(example(name), cuda))
    assert all(result.is_cuda for result in tree_leaves(results))
    assert_allclose(fetched(results), function(**example(name)), atol=1e-5)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_device_that_is_not_the_current_one():
    arguments = moved(example("gae"), lambda tensor: tensor.cuda(1))
    assert_allclose(fetched(fastrl.gae(**arguments)), fastrl.gae(**example("gae")), atol=1e-5)
    with pytest.raises(ValueError, match="rewards must be on cuda:1, as values is, got cuda:0"):
        fastrl.gae(**arguments | {"rewards": arguments["rewards"].cuda(0)})


@pytest.mark.parametrize("draw", checks.DRAWS)
def test_a_batch_is_not_overwritten_while_its_copy_waits(draw):
    sample = draw("cuda")
    with no_waiting():
        assert all(field.is_cuda for field in sample())
    torch.cuda._sleep(2_000_000_000)  # cycles, behind which the copies queue up
    checks.draws_what_the_cpu_draws(draw, "cuda", batches=50)


def test_arrays_follow_the_tensors_without_a_wait():
    values = torch.tensor([[2.0, 4.0]], device="cuda")
    with no_waiting():
        targets = fastrl.q_targets(np.ones(1), [False], values, gamma=torch.tensor(0.5))
    assert targets.tolist() == [3]
