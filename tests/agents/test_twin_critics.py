"""SAC and TD3: the torch learner against the papers' equations, and the native one against that."""

import copy
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from fastrl._core.algorithms.batch import Batch
from fastrl._core.algorithms.twin_critics import update_noise
from fastrl.agents import Policy, SACSettings, TD3Settings, train
from tests.agents.envs import Bandit
from tests.agents.helpers import LEARNERS, act, learner_for, quick
from tests.agents.test_native import batch_sizes, both, compare_states, widths

each_algorithm = pytest.mark.parametrize("algorithm", ["sac", "td3"])
each_learner = pytest.mark.parametrize("learner", LEARNERS)
UNIT = spaces.Box(-1, 1, (1,))


def random_batch(rng, rows, features, dims, weighted=False):
    obs, next_obs = rng.standard_normal((2, rows, features), np.float32)
    rewards, discounts, weights = rng.random((3, rows), np.float32)
    return {
        "obs": obs, "next_obs": next_obs, "actions": rng.uniform(-1, 1, (rows, dims)).astype(np.float32),
        "rewards": 6 * rewards - 3, "discounts": discounts, "terminated": rng.random(rows) < 0.3,
        "weights": weights if weighted else None,
    }  # fmt: skip


def learn(learner, fields, learning_rate=0.01):
    """The metrics, and then any TD errors."""
    td_errors = None if fields["weights"] is None else np.zeros_like(fields["weights"])
    metrics = learner.kernel.call("learn", Batch(**fields, td_errors=td_errors), learning_rate)
    return [*metrics[:5], *([] if td_errors is None else td_errors)]


def flat(tensors):
    return np.concatenate([np.ravel(x) for x in tensors])


def compare_learners(settings, features, dims, rows, weighted, updates=6):
    rng = np.random.default_rng(settings.seed)
    native, reference = both(settings, spaces.Box(-1, 1, (features,)), spaces.Box(-3, 5, (dims,)))
    for _ in range(updates):
        batch = random_batch(rng, rows, features, dims, weighted)
        assert learn(native, batch) == pytest.approx(learn(reference, batch), rel=2e-4, abs=2e-5)
        actor = dict(reference.network.named_parameters()) | reference.extras
        for ours, theirs in (
            (native.gradients.values(), [actor[name] for name in native.gradients]),
            (native.critic_gradients.values(), reference.critics.parameters()),
        ):
            ours, theirs = flat(ours), flat(torch.zeros_like(x) if x.grad is None else x.grad for x in theirs)
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * (np.linalg.norm(ours) + 1))
    compare_states(native, reference)


@pytest.mark.parametrize("kind", [SACSettings, TD3Settings])
@budget(max_examples=8)
@given(st.integers(0, 99), widths, widths, st.integers(1, 19), st.integers(1, 7), batch_sizes, st.data())
def test_native_gradients_match_torchs(simd, kind, seed, hidden, value_hidden, features, dims, rows, data):
    tanh, weighted, option = data.draw(st.tuples(*[st.booleans()] * 3))
    own = (
        {"learn_temperature": option, "temperature": 0.3}
        if kind is SACSettings
        else {"policy_delay": 1 + option}
    )
    settings = kind(
        seed=seed, hidden=hidden, value_hidden=value_hidden, activation="tanh" if tanh else "relu", tau=0.3,
        adam_eps=1e-2, **own,
    )  # fmt: skip
    compare_learners(settings, features, dims, rows, weighted)


def test_inputs_wider_than_a_cache_block_match_torchs(simd):
    settings = SACSettings(hidden=(270, 20), activation="tanh", adam_eps=1e-2)
    compare_learners(settings, 250, 53, 70, weighted=False, updates=2)


@pytest.mark.parametrize("kind", [SACSettings, TD3Settings])
def test_the_torch_losses_are_those_of_the_papers(kind):
    settings = kind(
        learner="torch", hidden=(8,), tau=0.25, **({} if kind is SACSettings else {"target_noise": 0.6})
    )
    learner = learner_for(settings, spaces.Box(-1, 1, (3,)), spaces.Box(0, 9, (2,)))
    noise = update_noise(learner.noise_key, 0, 9, 2)
    fields = random_batch(np.random.default_rng(0), 9, 3, 2, weighted=True)
    obs, next_obs, actions, rewards, discounts, terminated, weights = map(torch.tensor, fields.values())
    actor, critics = copy.deepcopy(learner.network), copy.deepcopy(learner.critics)

    def q(obs, actions):
        return torch.cat([mlp(torch.cat([obs, actions], 1)) for mlp in (critics.scores, critics.value)], 1)

    def soft_value(obs, noise):
        mean, log_std = actor(obs).double().chunk(2, 1)
        actions = (mean + log_std.exp() * noise).tanh()
        log_probs = (
            TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform()).log_prob(actions).sum(1)
        )
        return q(obs, actions.float()).amin(1) - log_probs, -log_probs.mean()

    if kind is SACSettings:
        next_values, _ = soft_value(next_obs, torch.tensor(noise[1]))
        values, entropy = soft_value(obs, torch.tensor(noise[0]))
        others = [entropy.item(), 1]
    else:
        smoothed = (actor(next_obs).tanh() + torch.tensor(0.6 * noise[1]).clamp(-0.5, 0.5)).clamp(-1, 1)
        next_values, values, others = q(next_obs, smoothed).amin(1), q(obs, actor(obs).tanh())[:, 0], [0, 0]
    errors = q(obs, actions) - (rewards + discounts * ~terminated * next_values)[:, None]
    losses = [(weights[:, None] * errors**2).mean(), -values.mean(), q(obs, actions).mean()]
    expected = [*(x.item() for x in losses), *others, *errors.abs().mean(1).tolist()]
    assert learn(learner, fields) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    parts = (learner.target_critics, critics, learner.critics)
    target, before, after = (flat(x.detach() for x in part.parameters()) for part in parts)
    assert_allclose(target, 0.75 * before + 0.25 * after, atol=1e-6)
    if kind is SACSettings:  # the entropy is above its target of -2, so the bonus shrinks
        assert learner.extras["log_temperature"].item() == pytest.approx(-0.01)


