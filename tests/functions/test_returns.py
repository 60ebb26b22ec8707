import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from tests.functions import cases
from tests.layouts import FORMS

RATES = {"gamma": 0.9, "lam": 0.8}


@pytest.mark.parametrize("name", cases.RECURRENCES)
@given(data=st.data())
def test_results_match_the_definition(simd, name, data):
    case = data.draw(cases.CASES[name])
    case.check(getattr(fastrl, name)(**case.arguments))


@pytest.mark.parametrize("name", cases.RECURRENCES)
@pytest.mark.parametrize(("steps", "envs"), [(40, 13), (2, 515)])
@settings(max_examples=3)
@given(data=st.data())
def test_results_match_the_definition_across_blocks_of_ratios(name, steps, envs, data):
    case = data.draw(cases.recurrences(name, st.just(steps), st.just((envs,))))
    case.check(getattr(fastrl, name)(**case.arguments))


def test_retrace_takes_the_next_steps_ratio():
    step = [1, 1, 1], [0, 1, 2], [2, 4, 6]
    logs, never, first = np.log([0.1, 0.5, 3]), [0, 0, 0], [1, 0, 0]
    assert_allclose(fastrl.retrace(*step, never, logs, gamma=0.5), [2.75, 4, 4])
    assert_allclose(fastrl.retrace(*step, never, logs, gamma=0.5, truncated=first), [2, 4, 4])
    out = np.empty(3)
    assert fastrl.retrace(*step, first, logs, gamma=0.5, out=out) is out
    assert_allclose(out, [1, 4, 4])


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_retrace_keeps_a_nan_in_its_episode(simd, flag):
    ones, ends = np.ones((5, 70)), np.arange(5) == 1
    broken = np.where(np.arange(5)[:, None] == 2, math.nan, ones)
    flags = {"terminated": np.zeros(5), flag: ends}
    targets = fastrl.retrace(broken, broken, broken, log_ratios=broken, **flags)
    assert_array_equal(np.isnan(targets), np.isnan(broken))


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 2), (np.float32, 85), (np.float64, 700)])
def test_ratios_are_exact_to_rounding(simd, dtype, bound):
    logs = np.append(np.linspace(-bound, bound, 9999), [0, -np.inf, np.nan]).astype(dtype)
    ones = np.ones_like(logs)
    ratios, _ = fastrl.vtrace(ones, 0 * ones, ones, 0, logs, rho_clip=math.inf)
    assert_allclose(ratios, np.exp(np.float64(logs)), rtol=(3 + bound) * np.finfo(dtype).eps)
    assert ratios[-3] == 1


def on_policy_vtrace(rewards, *args, **options):
    return fastrl.vtrace(rewards, *args, np.zeros(np.shape(args[0])), **options)


@pytest.fixture(params=[fastrl.gae, on_policy_vtrace])
def estimate(request):
    return request.param


def test_truncation_bootstraps_and_termination_does_not(estimate):
    middle, never = [False, True, False], [False] * 3
    cut = {"truncated": middle, "final_values": [0, 10, 0]}
    assert_allclose(
        estimate([1, 1, 1], [1, 2, 3], never, 4, **cut, **RATES), [[7.56, 8, 1.6], [8.56, 10, 4.6]]
    )
    ended = [[1.08, -1, 1.6], [2.08, 1, 4.6]]
    assert_allclose(estimate([1, 1, 1], [1, 2, 3], middle, 4, **RATES), ended)
    assert_allclose(estimate([1, 1, 1], [1, 2, 3], middle, 4, **cut, **RATES), ended)


@pytest.mark.parametrize("envs", [1, 40])
def test_nan_stays_in_its_episode(simd, estimate, envs):
    assert_allclose(estimate([1, 1], [0, 0], [False, True], math.nan, **RATES)[1], [1.72, 1])
    rewards, terminated = np.ones((19, envs)), np.zeros((19, envs), bool)
    rewards[12], terminated[6] = math.nan, True
    _, returns = estimate(rewards, np.zeros_like(rewards), terminated, np.zeros(envs))
    assert_array_equal(np.isnan(returns).any(1), [6 < t <= 12 for t in range(19)])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_numbers(estimate, form):
    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=(2, 6, 3)).astype(np.float32)
    arguments = (rewards, values, rewards > 0.5, values[0])
    actual = estimate(*map(FORMS[form], arguments))
    assert all(isinstance(result, torch.Tensor) == form.startswith("tensor") for result in actual)
    assert_allclose([result.tolist() for result in actual], estimate(*arguments), atol=1e-5)


def test_a_one_element_tensor_serves_as_the_last_value(estimate):
    last = torch.tensor([[2.0]], requires_grad=True)
    assert_allclose(estimate([1], [0.5], [False], last, **RATES), [[2.3], [2.8]])


def test_out_receives_the_results(estimate):
    out = (np.empty(1), torch.empty(1, dtype=torch.float64))
    advantages, returns = estimate([1], [0.5], [False], 2, out=out, **RATES)
    assert advantages is out[0]
    assert returns is out[1]
    assert_allclose([advantages[0], returns[0]], [2.3, 2.8])


