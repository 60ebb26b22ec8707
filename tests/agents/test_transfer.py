"""Weights on their way between policies, torch modules and the learners."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from torch import nn

from fastrl import RingBuffer
from fastrl.agents import Policy, train
from tests.agents.envs import Bandit
from tests.agents.files import weights_of
from tests.agents.helpers import LEARNERS, quick
from tests.agents.probes import untrained_policy
from tests.agents.torch_defaults import each_torch_default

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


def constant(value):
    layers = perceptron(1, nn.Tanh)
    nn.init.zeros_(layers[-1].weight)
    nn.init.constant_(layers[-1].bias, value)
    return layers


class Parts(nn.Module):
    """Layers in the order given. `forward` takes them and the observations."""

    def __init__(self, forward=None, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, obs):
        return self.function(self, obs)


def first_action(start_from):
    env = Bandit(spaces.Box(-1, 1, (4,)), spaces.Box(-1, 1, (1,)))
    return train(env, quick("ppo", **STILL), start_from=start_from).policy.act(np.zeros(4)).item()


@pytest.mark.parametrize(
    "source",
    [
        lambda: Parts(lambda m, x: (m.actor(x), m.critic(x)), critic=constant(0.9), actor=constant(0.25)),
        lambda: Parts(v_net=constant(0.9), mu=constant(0.25)),
        lambda: nn.ModuleDict({"head": constant(0.9), "pi": constant(0.25)}),
        lambda: Parts(actor_critic=Parts(critic=constant(0.9), actor=constant(0.25))),
        lambda: Parts(lambda m, x: (m.a(x), m.b(x)), a=constant(0.25), b=constant(0.9)),
    ],
)
def test_names_or_forward_tell_the_actor_from_a_critic_of_its_shapes(source):
    assert first_action(source()) == 0.25


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: (m.b(x), m.a(x)), r"its forward gives \[0.25\] where they give \[0.89"),
        (lambda m, x: (m.a(x).tanh(), m.b(x)), "must compute what its layers do"),
        (None, r"must show which layers are the critic's.*nn.ModuleList\(\[actor, critic\]\)"),
    ],
)
def test_a_module_that_might_play_otherwise_is_refused(forward, message):
    with pytest.raises(ValueError, match=message):
        first_action(Parts(forward, a=constant(0.9), b=constant(0.25)))


def test_an_activation_in_forward_must_be_that_of_the_settings():
    module = Parts(lambda m, x: m.b(m.a(x).tanh()).softmax(1), a=nn.Linear(4, 16), b=nn.Linear(16, 2))
    obs = torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
    with pytest.raises(ValueError, match="must compute what its layers do"):
        train("CartPole-v1", quick("dqn", dueling=False, **STILL), start_from=module)
    settings = quick("dqn", dueling=False, activation="tanh", **STILL)
    assert_array_equal(
        train("CartPole-v1", settings, start_from=module).policy.act(obs), module(obs).argmax(1)
    )


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.weight_norm])
def test_a_reparametrised_layer_gives_the_weight_that_it_computes(norm):
    module, obs = perceptron(), torch.ones(1, 4)
    norm(module[1])
    policy = train("CartPole-v1", quick("dqn", dueling=False, **STILL), start_from=module).policy
    assert module.training
    assert_allclose(policy.to_module()(obs).detach(), module.eval()(obs).detach(), rtol=1e-5)


def every_network():
    for architecture in ("mlp", "candidates", "cnn"):
        yield pytest.param(
            "dqn", architecture, {"dueling": False}, spaces.Discrete(4), id=f"q-{architecture}"
        )
        yield pytest.param("dqn", architecture, {}, spaces.Discrete(4), id=f"dueling-{architecture}")
        yield pytest.param("ppo", architecture, {}, spaces.Discrete(4), id=f"categorical-{architecture}")
        if architecture != "candidates":
            yield pytest.param(
                "ppo", architecture, {}, spaces.Box(-1, 1, (2,)), id=f"gaussian-{architecture}"
            )


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize(("algorithm", "architecture", "changes", "actions"), list(every_network()))
def test_a_policys_module_is_an_ordinary_one(algorithm, architecture, changes, actions):
    def outputs(output):
        return torch.cat(output, 1).detach() if algorithm == "ppo" else output.detach()

    settings = quick(algorithm, architecture=architecture, hidden=(16, 16), init="uniform", **changes)
    policy = untrained_policy(settings, spaces.Box(-1, 1, (4, 3)), actions)
    module, obs = policy.to_module(), torch.randn(5, 4, 3, generator=torch.Generator().manual_seed(0))
    expected = outputs(module(obs))
    assert expected.all()
    exported = torch.export.export(module, (obs[:2],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    zeros = {name: torch.zeros_like(x) for name, x in module.state_dict().items()}
    assert not outputs(torch.func.functional_call(module, zeros, (obs,))).any()
    for form in (torch.jit.script(policy.to_module()), exported.module()):
        assert_allclose(outputs(form(obs)), expected, atol=1e-6)
        form.load_state_dict(zeros)
        assert not outputs(form(obs)).any()
    module = policy.to_module()
    module.load_state_dict(zeros, assign=True)
    assert not outputs(module(obs)).any()


@each_torch_default
@pytest.mark.parametrize(
    ("algorithm", "architecture", "actions"),
    [
        ("dqn", "mlp", spaces.Discrete(4)),
        ("dqn", "cnn", spaces.Discrete(4)),
        ("a2c", "candidates", spaces.Discrete(4)),
        ("ppo", "mlp", spaces.Box(-1, 1, (2,))),
    ],
)
def test_torchs_defaults_do_not_change_a_run(default, algorithm, architecture, actions, tmp_path):
    def run(out):
        env = Bandit(spaces.Box(-1, 1, (4, 3)), actions, lambda _, action: float(np.sum(action)))
        settings = {"architecture": architecture, "learner": "torch"}
        train(env, quick(algorithm, steps=40, **settings), out=out)
        policy = train(env, quick(algorithm, steps=48, **settings), out=out, resume=True).policy
        again = train(env, quick(algorithm, **STILL, **settings), start_from=policy.to_module()).policy
        return weights_of(again), Policy.load(out).act(obs)

    obs = torch.ones(2, 4, 3)
    expected = run(tmp_path / "plain")
    with default():
        assert_equal(run(tmp_path / "other"), expected)


@each_torch_default
def test_torchs_defaults_do_not_change_a_buffers_tensors(default, tmp_path):
    with default():
        buffer = RingBuffer(2, {"x": ((), "float32")}, device="cpu")
        buffer.add(1.5)
        buffer.save(tmp_path / "buffer.npz")
        x = buffer.sample(1).x
    assert (x.dtype, x.device.type, x.tolist()) == (torch.float32, "cpu", [1.5])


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
