import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from tests.layouts import FORMS
from tests.oracles import returns as oracle

DTYPES = st.sampled_from([np.float32, np.float32, np.float64])
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 24, 25, 32, 33, 63, 64, 65])


def legal_masks(rng, shape):
    legal = rng.random(shape) < 0.5
    legal[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    return legal


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(0, 70), WIDTHS, DTYPES, st.tuples(*[st.booleans()] * 4))
def test_q_targets_match_the_definition(simd, seed, rows, actions, dtype, options):
    double, masked, per_row, awkward = options
    rng, shape = np.random.default_rng(seed), (rows, actions)
    target, online = rng.normal(size=(2, *shape)).astype(dtype)
    chooser = online if double else target
    if awkward:  # ties, infinities and NaN
        chooser[...] = rng.choice([-np.inf, -0.0, 0.0, 1, np.nan], shape, p=[0.7, 0.1, 0.1, 0.08, 0.02])
    rewards, terminated = rng.normal(size=rows).astype(dtype), rng.random(rows) < 0.2
    gammas = rng.uniform(0.1, 1, rows) if per_row else np.full(rows, 0.9)
    legal = legal_masks(rng, shape) if masked else np.ones(shape, bool)
    actual = fastrl.q_targets(
        rewards,
        terminated,
        target,
        next_q_online=online if double else None,
        gamma=gammas if per_row else 0.9,
        legal=legal if masked else None,
    )
    expected = list(map(oracle.q_target, rewards, terminated, target, chooser, gammas, legal))
    assert_allclose(
        actual, np.array(expected, dtype), atol=1e-6 if dtype == np.float32 else 1e-14, strict=True
    )


@pytest.mark.parametrize(
    ("online", "terminated", "expected"),
    [([1, 5], False, 2.8), ([1, 5], True, 1), ([5, 5], False, 10), ([math.nan, 5], False, math.nan)],
)
def test_the_online_network_chooses_and_the_target_network_values(online, terminated, expected):
    assert_allclose(
        fastrl.q_targets([1], [terminated], [[10, 2]], next_q_online=[online], gamma=0.9), [expected]
    )


def test_only_a_terminated_row_may_have_no_legal_action():
    assert fastrl.q_targets([1], [True], [[3, 4]], legal=[[0, 0]]).tolist() == [1]
    out = np.full(2, 7.0)
    with pytest.raises(ValueError, match=r"legal must allow an action.*row 1"):
        fastrl.q_targets([1, 1], [0, 0], [[3, 4]] * 2, legal=[[1, 0], [0, 0]], out=out)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_numbers(form):
    rng = np.random.default_rng(0)
    target, online = rng.random((2, 5, 3), np.float32)
    legal = legal_masks(rng, (5, 3))
    arguments = {"rewards": target[:, 0], "terminated": target[:, 1] > 0.5, "next_q_target": target}
    arguments |= {"next_q_online": online, "gamma": online[:, 0], "legal": legal}
    targets = fastrl.q_targets(**{name: FORMS[form](value) for name, value in arguments.items()})
    strategies = fastrl.regret_matching(FORMS[form](online), FORMS[form](legal))
    assert (
        isinstance(targets, torch.Tensor) == isinstance(strategies, torch.Tensor) == form.startswith("tensor")
    )
    assert_allclose(targets.tolist(), fastrl.q_targets(**arguments), atol=1e-6)
    assert_allclose(strategies.tolist(), fastrl.regret_matching(online, legal), atol=1e-6)


def test_bfloat16_tensors_are_answered_in_float32():
    result = fastrl.q_targets([1], [0], torch.tensor([[2, 4]], dtype=torch.bfloat16), gamma=0.5)
    assert result.dtype == torch.float32
    assert result.tolist() == [3]


def test_out_receives_the_result():
    out = torch.zeros(1)
    assert fastrl.q_targets([1], [0], torch.tensor([[2.0, 4.0]]), gamma=0.5, out=out) is out
    assert out.tolist() == [3]


REWARDS = np.zeros(3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"next_q_target": [1, 2, 3]}, ValueError, r"next_q_target must have shape \(B, A\)"),
        ({"next_q_target": np.zeros((3, 0))}, ValueError, r"next_q_target must have shape \(B, A\), A > 0"),
        ({"next_q_online": np.zeros((3, 3))}, ValueError, r"next_q_online must have shape \(3, 2\)"),
        ({"rewards": np.zeros((3, 1))}, ValueError, r"rewards must have shape \(3,\), got \(3, 1\).*squeeze"),
        (
            {"terminated": [0, 0.5, 0]},
            ValueError,
            "terminated must hold booleans, 0 or 1, got 0.5 at index 1",
        ),
        ({"gamma": 2}, ValueError, r"gamma must be in \[0, 1\]"),
        ({"gamma": [0.5, 0.5]}, ValueError, r"gamma must have shape \(3,\)"),
        (
            {"gamma": [0.5, 0.5, math.nan]},
            ValueError,
            r"gamma must hold numbers in \[0, 1\], got nan at index 2",
        ),
        ({"legal": [1, 1]}, ValueError, r"legal must have shape \(3, 2\)"),
        ({"out": REWARDS}, ValueError, "out must have memory of its own"),
        ({"out": [0, 0, 0]}, TypeError, "out must be an array"),
        ({"out": FORMS["read-only"](REWARDS)}, ValueError, "out must be writable.*read-only"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    good = {"rewards": REWARDS, "terminated": [0, 0, 0], "next_q_target": np.zeros((3, 2))}
    with pytest.raises(error, match=message):
        fastrl.q_targets(**good | change)


@given(st.integers(0, 2**32), st.integers(0, 20), st.integers(1, 9), DTYPES)
def test_regret_matching_matches_the_definition(seed, rows, actions, dtype):
    rng = np.random.default_rng(seed)
    legal = legal_masks(rng, (rows, actions))
    regrets = np.where(legal, rng.normal(size=legal.shape), np.nan).astype(dtype)
    expected = np.array(list(map(oracle.regret_matching, regrets, legal)), dtype).reshape(legal.shape)
    assert_allclose(fastrl.regret_matching(regrets, legal), expected, atol=1e-6, strict=True)


def test_huge_regrets_do_not_overflow():
    assert_array_equal(fastrl.regret_matching([[1e308, 1e308]], [[1, 1]]), [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("regrets", "legal", "message"),
    [
        ([1, 2], [1, 1], r"regrets must have shape \(B, A\)"),
        ([[1, 2]], [[1, 1, 1]], "legal must have shape"),
        ([[1, 2]], [[0, 0]], "legal must allow an action in every row, got none in row 0"),
        ([[1, math.nan]], [[1, 1]], "regrets must be finite"),
    ],
)
def test_regret_matching_names_bad_arguments(regrets, legal, message):
    with pytest.raises(ValueError, match=message):
        fastrl.regret_matching(regrets, legal)
