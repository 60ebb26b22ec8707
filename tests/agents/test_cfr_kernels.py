"""Deep CFR's kernels: a gradient step against torch's, and reading lists against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrl._core.algorithms.regression import Regression
from fastrl._core.lists import stack_pairs, stack_rows
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import MLP


def regression(rng, softmax, inputs=7, hidden=19, actions=3):
    """With its weights and their gradients."""
    shapes = [(hidden, inputs), (hidden,), (actions, hidden), (actions,)]
    adam = Adam([int(np.prod(shape)) for shape in shapes], eps=1e-8, max_grad_norm=0)
    w, g = (
        [vector[at:][: np.prod(shape)].reshape(shape) for shape, at in zip(shapes, adam.starts, strict=True)]
        for vector in (adam.weights, adam.gradient)
    )
    for weight in w:
        weight[:] = rng.normal(0, 0.5, weight.shape)
    return Regression(MLP([w[:2], w[2:]], False, [g[:2], g[2:]]), adam, softmax=softmax), w, g


@settings(max_examples=25)
@given(size=st.integers(1, 200), actions=st.integers(1, 9), softmax=st.booleans(), seed=st.integers(0, 99))
def test_a_step_has_the_loss_and_the_gradient_of_the_definition(size, actions, softmax, seed):
    rng = np.random.default_rng(seed)
    kernel, weights, gradients = regression(rng, softmax, actions=actions)
    legal = rng.random((size, actions)) < 0.6
    legal[:, seed % actions] = True
    batch = (
        rng.normal(size=(size, 7)),
        rng.random(legal.shape) * (legal | (not softmax)),
        rng.random(size),
        legal,
    )

    w = [torch.tensor(weight, dtype=torch.float64, requires_grad=True) for weight in weights]
    x, y, importance, mask = map(torch.from_numpy, batch)
    outputs = (x @ w[0].T + w[1]).relu() @ w[2].T + w[3]
    parts = -y * outputs.masked_fill(~mask, -1e9).log_softmax(1) if softmax else (outputs - y) ** 2 * mask
    loss = (parts.sum(1) * importance).mean()
    loss.backward()

    assert kernel.step(*batch, 0.01) == pytest.approx(loss.item(), rel=1e-4, abs=1e-6)
    for weight, gradient, theirs in zip(weights, gradients, w, strict=True):
        assert_allclose(gradient, theirs.grad, rtol=1e-4, atol=1e-4)
        assert_allclose(weight, theirs.detach().numpy() - 0.01 * gradient / (abs(gradient) + 1e-8), atol=1e-5)


@pytest.mark.parametrize("softmax", [False, True])
def test_a_step_that_is_not_finite_or_does_not_fit_changes_nothing(softmax):
    kernel, weights, _ = regression(np.random.default_rng(0), softmax)
    before, legal = weights[0].copy(), np.ones((2, 3), bool)
    assert np.isnan(kernel.step(np.ones((2, 7)), np.full((2, 3), np.inf), np.ones(2), legal, 0.1))
    with pytest.raises(ValueError, match=r"inputs must have shape \(2, 7\)"):
        kernel.step(np.ones((1, 7)), np.ones((2, 3)), np.ones(2), legal, 0.1)
    assert_array_equal(weights[0], before)


NUMBERS = st.floats(-1e9, 1e9) | st.integers(-99, 99) | st.booleans() | st.integers(0, 9).map(np.float32)


@given(
    rows=st.lists(st.lists(NUMBERS, min_size=3, max_size=3)), kind=st.sampled_from([list, tuple, np.array])
)
def test_rows_are_read_as_numpy_reads_them(rows, kind):
    rows = list(map(kind, rows))
    assert_array_equal(stack_rows(rows, 3), np.array(rows, float).reshape(-1, 3), strict=True)


@given(lists=st.lists(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=3), min_size=1, max_size=3))
def test_pairs_are_split_and_padded(lists):
    padded = [pairs + [(0, 0)] * (max(map(len, lists)) - len(pairs)) for pairs in lists]
    assert_array_equal(stack_pairs(lists), np.array(padded, float).transpose(2, 0, 1), strict=True)


def test_a_list_that_shrinks_while_it_is_read_is_refused():
    class Shrinking:
        def __float__(self):
            row.clear()
            return 1.0

    row = [Shrinking(), 2.0]
    with pytest.raises(IndexError):
        stack_rows([row], 2)
