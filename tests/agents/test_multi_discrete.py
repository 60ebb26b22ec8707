"""MultiDiscrete actions for PPO and A2C."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.distributions import Categorical

from fastrl._core.algorithms.batch import Batch
from fastrl.agents import Policy, SACSettings, train
from fastrl.envs import NumbaVectorEnv
from tests.agents.envs import Bandit, Dials
from tests.agents.files import weights_of
from tests.agents.helpers import LEARNERS, learner_for, quick

pytestmark = pytest.mark.usefixtures("no_plots")
each_learner = pytest.mark.parametrize("learner", LEARNERS)
COUNTS = [3, 1, 4, 2]
GRID = spaces.MultiDiscrete([[3, 1], [4, 2]], np.int16, start=[[-1, 5], [10, 0]])
GOALS = np.int16([[[-1, 5], [13, 1]], [[1, 5], [11, 0]]])


@each_learner
@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
def test_sampling_and_updates_match_a_product_of_torchs_categoricals(algorithm, learner):
    settings = quick(algorithm, learner=learner, init="uniform", entropy_coef=0.1, adam_eps=0.01)
    ours = learner_for(settings, spaces.Box(-1, 1, (5,)), spaces.MultiDiscrete(COUNTS))
    network, rng = ours.policy().to_module(), np.random.default_rng(0)
    optimizer = torch.optim.Adam(network.parameters(), 0.01, eps=0.01)
    for rows in [7, 150, 3000]:
        obs = rng.standard_normal((rows, 5), np.float32)
        mask = np.hstack([rng.permuted(np.tile(np.arange(n) < 2, (rows, 1)), axis=1) for n in COUNTS])
        actions, (log_probs, values) = np.zeros((rows, 4), np.int64), np.zeros((2, rows), np.float32)
        ours.kernel.call(
            "act", Batch(obs=obs, mask=mask, actions=actions, log_probs=log_probs, values=values)
        )
        logits, values = network(torch.from_numpy(obs))
        logits = logits.masked_fill(~torch.from_numpy(mask), -torch.inf)
        parts = [Categorical(logits=part) for part in logits.split(COUNTS, 1)]
        expected = sum(part.log_prob(torch.from_numpy(actions[:, k])) for k, part in enumerate(parts))
        assert_allclose(log_probs, expected.detach(), atol=1e-4)
        shares = np.bincount(actions[:, 2], minlength=4) / rows
        assert_allclose(shares, parts[2].probs.detach().mean(0), atol=2 / rows**0.5)

        advantages, returns, shift = rng.standard_normal((3, rows), np.float32)
        old = log_probs + np.where(abs(shift) < 0.7, 0.1, 0.5).astype(np.float32) * shift
        batch = Batch(
            obs=obs, mask=mask, actions=actions, log_probs=old, advantages=advantages, returns=returns
        )
        reported = ours.kernel.call("learn", batch, 0.01)
        ratio, advantages = (expected - torch.from_numpy(old)).exp(), torch.from_numpy(advantages)
        clipped = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        policy_loss = -(clipped if algorithm == "ppo" else expected * advantages).mean()
        value_loss = (values[:, 0] - torch.from_numpy(returns)).square().mean()
        entropy = sum(part.entropy() for part in parts).mean()
        kl, outside = (ratio - 1 - ratio.log()).mean(), ((ratio - 1).abs() > 0.2).float().mean()
        metrics = policy_loss, value_loss, entropy, kl, outside * (algorithm == "ppo")
        assert_allclose(reported[:5], [x.item() for x in metrics], atol=1e-4)
        optimizer.zero_grad()
        (policy_loss + 0.5 * value_loss - 0.1 * entropy).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        for name, weight in weights_of(ours.policy()).items():
            assert_allclose(weight, network.state_dict()[name], atol=1e-5)


class ActorCritic(nn.Linear):
    def forward(self, obs):
        return super().forward(obs).split([sum(COUNTS), 1], 1)


@pytest.mark.parametrize("learner", [*LEARNERS, "module"])
def test_a_saved_policy_gives_actions_in_the_shape_dtype_and_range_of_the_space(learner, tmp_path):
    def network():
        return ActorCritic(2, sum(COUNTS) + 1) if learner == "module" else None

    env = Bandit(spaces.Discrete(2), GRID, lambda obs, action: float((action == GOALS[obs]).sum()))
    settings = quick("ppo", steps=640, learning_rate=0.05, learner=learner.replace("module", "auto"))
    assert train(env, settings, network=network(), out=tmp_path).eval_return == 4
    policy = Policy.load(tmp_path, network=network())
    assert_array_equal(policy.act([0, 1]), GOALS, strict=True)
    assert_array_equal(policy.act(1), GOALS[1], strict=True)


@pytest.mark.parametrize("form", [tuple, np.concatenate])
@pytest.mark.parametrize("vector", [False, True])
def test_masks_are_joined_or_as_gymnasium_samples_with_them(form, vector):
    result = train(SyncVectorEnv([lambda: Dials(form)] * 2) if vector else Dials(form), quick("a2c"))
    assert result.eval_return == 1
    act, mask = result.policy.act, form([np.int8([1, 0, 0]), np.int8([0, 1])])
    assert act([1.0], mask).tolist() == act([[1.0], [1.0]], [mask, mask])[1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="must allow at least one action"):
        act([1.0], [1, 1, 1, 0, 0])
    with pytest.raises(ValueError, match=r"action_mask must have shape \(5,\)"):
        act([1.0], form([np.ones(3, bool)]))


def test_a_mask_must_allow_an_action_of_each_entry():
    with pytest.raises(ValueError, match="allows none"):
        train(Dials(second=(0, 0)), quick("a2c"))


def test_a_compiled_environment_gets_every_entry():
    def step(state, action, rng):
        return float(action[0] - action[1]), True

    space = spaces.MultiDiscrete([3, 4], start=[5, -2])
    envs = NumbaVectorEnv(
        lambda state, rng: None, step, 4, observation_space=spaces.Box(0, 1, (1,)), action_space=space
    )
    assert train(envs, quick("a2c", steps=2000)).eval_return == 7 + 2


@pytest.mark.parametrize("settings", [quick("dqn"), SACSettings()])
def test_other_algorithms_name_those_that_fit(settings):
    with pytest.raises(ValueError, match=r"action space is MultiDiscrete\(\[3 2\]\)\. Use PPO or A2C"):
        train(Dials(), settings)
