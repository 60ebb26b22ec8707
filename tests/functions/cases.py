"""Random arguments of the functions, each set with what the oracle makes of it.

The compiled kernels, the torch operations and the Triton kernel are all held to these.
"""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.oracles import returns as oracle

DTYPES = st.sampled_from([np.float32, np.float32, np.float64])
GENERATORS = st.integers(0, 2**32).map(np.random.default_rng)
STEPS = st.integers(0, 20)
ENVS = st.sampled_from([(), (), (0,), (1,), (2,), (7,), (16,), (33,), (65,), (3, 2), (2, 1, 3), (2, 0)])
BATCHES = st.one_of(st.tuples(st.integers(0, 70)), st.sampled_from([(5, 2), (3, 1, 4), (2, 0)]))
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 18, 24, 25, 32, 33, 63, 64, 65])
ATOMS = st.sampled_from([2, 3, 4, 7, 8, 9, 16, 17, 24, 31, 51])


class Case(NamedTuple):
    arguments: dict
    expected: np.ndarray
    tolerances: tuple[float, float]  # for float32 and float64

    def check(self, actual):
        tolerance = self.tolerances[int(self.expected.dtype == np.float64)]
        assert_allclose(np.array(actual), self.expected, atol=tolerance, rtol=tolerance, strict=True)


def spread(value, shape):
    """A number or an array with the leading axes of `shape`, as a whole array of booleans or float64."""
    array = np.asarray(value, bool if np.asarray(value).dtype == bool else float)
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


def leading(draw, shape):
    return shape[: draw(st.integers(1, len(shape)))]


def fractions(draw, rng, shape, dtype):
    if draw(st.booleans()):
        return draw(st.floats(0, 1, width=32, allow_subnormal=False))
    return rng.uniform(0.1, 1, leading(draw, shape)).astype(dtype)


def legal_masks(rng, shape):
    legal = rng.random(shape) < 0.5
    return legal | (np.arange(shape[-1]) == rng.integers(shape[-1], size=(*shape[:-1], 1)))


@st.composite
def recurrences(draw, name, steps=STEPS, envs=ENVS):
    rng, dtype, shape = draw(GENERATORS), draw(DTYPES), (draw(steps), *draw(envs))
    rewards, values, others, logs = rng.normal(size=(4, *shape)).astype(dtype)
    ends = draw(st.sampled_from([0, 0.05, 0.5]))
    terminated = rng.random(leading(draw, shape)) < ends
    truncated = rng.random(leading(draw, shape)) < ends if draw(st.booleans()) else None
    gamma, lam = fractions(draw, rng, shape, dtype), fractions(draw, rng, shape, dtype)
    given = {"rewards": rewards, "terminated": terminated, "truncated": truncated, "gamma": gamma, "lam": lam}
    cut = spread(False if truncated is None else truncated, shape)
    expected = np.zeros((2, *shape))

    def environments(*arrays):
        for index in np.ndindex(shape[1:] if rewards.size else 0):
            yield index, [spread(array, shape)[(..., *index)] for array in arrays]

    if name == "retrace":
        others[spread(terminated, shape)] = np.nan
        for index, one in environments(rewards, values, others, terminated, logs, cut, gamma, lam):
            expected[(0, ..., *index)] = oracle.retrace(*one)
        given |= {"q_values": values, "next_values": others, "log_ratios": logs}
        return Case(given, expected[0].astype(dtype), (1e-4, 1e-11))

    others[~cut] = np.nan
    last = rng.normal(size=shape[1:]).astype(dtype)
    given |= {"values": values, "last_values": last, "final_values": None if truncated is None else others}
    rhos = cs = 1
    if name == "vtrace":
        rho_clip, c_clip = draw(st.sampled_from([0.0, 0.7, 1.0, math.inf])), draw(st.sampled_from([0.5, 1.0]))
        given |= {"log_ratios": logs, "rho_clip": rho_clip, "c_clip": c_clip}
        rhos, cs = (np.exp(np.float64(logs)).clip(max=clip) for clip in (rho_clip, c_clip))
    for index, one in environments(rewards, values, terminated, cut, others, gamma, lam, rhos, cs):
        expected[(..., *index)] = oracle.vtrace(*one[:3], last[index], *one[3:])
    return Case(given, expected.astype(dtype), (1e-4, 1e-11))


def steps_of(draw, rng, shape, dtype):
    return {
        "rewards": rng.normal(size=shape).astype(dtype),
        "terminated": rng.random(leading(draw, shape)) < 0.2,
        "gamma": fractions(draw, rng, shape, dtype),
    }