def test_each_row_and_update_draws_its_own_standard_normal_noise():
    noise = np.stack([update_noise(7, update, 5000, 2) for update in range(2)])
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    columns = np.moveaxis(noise, 2, -1).reshape(8, -1)
    columns = np.concatenate([columns[:, 1:], columns[:, :-1]])
    assert abs(np.corrcoef(columns) - np.eye(16)).max() < 0.06
    assert not np.array_equal(update_noise(8, 0, 5000, 2), noise[0])


@each_learner
def test_td3s_noise_follows_the_bounds_and_differs_between_environments(learner):
    box = spaces.Box(np.float32([0, -1]), np.float32([100, 1]))
    envs = gym.vector.SyncVectorEnv([lambda: Bandit(UNIT, box)] * 2, autoreset_mode="SameStep")
    settings = TD3Settings(
        steps=2000, learning_starts=0, train_every=10**6, hidden=(), learner=learner, evaluations=0
    )
    actor = nn.Linear(1, 2)
    nn.init.zeros_(actor.weight), nn.init.zeros_(actor.bias)
    train(envs, settings, start_from=actor, eval_env=Bandit(UNIT, box))
    first, second = (np.array(env.actions) for env in envs.envs)
    assert_allclose(first.mean(0), [50, 0], rtol=0.01, atol=0.01)
    assert_allclose([first.std(0), second.std(0)], [[5, 0.1]] * 2, rtol=0.1)
    assert abs(np.corrcoef(first.T, second.T) - np.eye(4)).max() < 0.1


@each_learner
def test_sac_explores_with_its_squashed_gaussian_after_uniform_actions(learner):
    learner = learner_for(SACSettings(learner=learner, hidden=(), learning_starts=5), UNIT, UNIT)
    learner.restore(learner.state() | {"network.scores.0.bias": np.float32([0.5, np.log(0.3)])})
    obs = np.zeros((4000, 1), np.float32)
    assert stats.kstest(act(learner, obs, steps=4, dims=1)[0][:, 0], "uniform", (-1, 2)).pvalue > 0.01
    assert (
        stats.kstest(np.arctanh(act(learner, obs, steps=5, dims=1)[0][:, 0]), "norm", (0.5, 0.3)).pvalue
        > 0.01
    )


def aiming(low=-1.0, high=1.0):
    """Pays for the action that stands at half the observation, between the bounds."""

    def pay(obs, action):
        return -10 * float((2 * (action[0] - low) / (high - low) - 1 - obs[0] / 2) ** 2)

    return Bandit(spaces.Box(-1, 1, (1,)), spaces.Box(low, high, (1,), np.float64), pay)


def aim(policy, low=-1.0, high=1.0):
    """The largest miss."""
    obs = np.float32([[-0.8], [0], [0.8]])
    return abs(2 * (policy.act(obs) - low) / (high - low) - 1 - obs / 2).max()


@each_algorithm
def test_the_units_of_the_actions_make_no_difference(algorithm):
    settings, boxes = quick(algorithm, steps=800), [(-1, 1), (-0.01, 0.01), (1e5, 9e5)]
    results = [train(aiming(*box), settings) for box in boxes]
    misses = [aim(result.policy, *box) for result, box in zip(results, boxes, strict=True)]
    assert misses[0] < 0.15
    assert misses == pytest.approx([misses[0]] * 3, abs=1e-3)
    if algorithm == "sac":
        assert [result.metrics[-1]["entropy"] for result in results] == pytest.approx([-1] * 3, abs=0.3)


