"""The torch learners against torch's optimiser and distributions, and both kinds on cases worked by hand."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.distributions import Categorical, Independent, Normal

from fastrl import ReplayBuffer
from fastrl.agents import A2CSettings, DQNSettings, PPOSettings
from fastrl.agents._nn.torch.adam import Optimizer
from tests.agents.helpers import LEARNERS, act, learn, learner_for, values_of

BOX = spaces.Box(-1, 1, (6,))
each_learner = pytest.mark.parametrize("learner", LEARNERS)


def step_and_compare(optimizer, parameters, loss, max_grad_norm, ours):
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(parameters, max_grad_norm)
    optimizer.step()
    for mine, expected in zip(ours, parameters, strict=True):
        assert_allclose(mine.detach(), expected.detach(), atol=1e-4)


@pytest.mark.parametrize("max_grad_norm", [0.1, 1000])
def test_a_step_is_clipping_and_then_adam(max_grad_norm):
    torch.manual_seed(0)
    theirs = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    ours = copy.deepcopy(theirs)
    optimizer = Optimizer(list(ours.parameters()), eps=1e-5, max_grad_norm=max_grad_norm)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    for x in torch.randn(120, 8, 3):
        optimizer.minimize(ours(x).square().sum(), 0.01)
        loss = theirs(x).square().sum()
        step_and_compare(reference, list(theirs.parameters()), loss, max_grad_norm, ours.parameters())


def test_a_loss_that_is_not_finite_changes_no_weight():
    weight = torch.ones(2, requires_grad=True)
    with pytest.raises(FloatingPointError, match="no longer finite"):
        Optimizer([weight], eps=1e-8, max_grad_norm=1).minimize((weight / 0).sum(), 0.1)
    assert weight.tolist() == [1, 1]


def test_the_dueling_head_centres_its_advantages():
    network = learner_for(DQNSettings(hidden=(), learner="torch"), BOX, spaces.Discrete(2)).network
    network.load_state_dict({"scores.0.weight": torch.zeros(3, 6), "scores.0.bias": torch.tensor([2, 4, 1])})
    assert network(torch.ones(1, 6)).tolist() == [[0, 2]]


def test_the_target_network_starts_equal_and_then_waits_for_its_update():
    learner = learner_for(DQNSettings(learner="torch"), BOX, spaces.Discrete(3))
    obs = torch.ones(1, 6)
    assert torch.equal(learner.target(obs), learner.network(obs))
    learner.optimizer.minimize(learner.network(obs).sum(), 0.1)
    assert not torch.equal(learner.target(obs), learner.network(obs))
    learner.update_target()
    assert torch.equal(learner.target(obs), learner.network(obs))


def set_linear(learner, network, scores):
    weights = {"weight": np.zeros((len(scores), 6), np.float32), "bias": np.float32(scores)}
    learner.restore(learner.state() | {f"{network}.scores.0.{name}": x for name, x in weights.items()})


def two_action_learner(**changes):
    """Online values [1, 5] and target values [10, 2] in every state."""
    settings = DQNSettings(hidden=(), dueling=False, loss="squared", **changes)
    learner = learner_for(settings, BOX, spaces.Discrete(2))
    for network, values in (("network", [1, 5]), ("target", [10, 2])):
        set_linear(learner, network, values)
    return learner


@pytest.mark.parametrize(
    ("double", "terminated", "truncated", "mask", "target"),
    [
        (True, False, False, [1, 1], 2.8),
        (True, False, True, [1, 1], 2.8),
        (True, True, False, [1, 1], 1),
        (True, False, False, [1, 0], 10),
        (False, False, False, [1, 1], 10),
        (False, False, False, [0, 1], 2.8),
    ],
)
@each_learner
def test_the_dqn_target(learner, double, terminated, truncated, mask, target):
    buffer = ReplayBuffer(1, BOX, spaces.Discrete(2), gamma=0.9, extra_fields={"next_mask": ((2,), "bool")})
    buffer.add(np.zeros(6), 0, 1, np.zeros(6), terminated, truncated, next_mask=mask)
    loss, *_ = learn(two_action_learner(learner=learner, double=double), buffer.sample(1)._asdict(), 0.1)
    assert loss == pytest.approx((target - 1) ** 2)


@each_learner
def test_importance_weights_scale_the_loss_and_not_the_td_errors(learner):
    """Both rows terminate with reward 3, and value their actions at 1 and 5."""
    obs, threes = np.zeros((2, 6), np.float32), np.float32([3, 3])
    batch = {
        "obs": obs,
        "next_obs": obs,
        "actions": np.array([0, 1]),
        "rewards": threes,
        "discounts": threes / 3,
    }
    batch |= {"terminated": np.ones(2, bool), "weights": np.float32([1, 0.25])}
    loss, _, _, *td_errors = learn(two_action_learner(learner=learner), batch, 0.1)
    assert (loss, td_errors) == ((4 + 1) / 2, [2, 2])


@each_learner
def test_exploration_is_uniform_over_the_allowed_actions(learner):
    learner = learner_for(DQNSettings(learner=learner, epsilon_end=0.5), BOX, spaces.Discrete(3))
    obs, mask = np.ones((6000, 6), np.float32), np.tile([True, False, True], (6000, 1))
    assert_allclose(np.bincount(act(learner, obs)[0]) / 6000, 1 / 3, atol=0.03)
    shares = np.bincount(act(learner, obs, mask, steps=10**6)[0], minlength=3) / 6000
    assert shares[1] == 0
    assert_allclose(np.sort(shares), [0, 0.25, 0.75], atol=0.03)


def distribution(network, log_std, obs, mask):
    scores, values = network(torch.from_numpy(obs))
    if log_std is not None:
        return Independent(Normal(scores, log_std.exp()), 1), values[:, 0]
    return Categorical(logits=scores.masked_fill(~torch.from_numpy(mask), -torch.inf)), values[:, 0]


@pytest.mark.parametrize("kind", [PPOSettings, A2CSettings])
@pytest.mark.parametrize("head", ["mlp", "candidates", "gaussian"])
def test_actor_critic_updates_match_torchs_distributions(kind, head):
    gaussian = head == "gaussian"
    architecture = "mlp" if gaussian else head
    settings = kind(hidden=(8,), entropy_coef=0.1, log_std=-0.5, architecture=architecture, learner="torch")
    action_space = spaces.Box(-1, 1, (2,)) if gaussian else spaces.Discrete(3)
    learner = learner_for(settings, spaces.Box(-1, 1, (3, 2)), action_space)
    network = copy.deepcopy(learner.network)
    log_std = torch.full((2,), -0.5, requires_grad=True) if gaussian else None
    parameters = [*network.parameters(), *([log_std] if gaussian else [])]
    optimizer = torch.optim.Adam(parameters, 0.01, eps=settings.adam_eps)
    rng = np.random.default_rng(0)
    for rows in [8, 40] * 5:  # a few rows act without torch, and more with it
        obs = rng.standard_normal((rows, 3, 2), np.float32)
        mask = None if gaussian else rng.permuted(np.tile([True, True, False], (rows, 1)), axis=1)
        actions, log_probs, acted_values = learner.act(obs, mask, 0)
        policy, values = distribution(network, log_std, obs, mask)
        expected = policy.log_prob(torch.from_numpy(actions))
        assert_allclose(log_probs, expected.detach(), atol=1e-4)
        assert_allclose([acted_values, values_of(learner, obs)], [values.detach()] * 2, atol=1e-4)

        advantages, returns, shift = rng.standard_normal((3, rows), np.float32)
        old = log_probs + 0.3 * shift
        batch = {"obs": obs, "mask": mask, "actions": actions, "log_probs": old, "returns": returns}
        reported = learn(learner, batch | {"advantages": advantages}, 0.01)
        ratio, advantages = (expected - torch.from_numpy(old)).exp(), torch.from_numpy(advantages)
        clipped = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        policy_loss = -(clipped if kind is PPOSettings else expected * advantages).mean()
        value_loss, entropy = (values - torch.from_numpy(returns)).square().mean(), policy.entropy().mean()
        assert_allclose(reported, [x.item() for x in (policy_loss, value_loss, entropy)], atol=1e-4)
        loss = policy_loss + 0.5 * value_loss - 0.1 * entropy
        ours = [*learner.network.parameters(), *learner.extras.values()]
        step_and_compare(optimizer, parameters, loss, 0.5, ours)


@each_learner
def test_sampled_actions_follow_the_masked_softmax(learner):
    learner = learner_for(PPOSettings(hidden=(), learner=learner), BOX, spaces.Discrete(3))
    set_linear(learner, "network", np.log([1, 100, 3]))
    actions, _ = act(learner, np.zeros((8000, 6), np.float32), np.tile([True, False, True], (8000, 1)))
    assert_array_equal(np.unique(actions), [0, 2])
    assert np.mean(actions == 2) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("architecture", ["mlp", "candidates"])
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": DQNSettings},
        {"kind": DQNSettings, "dueling": False},
        {"kind": PPOSettings, "value_hidden": (3,)},
    ],
)
def test_a_policy_chooses_as_its_torch_network_does(architecture, settings):
    settings = dict(settings)
    settings = settings.pop("kind")(architecture=architecture, init="uniform", learner="torch", **settings)
    learner = learner_for(settings, spaces.Box(-1, 1, (4, 3)), spaces.Discrete(4))
    obs = 5 * np.random.default_rng(0).standard_normal((200, 4, 3), np.float32)
    output = learner.network(torch.from_numpy(obs))
    scores = output[0] if isinstance(settings, PPOSettings) else output
    assert_array_equal(learner.policy().act(obs), scores.argmax(1))