GRID = np.zeros((4, 2))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"rewards": 1.0}, ValueError, r"rewards must have shape \(T, ...\), got \(\)"),
        ({"rewards": np.zeros((4, 2, 1))}, ValueError, r"values must have shape \(4, 2, 1\)"),
        ({"terminated": [0, 0]}, ValueError, r"terminated must have shape \(4, 2\), got \(2,\).*leading"),
        ({"truncated": False}, ValueError, r"truncated must have shape \(4, 2\), got \(\)"),
        ({"gamma": [1, 1]}, ValueError, r"gamma must have shape \(4, 2\), got \(2,\)"),
        ({"lam": [1, 1, 2, 1]}, ValueError, r"lam must hold numbers in \[0, 1\], got 2.0 at index 2"),
        ({"rewards": [[1, 2], [3]]}, ValueError, "rewards must be rectangular"),
        ({"rewards": None}, TypeError, "rewards must hold numbers.*got None"),
        ({"values": GRID.astype(complex)}, TypeError, "values must hold real numbers"),
        (
            {"terminated": GRID.T},
            ValueError,
            r"terminated must have shape \(4, 2\), got \(2, 4\).*terminated.T",
        ),
        ({"terminated": GRID + 2}, ValueError, r"terminated must hold booleans.*got 2.0 at index \(0, 0\)"),
        ({"last_values": 0.0}, ValueError, r"last_values must have shape \(2,\), got \(\)"),
        ({"truncated": GRID + 1}, ValueError, "final_values must hold the value"),
        ({"truncated": GRID, "final_values": [0, 0]}, ValueError, "final_values must have shape"),
        ({"gamma": 1.5}, ValueError, r"gamma must be in \[0, 1\], got 1.5"),
        ({"lam": -1}, ValueError, r"lam must be in \[0, 1\]"),
        ({"lam": math.nan}, ValueError, r"lam must be in \[0, 1\]"),
        ({"gamma": "0.9"}, TypeError, "gamma must hold real numbers"),
        ({"out": GRID}, TypeError, "out must be a pair"),
        ({"out": (GRID, GRID.copy())}, ValueError, r"out\[0\] must have memory of its own"),
        ({"out": (GRID.astype("f4"), GRID.copy())}, TypeError, r"out\[0\] must have dtype float64"),
        ({"out": (GRID.copy(), GRID.copy("F"))}, ValueError, r"out\[1\] must be writable and C-contiguous"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    good = {"rewards": GRID, "values": GRID, "terminated": GRID, "last_values": [0, 0]}
    with pytest.raises(error, match=message):
        fastrl.gae(**good | change)
    with pytest.raises(error, match=message):
        fastrl.vtrace(**good | change, log_ratios=GRID)


def test_vtrace_names_its_own_bad_arguments():
    with pytest.raises(ValueError, match="log_ratios must have shape"):
        fastrl.vtrace(GRID, GRID, GRID, [0, 0], [0])
    with pytest.raises(ValueError, match="rho_clip must be finite and at least 0"):
        fastrl.vtrace(GRID, GRID, GRID, [0, 0], GRID, rho_clip=-1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q_values": GRID.T}, "q_values must have shape"),
        ({"next_values": [0, 0]}, r"next_values must have shape \(4, 2\)"),
        ({"log_ratios": GRID[..., None]}, "log_ratios must have shape.*squeeze"),
        ({"out": GRID}, "out must have memory of its own"),
    ],
)
def test_retrace_names_its_own_bad_arguments(change, message):
    good = dict.fromkeys(["rewards", "q_values", "next_values", "terminated", "log_ratios"], GRID)
    with pytest.raises(ValueError, match=message):
        fastrl.retrace(**good | change)


@pytest.mark.parametrize("envs", [1, 2])
@pytest.mark.parametrize(("dtype", "value"), [(np.float32, 1e5), (np.float64, 1e20)])
def test_a_small_reward_survives_a_large_value(simd, estimate, envs, dtype, value):
    rewards, values = np.full((2, 9, envs), [[[0.001]], [[value]]], dtype)
    assert_array_equal(estimate(rewards, values, np.ones((9, envs), bool), values[0])[1], rewards)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("log_ratio", [100, 1000])
def test_an_unclipped_ratio_that_overflows_gives_no_nan(dtype, log_ratio):
    values = np.array([0.5], dtype)
    assert fastrl.vtrace([2], values, [True], 0, [log_ratio], c_clip=math.inf)[1] == 2
    assert fastrl.vtrace([0.5], values, [True], 0, [log_ratio], rho_clip=math.inf) == (0, 0.5)


def test_torch_notices_out_overwritten_before_backward(estimate):
    out = (torch.ones(1), torch.ones(1))
    loss = (torch.ones(1, requires_grad=True) * out[0]).sum()
    estimate([1], torch.zeros(1), [False], 2, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
