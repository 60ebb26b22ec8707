"""Weights on their way between policies, torch modules and the learners."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from torch import nn

from fastrl.agents import Policy, train
from tests.agents.envs import Bandit
from tests.agents.files import weights_of
from tests.agents.helpers import LEARNERS, quick

pytestmark = pytest.mark.usefixtures("no_plots")

STILL = {"steps": 1, "learning_rate": 1e-30}  # settings that leave the first weights as they are


def perceptron(outputs=2, activation=nn.ReLU, width=16):
    return nn.Sequential(nn.Flatten(), nn.Linear(4, width), activation(), nn.Linear(width, outputs))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_modules_weights_go_into_a_learner_and_come_out_again(learner):
    module, obs = perceptron(), 3 * torch.randn(50, 4, generator=torch.Generator().manual_seed(0))
    settings = quick("dqn", dueling=False, learner=learner, **STILL)
    policy = train("CartPole-v1", settings, start_from=module).policy
    assert_array_equal(policy.act(obs), module(obs).argmax(1))
    assert torch.equal(policy.to_module()(obs), module(obs))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("as_module", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "architecture", "actions"),
    [("dqn", "candidates", spaces.Discrete(4)), ("a2c", "mlp", spaces.Box(-9, 9, (2,)))],
)
def test_a_run_starts_from_the_weights_of_another(learner, as_module, algorithm, architecture, actions):
    env = Bandit(spaces.Box(-1, 1, (4, 3)), actions, lambda _, action: float(np.sum(action)))
    first = train(env, quick(algorithm, steps=48, architecture=architecture, learner="native")).policy
    settings = quick(algorithm, seed=1, architecture=architecture, learner=learner, **STILL)
    second = train(env, settings, start_from=first.to_module() if as_module else first).policy
    assert_equal(weights_of(second), weights_of(first))


def test_a_policys_module_is_a_copy_that_torch_can_train_further(tmp_path):
    policy = train("Pendulum-v1", quick("ppo", steps=64, eval_max_steps=1, learner="native")).policy
    module, obs = policy.to_module(), np.float32([[1, 0, 0.5]])
    action = policy.act(obs)
    assert_allclose(module(torch.from_numpy(obs))[0].detach(), action, atol=1e-6)
    further = train("Pendulum-v1", quick("ppo", steps=64, eval_max_steps=1), network=module, out=tmp_path)
    assert policy.act(obs) == action != further.policy.act(obs)
    assert_equal(Policy.load(tmp_path, network=policy.to_module()).act(obs), further.policy.act(obs))
    assert_allclose(further.policy.to_module()(torch.from_numpy(obs))[0].detach(), further.policy.act(obs))


def test_an_actor_and_a_critic_go_in_side_by_side():
    actor, critic = perceptron(2, nn.Tanh), perceptron(1, nn.Tanh)
    policy = train("CartPole-v1", quick("ppo", **STILL), start_from=nn.ModuleList([actor, critic])).policy
    obs = torch.ones(1, 4)
    assert_equal([x.tolist() for x in policy.to_module()(obs)], [actor(obs).tolist(), critic(obs).tolist()])


def broken():
    module = perceptron()
    nn.init.constant_(module[1].bias, torch.nan)
    return module


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda: "policy.safetensors", {}, "start_from must be a Policy or a torch.nn.Module, got 'policy"),
        (lambda: nn.Linear(4, 2), {}, "start_from must have 2 layers with weights, got 1"),
        (lambda: perceptron(width=8), {}, r"scores.0.weight has shape \(16, 4\), got \(8, 4\)"),
        (lambda: perceptron(activation=nn.Tanh), {}, "must have the activation 'relu', got 'tanh'"),
        (lambda: perceptron(activation=nn.GELU), {}, "linear layers and ReLU or Tanh, got GELU"),
        (broken, {}, "scores.0.bias must hold finite numbers"),
        (lambda: train("CartPole-v1", quick("dqn", steps=1)).policy, {}, "must have a q head, got dueling"),
        (perceptron, {"network": perceptron()}, "start_from must be None beside network"),
    ],
)
def test_weights_that_do_not_fit_are_refused(source, options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        train(
            "CartPole-v1", quick("dqn", dueling=False), start_from=source(), out=tmp_path / "run", **options
        )
    assert not (tmp_path / "run").exists()