@each_algorithm
@each_learner
def test_replay_options_combine_and_the_saved_policy_acts(algorithm, learner, tmp_path):
    options = {"prioritized": True, "n_step": 3, "share_observations": True, "learner": learner}
    result = train(aiming(2, 3), quick(algorithm, steps=900, train_every=3, **options), out=tmp_path)
    assert aim(Policy.load(tmp_path), 2, 3) == aim(pickle.loads(pickle.dumps(result.policy)), 2, 3) < 0.2


@each_algorithm
@pytest.mark.parametrize("architecture", ["mlp", "cnn"])
def test_stacked_pictures_beside_numbers_and_a_matrix_of_actions(algorithm, architecture):
    seen = spaces.Dict(picture=spaces.Box(0, 255, (4, 4), np.uint8), kind=spaces.Discrete(3))
    env = Bandit(seen, spaces.Box(0, 1, (2, 2)))
    policy = train(env, quick(algorithm, steps=40, architecture=architecture, frame_stack=2)).policy
    assert env.action_space.contains(policy.act(gym.wrappers.FrameStackObservation(env, 2).reset()[0]))


@each_algorithm
def test_a_users_actor_learns_and_a_policy_goes_on_as_module_or_start(algorithm, tmp_path):
    def make():
        torch.manual_seed(0)
        return nn.Sequential(
            nn.Linear(1, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 1 + (algorithm == "sac"))
        )

    train(aiming(), quick(algorithm, steps=600, train_every=2), network=make(), out=tmp_path)
    assert aim(Policy.load(tmp_path, network=make())) < 0.25
    policy, idle = train(aiming(0, 50), quick(algorithm)).policy, quick(algorithm, steps=1)
    for given_as in (
        {"start_from": policy},
        {"start_from": policy.to_module()},
        {"network": policy.to_module()},
    ):
        assert aim(train(aiming(0, 50), idle, **given_as).policy, 0, 50) == pytest.approx(
            aim(policy, 0, 50), abs=1e-5
        )


class Scaled(nn.Linear):
    def forward(self, obs):
        return super().forward(obs).tanh() * 2 + 1


@pytest.mark.parametrize(
    ("algorithm", "actions", "network", "message"),
    [
        ("sac", spaces.Discrete(2), None, r"SAC needs a Box .* is Discrete\(2\). Use DQN, PPO or A2C"),
        ("td3", spaces.Box(0, np.inf, (1,)), None, "TD3 needs a Box .* finite bounds, .* Use PPO or A2C"),
        ("sac", spaces.Box(-3.4e38, 3.4e38, (1,)), None, "SAC needs a Box of actions with finite bounds"),
        ("dqn", UNIT, None, "DQN needs Discrete actions, .* Use PPO, A2C, SAC or TD3"),
        (
            "sac",
            UNIT,
            nn.Linear(1, 1),
            r"means beside log standard deviations, in a tensor of shape \(2, 2\)",
        ),
        ("td3", UNIT, nn.Sequential(nn.Linear(1, 1), nn.Tanh()), "ends with a tanh of its own"),
        ("td3", UNIT, Scaled(1, 1), "ends with a tanh of its own"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_folder_is_made(algorithm, actions, network, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(Bandit(UNIT, actions), quick(algorithm), network=network, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@each_algorithm
@pytest.mark.parametrize(
    "learners", [("native",) * 2, ("torch",) * 2, ("native", "torch"), ("torch", "native")]
)
def test_a_run_resumes_exactly_and_on_either_learner(algorithm, learners, tmp_path):
    first, second = (quick(algorithm, steps=60, learner=name, num_envs=2, n_step=2) for name in learners)
    train("Pendulum-v1", replace(first, steps=46, eval_max_steps=1), out=tmp_path)
    resumed = train("Pendulum-v1", replace(second, eval_max_steps=1), out=tmp_path, resume=True)
    assert (resumed.steps, resumed.learner) == (60, second.learner)
    if first == second:
        whole, obs = train("Pendulum-v1", replace(first, eval_max_steps=1)), np.eye(3)
        assert_array_equal(resumed.policy.act(obs), whole.policy.act(obs))
        assert resumed.metrics[-1]["actor_loss"] == whole.metrics[-1]["actor_loss"]


@each_algorithm
def test_two_threads_give_the_same_weights(algorithm):
    settings = quick(algorithm, steps=40, hidden=(200, 200), batch_size=100, eval_max_steps=1)
    one, two = (train("Pendulum-v1", replace(settings, threads=n)).policy.act(np.eye(3)) for n in (1, 2))
    assert_array_equal(one, two)


@each_algorithm
@each_learner
@pytest.mark.parametrize("field", ["obs", "next_obs", "rewards"])
def test_a_refused_update_changes_nothing(algorithm, learner, field):
    learner = learner_for(quick(algorithm, learner=learner), UNIT, UNIT)
    batch, before = random_batch(np.random.default_rng(0), 8, 1, 1), pickle.dumps(learner.state())
    batch[field][:] = np.nan
    with pytest.raises(FloatingPointError, match="no longer finite"):
        learn(learner, batch)
    assert pickle.dumps(learner.state()) == before
