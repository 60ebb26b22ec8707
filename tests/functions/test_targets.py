import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from tests.functions.cases import CASES, legal_masks
from tests.layouts import FORMS


@settings(max_examples=150)
@given(CASES["q_targets"])
def test_q_targets_match_the_definition(simd, case):
    case.check(fastrl.q_targets(**case.arguments))


@pytest.mark.parametrize("name", ["soft_targets", "categorical_targets", "quantile_targets"])
@given(data=st.data())
def test_other_targets_match_the_definition(simd, name, data):
    case = data.draw(CASES[name])
    case.check(getattr(fastrl, name)(**case.arguments))


@pytest.mark.parametrize("support", [[0, 1, 2], [0, 1, 2, 5]])
def test_a_target_that_lands_on_an_atom_loses_no_mass(support):
    probs = [[[0.2, 0.3, 0.5, 0][: len(support)]]] * 2
    targets = fastrl.categorical_targets([1, 1], [False, True], probs, support, gamma=1)
    assert_allclose(targets[0], [0, 0.2, 0.8] if len(support) == 3 else [0, 0.2, 0.3 + 1 / 3, 1 / 6])
    assert_array_equal(targets[1], np.equal(support, 1))


@pytest.mark.parametrize("support", [[0, 1, 2], [0, 1, 5]])
def test_a_projection_shows_a_nan_unless_terminated_and_clips_an_infinity(support):
    rewards, probs = [math.nan, 0, 0, math.inf, -math.inf], np.full((5, 2, 3), 1 / 3)
    probs[1:3, 1, 0] = math.nan
    targets = fastrl.categorical_targets(rewards, [0, 0, 1, 0, 0], probs, support)
    assert_allclose(targets, [[math.nan] * 3, [math.nan] * 3, [1, 0, 0], [0, 0, 1], [1, 0, 0]], atol=1e-15)


def test_quantiles_choose_by_their_mean():
    assert fastrl.quantile_targets([1], [False], [[[0, 10], [4, 8]]], gamma=0.5).tolist() == [[3, 5]]


def test_soft_targets_take_what_a_sac_script_has():
    critics = [torch.tensor([[4.0], [2.0]], requires_grad=True), torch.tensor([[3.0], [5.0]])]
    alpha = torch.zeros(1, requires_grad=True).exp()
    targets = fastrl.soft_targets([1, 1], [0, 0], critics, -torch.ones(2, 1), alpha=alpha, gamma=0.5)
    assert targets.tolist() == [3, 2.5]
    assert not targets.requires_grad
    assert fastrl.soft_targets([1, 1], [0, 0], [[4, 3], [2, 5]], gamma=0.5).tolist() == [2.5, 2]
    assert fastrl.soft_targets([1, 1], [0, 0], critics[0][:, 0], gamma=0.5).tolist() == [3, 2]


def other_calls(rows=3, actions=2, atoms=4):
    rng = np.random.default_rng(0)
    target, online = rng.random((2, rows, actions, atoms), np.float32)
    rewards, gamma = rng.random((2, rows), np.float32)
    step = {"rewards": rewards, "terminated": rng.random(rows) < 0.3, "gamma": gamma}
    choice = step | {"legal": legal_masks(rng, (rows, actions))}
    support = np.arange(atoms, dtype=np.float32)
    return {
        "soft_targets": step | {"next_q": target.reshape(rows, -1), "next_log_probs": -rewards, "alpha": 1},
        "categorical_targets": choice
        | {"next_probs": target, "next_probs_online": online, "support": support},
        "quantile_targets": choice | {"next_quantiles": target, "next_quantiles_online": online},
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", other_calls())
def test_other_targets_take_every_form_of_input_and_fill_out(name, form):
    function, arguments = getattr(fastrl, name), other_calls()[name]
    formed = {key: FORMS[form](value) if np.ndim(value) else value for key, value in arguments.items()}
    targets, expected = function(**formed), function(**arguments)
    assert isinstance(targets, torch.Tensor) == form.startswith("tensor")
    assert_allclose(targets.tolist(), expected, atol=1e-6)
    out = np.empty_like(np.asarray(targets))
    assert function(**formed, out=out) is out
    assert_array_equal(out, np.asarray(targets))


def test_a_long_batch_gives_what_its_parts_give():
    for name, arguments in other_calls(8300, 2, 512).items():
        tail = {
            key: value[8000:] if np.shape(value)[:1] == (8300,) else value for key, value in arguments.items()
        }
        assert_array_equal(getattr(fastrl, name)(**arguments)[8000:], getattr(fastrl, name)(**tail))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("soft", {"next_q": np.zeros((3, 0))}, r"next_q must have shape \(B, critics\)"),
        ("soft", {"next_q": ()}, r"rewards must have shape \(0,\)"),
        ("soft", {"next_q": (np.zeros((3, 2)),)}, r"next_q must.*got a tuple that starts with.*\(3, 2\)"),
        ("soft", {"next_q": (np.zeros(3), np.zeros(4))}, r"next_q must have shape \(3,\), got \(4,\)"),
        ("soft", {"next_log_probs": np.zeros((3, 2))}, r"next_log_probs must have shape \(3,\)"),
        ("soft", {"alpha": -1}, "alpha must be finite and at least 0"),
        ("soft", {"alpha": [1, 1, 1]}, "alpha must be one number"),
        ("categorical", {"next_probs": np.zeros((3, 8))}, r"next_probs must have shape \(B, A, K\)"),
        ("categorical", {"support": [0, 1, 2]}, r"support must have shape \(4,\)"),
        ("categorical", {"support": [0, 1, 1, 2]}, "support must hold.*rising order, got 1.0 at index 2"),
        ("categorical", {"support": [0, 1, 2, math.inf]}, "support must hold finite numbers"),
        ("categorical", other_calls(atoms=1)["categorical_targets"], "support must have from 2"),
        ("quantile", {"next_quantiles_online": np.zeros((3, 4, 2))}, "next_quantiles_online must have shape"),
        ("quantile", {"legal": np.zeros((3, 2)), "terminated": [1, 0, 0]}, "legal must allow.*row 1"),
        ("quantile", {"out": np.zeros(3, np.float32)}, r"out must have shape \(3, 4\)"),
    ],
)
def test_other_targets_name_bad_arguments(name, change, message):
    with pytest.raises(ValueError, match=message):
        getattr(fastrl, f"{name}_targets")(**other_calls()[f"{name}_targets"] | change)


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


@given(CASES["regret_matching"])
def test_regret_matching_matches_the_definition(case):
    case.check(fastrl.regret_matching(**case.arguments))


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