def choice(draw, rng, step, target, online, names, definition, extra=()):
    """The case of a function that chooses an action along the axis that follows those of the rewards."""
    shape = step["rewards"].shape
    double, masked = draw(st.booleans()), draw(st.booleans())
    chooser = online if double else target
    legal = legal_masks(rng, target.shape[: len(shape) + 1]) | (not masked)
    rewards, terminated, gammas = (spread(value, shape) for value in step.values())
    expected = np.zeros(shape + target.shape[len(shape) + 1 :], target.dtype)
    for at in np.ndindex(shape):
        row = rewards[at], terminated[at], target[at], chooser[at], gammas[at], legal[at]
        expected[at] = definition(*row, *extra)
    given = {names[0]: target, names[1]: online if double else None, "legal": legal if masked else None}
    return step | given, expected


@st.composite
def q_targets(draw):
    rng, dtype, shape = draw(GENERATORS), draw(DTYPES), (*draw(BATCHES), draw(WIDTHS))
    values = rng.normal(size=(2, *shape)).astype(dtype)
    if draw(st.booleans()):  # ties, infinities and NaN
        awkward = rng.choice([-np.inf, -0.0, 0.0, 1, np.nan], shape, p=[0.7, 0.1, 0.1, 0.08, 0.02])
        values[draw(st.integers(0, 1))] = awkward
    step, names = steps_of(draw, rng, shape[:-1], dtype), ("next_q_target", "next_q_online")
    with np.errstate(invalid="ignore"):
        return Case(*choice(draw, rng, step, *values, names, oracle.q_target), (1e-6, 1e-14))


def distribution_shape(draw):
    return (*draw(st.sampled_from([(0,), (1,), (6,), (9,), (3, 2)])), draw(st.integers(1, 5)), draw(ATOMS))


@st.composite
def quantile_targets(draw):
    rng, dtype, shape = draw(GENERATORS), draw(DTYPES), distribution_shape(draw)
    values = rng.integers(-2, 3, (2, *shape)).astype(dtype)  # with exact sums, which often tie
    if draw(st.booleans()):
        values[rng.random(values.shape) < 0.01] = draw(st.sampled_from([np.nan, -np.inf]))
    step, names = steps_of(draw, rng, shape[:-2], dtype), ("next_quantiles", "next_quantiles_online")
    with np.errstate(invalid="ignore"):
        return Case(*choice(draw, rng, step, *values, names, oracle.quantile_target), (1e-6, 1e-14))


@st.composite
def categorical_targets(draw):
    rng, dtype, shape = draw(GENERATORS), draw(DTYPES), distribution_shape(draw)
    probs = rng.dirichlet(np.ones(shape[-1]), (2, *shape[:-1])).astype(dtype)
    evenly, bound = draw(st.booleans()), draw(st.sampled_from([1, 10]))
    support = np.linspace(-bound, bound, shape[-1])
    support = (support if evenly else support * abs(support) + support).astype(dtype)
    step, names = steps_of(draw, rng, shape[:-2], dtype), ("next_probs", "next_probs_online")
    given, expected = choice(draw, rng, step, *probs, names, oracle.categorical_target, [support])
    return Case(given | {"support": support}, expected, (2e-5, 1e-13))


@st.composite
def soft_targets(draw):
    rng, dtype, rows = draw(GENERATORS), draw(DTYPES), draw(st.integers(0, 70))
    values = rng.normal(size=(rows, draw(st.sampled_from([1, 2, 2, 3, 10])))).astype(dtype)
    values[rng.random(values.shape) < 0.02] = np.nan
    step, logs = steps_of(draw, rng, (rows,), dtype), rng.normal(size=rows).astype(dtype)
    alpha, form = draw(st.sampled_from([0, 0.25])), draw(st.sampled_from(["table", "vectors", "columns"]))
    rewards, terminated, gammas = (spread(value, (rows,)) for value in step.values())
    expected = list(map(oracle.soft_target, rewards, terminated, values, logs, [alpha] * rows, gammas))
    if form == "columns":
        values, logs = tuple(values.T[..., None]), logs[:, None]
    given = {"next_q": tuple(values.T) if form == "vectors" else values, "alpha": alpha}
    return Case(
        step | given | {"next_log_probs": logs if alpha else None}, np.array(expected, dtype), (1e-6, 1e-14)
    )


@st.composite
def regret_matching(draw):
    rng, dtype = draw(GENERATORS), draw(DTYPES)
    legal = legal_masks(rng, (draw(st.integers(0, 20)), draw(st.integers(1, 9))))
    regrets = np.where(legal, rng.normal(size=legal.shape), np.nan).astype(dtype)
    expected = np.array(list(map(oracle.regret_matching, regrets, legal)), dtype).reshape(legal.shape)
    return Case({"regrets": regrets, "legal": legal}, expected, (1e-6, 1e-14))


RECURRENCES = ["gae", "vtrace", "retrace"]
CASES = {name: recurrences(name) for name in RECURRENCES} | {
    cases.__name__: cases()
    for cases in (q_targets, soft_targets, categorical_targets, quantile_targets, regret_matching)
}
