"""The native learner against the torch learner, which test_learners.py holds against torch itself."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastrl._core.nn.mlp import MLP
from fastrl.agents import A2CSettings, DQNSettings, PPOSettings
from tests.agents.helpers import act, learn, learner_for, values_of

BOX = spaces.Box(-1, 1, (6,))
widths = st.lists(st.integers(1, 9) | st.sampled_from([16, 17, 33, 64]), max_size=3).map(tuple)
shared_settings = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 99),
        "architecture": st.sampled_from(["mlp", "candidates"]),
        "hidden": widths,
        "value_hidden": widths,
        "activation": st.sampled_from(["relu", "tanh"]),
        "max_grad_norm": st.sampled_from([0, 0.1]),
        "init": st.just("uniform"),
        "adam_eps": st.just(1e-2),  # a smaller one turns the rounding of a zero gradient into a whole step
    }
)
shapes = st.tuples(st.integers(1, 9), st.integers(1, 19))
batch_sizes = st.integers(1, 20) | st.sampled_from([32, 64, 65, 150])


def both(settings, observation_space, action_space):
    names = "native", "torch"
    return [learner_for(replace(settings, learner=name), observation_space, action_space) for name in names]


def random_mask(rng, rows, actions):
    return (rng.random((rows, actions)) < 0.5) | np.eye(actions, dtype=bool)[rng.integers(actions, size=rows)]


def update_both(native, reference, batch, settings):
    """Compares the losses, the gradients, and then all else that a learner saves."""
    assert learn(native, batch, 0.01) == pytest.approx(learn(reference, batch, 0.01), rel=1e-4, abs=1e-5)
    norm = np.linalg.norm(native.optimizer.gradient)
    scale = settings.max_grad_norm / norm if 0 < settings.max_grad_norm < norm else 1
    expected = dict(reference.network.named_parameters()) | reference.extras
    assert native.gradients.keys() == expected.keys()
    ours = scale * np.concatenate([x.ravel() for x in native.gradients.values()])
    theirs = torch.cat([expected[name].grad.ravel() for name in native.gradients])
    assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * scale * (norm + 1))


def compare_states(native, reference):
    ours, theirs = native.state(), reference.state()
    del ours["rng"], theirs["rng"], theirs["torch_rng"]
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_allclose(ours[name], theirs[name], rtol=1e-4, atol=2e-5, err_msg=name)


def compare_dqn(settings, shape, rows, masked, weighted):
    actions, rng = shape[0], np.random.default_rng(settings.seed)
    native, reference = both(
        replace(settings, epsilon_end=0), spaces.Box(-1, 1, shape), spaces.Discrete(actions)
    )
    for update in range(10):
        obs, next_obs = rng.standard_normal((2, rows, *shape), np.float32)
        rewards, discounts, weights = rng.random((3, rows), np.float32)
        mask = random_mask(rng, rows, actions) if masked else None
        batch = {
            "obs": obs, "next_obs": next_obs, "actions": rng.integers(actions, size=rows), "next_mask": mask,
            "rewards": 6 * rewards - 3, "discounts": discounts, "terminated": rng.random(rows) < 0.3,
            "weights": weights if weighted else None,
        }  # fmt: skip
        update_both(native, reference, batch, settings)
        if update == 4:
            native.update_target(), reference.update_target()
    compare_states(native, reference)
    values = reference.network(torch.from_numpy(obs)).detach().numpy()
    values = np.where(mask if masked else True, values, -np.inf)
    assert_allclose(values[np.arange(rows), act(native, obs, mask, steps=10**6)[0]], values.max(1), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber"])
@budget(max_examples=12)
@given(shared_settings, shapes, batch_sizes, st.tuples(*[st.booleans()] * 4))
def test_dqn_updates_match_torchs(simd, loss, shared, shape, rows, options):
    double, dueling, masked, weighted = options
    compare_dqn(
        DQNSettings(**shared, loss=loss, double=double, dueling=dueling), shape, rows, masked, weighted
    )


def test_layers_wider_than_a_cache_block_match_torchs(simd):
    settings = DQNSettings(hidden=(261, 300), activation="tanh", adam_eps=1e-2)
    compare_dqn(settings, (3, 91), 70, masked=False, weighted=False)


def test_more_candidates_than_a_chunk_match_torchs(simd):
    settings = DQNSettings(architecture="candidates", hidden=(8,), activation="tanh", adam_eps=0.1)
    compare_dqn(settings, (300, 8), 3, masked=True, weighted=False)


@pytest.mark.parametrize("kind", [PPOSettings, A2CSettings])
@pytest.mark.parametrize("head", ["categorical", "masked", "gaussian"])
@budget(max_examples=6)
@given(shared_settings, shapes, batch_sizes, st.sampled_from([0, 0.1]))
def test_policy_gradient_updates_match_torchs(simd, kind, head, shared, shape, rows, entropy_coef):
    settings = kind(**shared, entropy_coef=entropy_coef, log_std=-0.3, value_coef=0.7)
    count, rng = shape[0], np.random.default_rng(settings.seed)
    action_space = spaces.Discrete(count)
    if head == "gaussian":
        settings, action_space = replace(settings, architecture="mlp"), spaces.Box(-1, 1, (count,))
    native, reference = both(settings, spaces.Box(-1, 1, shape), action_space)
    for _ in range(10):
        obs = rng.standard_normal((rows, *shape), np.float32)
        mask = random_mask(rng, rows, count) if head == "masked" else None
        actions, log_probs = act(native, obs, mask, dims=count if head == "gaussian" else None)
        with torch.no_grad():
            outputs, expected_values = reference.network(torch.from_numpy(obs))
            if head == "gaussian":
                normal = torch.distributions.Normal(outputs, reference.extras["log_std"].exp())
                expected = normal.log_prob(torch.from_numpy(actions)).sum(1)
            else:
                logits = outputs if mask is None else outputs.where(torch.from_numpy(mask), -torch.inf)
                expected = logits.log_softmax(1)[np.arange(rows), actions]
        assert_allclose([log_probs, values_of(native, obs)], [expected, expected_values[:, 0]], atol=3e-4)
        advantages, returns, shift = rng.standard_normal((3, rows), np.float32)
        shift = np.where(abs(shift) < 0.7, 0.1, 0.5) * shift  # on both sides of the clip, and never on it
        batch = {"obs": obs, "mask": mask, "actions": actions, "advantages": advantages, "returns": returns}
        batch["log_probs"] = log_probs + shift.astype(np.float32)
        update_both(native, reference, batch, settings)
    compare_states(native, reference)


def identity(tanh):
    return MLP([(np.eye(1), np.zeros(1))] * 2, tanh)


@pytest.mark.parametrize("rows", [1, 100_001])
def test_the_activations(simd, rows):
    x = np.float32([[np.nan, 1e-20, -1e30, 3e38, 0, 1e-3, *np.linspace(-12, 12, rows)]]).T
    parts = np.split(x, len(x)) if rows == 1 else [x]
    for tanh, expected in ((True, np.tanh(x.astype(float))), (False, np.maximum(x, 0))):
        assert_allclose(np.concatenate([identity(tanh).forward(part) for part in parts]), expected, rtol=4e-7)


def test_an_mlp_pickles_and_takes_any_layout_and_no_rows():
    mlp = pickle.loads(pickle.dumps(MLP([([[1, 2], [3, 4], [5, 6]], [0, 0, 1])], False)))
    assert mlp.forward(np.uint8([[1, 0], [1, 1]]).T).tolist() == [[3, 7, 12], [2, 4, 7]]
    assert mlp.forward(np.zeros((0, 2))).shape == (0, 3)
    with pytest.raises(ValueError, match="rows must hold 2 numbers each"):
        mlp.forward(np.zeros(3))
    with pytest.raises(ValueError, match=r"layer 1 must have shape \(outputs, 2\), got \(3, 3\)"):
        MLP([(np.eye(2), np.zeros(2)), (np.eye(3), np.zeros(3))], False)


def dqn_batch(rows=4, **changes):
    obs, ones = np.ones((rows, 6), np.float32), np.ones(rows, np.float32)
    fields = {"obs": obs, "next_obs": obs, "actions": np.ones(rows, int), "rewards": ones, "discounts": ones}
    return fields | {"terminated": np.zeros(rows, bool)} | changes


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"actions": np.array([0, 1, -1, 0])}, ValueError, r"actions must hold integers in \[0, 1\], got -1"),
        ({"obs": np.full((4, 6), np.nan, np.float32)}, FloatingPointError, "no longer finite"),
        ({"next_obs": np.full((4, 6), np.nan, np.float32)}, FloatingPointError, "no longer finite"),
        ({"rewards": np.full(4, 1e30, np.float32)}, FloatingPointError, "no longer finite"),
    ],
)
def test_a_refused_update_changes_nothing(simd, changes, error, message):
    learner = learner_for(DQNSettings(learner="native"), BOX, spaces.Discrete(2))
    before = pickle.dumps(learner.state())
    with pytest.raises(error, match=message):
        learn(learner, dqn_batch(**changes), 0.1)
    assert pickle.dumps(learner.state()) == before
    assert np.float32(1e-38) / np.float32(100) > 0  # the floating-point mode is as it was


def test_adams_moments_skip_the_denormals_and_the_caller_keeps_them(simd):
    learner = learner_for(DQNSettings(learner="native", hidden=(), adam_eps=1e-60), BOX, spaces.Discrete(2))
    learn(learner, dqn_batch(), 1e-3)
    for _ in range(900):
        learn(learner, dqn_batch(obs=np.zeros((4, 6), np.float32)), 1e-3)
    mean = abs(learner.optimizer.mean)
    assert not ((mean > 0) & (mean < np.finfo(np.float32).tiny)).any()
    assert np.isfinite(learner.optimizer.weights).all()
    assert np.float32(1e-38) / np.float32(100) > 0


def test_gaussian_actions_have_the_mean_and_std_of_the_policy():
    learner = learner_for(PPOSettings(learner="native", hidden=()), BOX, spaces.Box(-1, 1, (2,)))
    learner.weights["scores.0.bias"][:], learner.weights["log_std"][:] = [3, -1], np.log([0.5, 2])
    noise = (act(learner, np.zeros((40_000, 6), np.float32), dims=2)[0] - [3, -1]) / [0.5, 2]
    assert_allclose(
        np.quantile(noise, [0.0228, 0.1587, 0.5, 0.8413], axis=0).T, [[-2, -1, 0, 1]] * 2, atol=0.05
    )
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.02
