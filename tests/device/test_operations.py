"""The torch operations, which serve every device."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

import fastrl
from tests.device import checks
from tests.device.checks import example
from tests.device.remote import Remote, fetched, moved
from tests.functions.cases import CASES, RECURRENCES


def to_meta(tensor):
    return tensor.to("meta")


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=40)
@given(data=st.data())
def test_results_match_the_definition(name, data):
    checks.matches_the_definition(name, data.draw(CASES[name]), Remote)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", CASES)
def test_narrow_floats_are_summed_in_float32(name, dtype):
    checks.takes_narrow_and_strided_tensors(name, dtype, Remote)


@pytest.mark.parametrize(("name", "key", "value"), [bad for name in CASES for bad in checks.bad_values(name)])
def test_a_bad_value_gives_nan_in_its_own_row(name, key, value):
    checks.gives_nan_in_a_bad_row(name, key, value, Remote)


@pytest.mark.parametrize("name", RECURRENCES)
def test_nan_stays_in_its_episode(name):
    checks.keeps_a_nan_in_its_episode(name, 70, Remote)


def test_a_truncation_without_its_final_value_gives_nan():
    checks.spoils_a_truncation_without_its_value(Remote)


@pytest.mark.parametrize("name", ["q_targets", "categorical_targets", "quantile_targets"])
def test_a_row_without_a_legal_action_is_nan_unless_terminated(name):
    arguments = example(name) | {"terminated": np.arange(6) == 1}
    arguments["legal"][:2] = False
    broken = np.isnan(fetched(getattr(fastrl, name)(**moved(arguments, Remote)))).reshape(6, -1)
    assert_array_equal(broken, np.broadcast_to(np.arange(6)[:, None] == 0, broken.shape))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("categorical_targets", {"support": np.array([0, 1, 1, 2, 3])}),
        ("soft_targets", {"alpha": np.array(-1)}),
        ("vtrace", {"c_clip": np.array(math.nan)}),
        ("regret_matching", {"legal": np.zeros((6, 3), bool)}),
        ("regret_matching", {"regrets": np.full((6, 3), -math.inf)}),
    ],
)
def test_a_bad_value_that_all_rows_share_spoils_them_all(name, change):
    assert np.isnan(fetched(getattr(fastrl, name)(**moved(example(name) | change, Remote)))).all()


@pytest.mark.parametrize("name", CASES)
def test_out_is_filled_and_autocast_rounds_nothing(name):
    function, arguments = getattr(fastrl, name), moved(example(name), Remote)
    expected = function(**example(name))
    out = moved(tree_map_only(np.ndarray, np.zeros_like, expected), Remote)
    with torch.autocast("cpu", torch.bfloat16):
        results = function(**arguments, **({} if name == "regret_matching" else {"out": out}))
    assert name == "regret_matching" or list(map(id, tree_leaves(results))) == list(map(id, tree_leaves(out)))
    assert_allclose(fetched(results), expected, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_meta_tensors_give_meta_tensors_without_gradients(name):
    function = getattr(fastrl, name)
    arguments = moved(example(name), lambda t: t.to("meta").requires_grad_(t.is_floating_point()))
    for actual, expected in zip(
        *map(tree_leaves, (function(**arguments), function(**example(name)))), strict=True
    ):
        assert (actual.device.type, actual.shape, actual.dtype) == ("meta", expected.shape, torch.float32)
        assert not actual.requires_grad


@pytest.mark.parametrize("name", RECURRENCES)
def test_fake_cuda_tensors_stay_on_their_device(name):
    with FakeTensorMode():
        arguments = tree_map_only(np.ndarray, lambda a: torch.empty(a.shape, device="cuda:1"), example(name))
        results = getattr(fastrl, name)(**arguments)
    assert {(str(result.device), result.shape) for result in tree_leaves(results)} == {("cuda:1", (6, 3))}


def test_arrays_lists_and_numbers_follow_the_tensors():
    values = Remote(torch.tensor([[2.0, 4.0]]))
    targets = fastrl.q_targets(np.ones(1), [False], values, gamma=torch.tensor(0.5), legal=[[1, 0]])
    assert_array_equal(fetched(targets), np.float32([2]), strict=True)
    assert fastrl.gae(torch.ones(2, device="meta"), [1, 1], [0, 0], torch.tensor(1.0))[0].is_meta


@pytest.mark.parametrize("name", CASES)
def test_tensors_on_two_devices_are_refused_with_both_names(name):
    for key in [key for key, value in example(name).items() if isinstance(value, np.ndarray)]:
        for most, one in [(torch.clone, to_meta), (to_meta, torch.clone)]:
            if key == "alpha" and one is torch.clone:  # a number on the host costs no wait
                continue
            arguments = moved(example(name), most) | {key: moved(example(name)[key], one)}
            with pytest.raises(
                ValueError, match=r"must be on (cpu, as \w+ is, got meta|meta, as \w+ is, got cpu)"
            ):
                getattr(fastrl, name)(**arguments)


@pytest.mark.parametrize("name", CASES)
def test_wrong_shapes_are_refused_as_on_the_cpu(name):
    function = getattr(fastrl, name)
    for key in [
        key for key, value in example(name).items() if isinstance(value, np.ndarray) and key != "alpha"
    ]:
        good = example(name)[key]
        for bad in (good[1:], np.stack([good, good], -1)):
            with pytest.raises(ValueError, match="must have shape") as on_cpu:
                function(**example(name) | {key: bad})
            with pytest.raises(ValueError, match="must have shape") as on_device:
                function(**moved(example(name) | {key: bad}, to_meta))
            assert str(on_device.value) == str(on_cpu.value)


META = torch.empty(6, 3, device="meta")


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("gae", {"gamma": 1.5}, ValueError, r"gamma must be in \[0, 1\], got 1.5"),
        ("gae", {"lam": [2] * 6}, ValueError, r"lam must hold numbers in \[0, 1\]"),
        ("gae", {"terminated": [2] * 6}, ValueError, "terminated must hold booleans"),
        ("gae", {"rewards": META.to(torch.complex64)}, TypeError, "rewards must hold real numbers"),
        ("gae", {"last_values": None}, TypeError, "last_values must hold real numbers"),
        ("gae", {"out": META}, TypeError, "out must be a pair"),
        ("gae", {"out": (META, META)}, ValueError, r"out\[1\] must have memory of its own"),
        ("vtrace", {"rho_clip": -1}, ValueError, "rho_clip must be finite and at least 0"),
        ("retrace", {"out": np.empty((6, 3))}, TypeError, "out must be a tensor on meta"),
        ("retrace", {"out": torch.empty(6, 3)}, ValueError, "out must be on meta.*got cpu"),
        ("retrace", {"out": META.double()}, TypeError, "out must have dtype torch.float32"),
        ("retrace", {"out": META.T}, ValueError, r"out must have shape \(6, 3\)"),
        ("soft_targets", {"alpha": META}, ValueError, "alpha must be one number"),
        ("soft_targets", {"next_q": (META, META)}, ValueError, r"next_q must have shape \(B, critics\)"),
        ("categorical_targets", {"support": [4, 3, 2, 1, 0]}, ValueError, "support must hold.*rising"),
    ],
)
def test_what_the_host_can_see_is_refused_by_name(name, change, error, message):
    with pytest.raises(error, match=message):
        getattr(fastrl, name)(**moved(example(name), to_meta) | change)
