"""A user's own torch module: what trains in a plain torch loop trains, saves and loads."""

import copy
import json
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from safetensors.numpy import load_file, save_file
from torch import nn
from torch.nn.utils import parametrizations
from torch.overrides import TorchFunctionMode

from fastrl import q_targets
from fastrl._core.tensors import to_tensor
from fastrl.agents import Policy, train
from tests.agents import torch_defaults
from tests.agents.envs import Bandit
from tests.agents.files import STATE, metadata_of, rewrite, weights_of
from tests.agents.helpers import ALGORITHMS, learner_for, quick

pytestmark = pytest.mark.usefixtures("no_plots")

OBSERVATIONS, ACTIONS = spaces.Box(-1, 1, (4,)), spaces.Discrete(2)
OBS = np.random.default_rng(0).uniform(-1, 1, (32, 4)).astype(np.float32)
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def bandit(actions=ACTIONS):
    return Bandit(OBSERVATIONS, actions, lambda obs, action: float(obs[0] * np.sum(action)))


class Net(nn.Module):
    """`layers` between a first layer and the heads that an algorithm needs."""

    def __init__(self, algorithm, *layers):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), *layers, nn.Tanh())
        self.actor = nn.Linear(8, 2)
        self.critic = None if algorithm == "dqn" else nn.Linear(8, 1)

    def forward(self, obs):
        features = self.body(obs)
        if self.critic is None:
            return self.actor(features)
        else:  # TorchScript compiles only the branch that is taken
            return self.actor(features), self.critic(features)


def state_of(module):
    return {name: x.detach().double().numpy().copy() for name, x in module.state_dict().items()}


def modes_of(module):
    return [part.training for part in module.modules()]


@pytest.mark.parametrize("actions", [ACTIONS, spaces.Box(-1, 1, (2,))])
@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.Dropout(0.3),
        lambda: nn.BatchNorm1d(8),
        nn.RReLU,
        lambda: nn.utils.spectral_norm(nn.Linear(8, 8)),
    ],
)
def test_every_ratio_of_the_first_minibatch_is_1(layer, actions):
    """The advantages have mean 0, and so then has the policy loss."""
    settings = quick("ppo", steps=192, epochs=1, batch_size=64)
    metrics = train(bandit(actions), settings, network=Net("ppo", layer())).metrics
    assert_allclose([row["policy_loss"] for row in metrics], [0, 0, 0], atol=1e-5)


def test_ppo_takes_its_gradient_through_dropout():
    network = Net("ppo", nn.Dropout(1.0))
    before = state_of(network)
    train(bandit(), quick("ppo", steps=64), network=network)
    assert_array_equal(state_of(network)["body.0.weight"], before["body.0.weight"])
    assert (state_of(network)["actor.bias"] != before["actor.bias"]).all()


@each_algorithm
def test_modes_stay_as_the_owner_set_them(algorithm):
    network = Net(algorithm, frozen := nn.BatchNorm1d(8).eval(), learning := nn.BatchNorm1d(8))
    modes, seen = modes_of(network), []
    settings = quick(algorithm, steps=64, evaluations=2, eval_episodes=1)
    train(bandit(), settings, network=network, on_progress=lambda _: seen.append(modes_of(network)))
    assert [*seen, modes_of(network)] == [modes] * (len(seen) + 1)
    assert (frozen.num_batches_tracked, learning.num_batches_tracked) == (0, 8)
    assert not frozen.running_mean.any()
    assert learning.running_mean.all()


def test_layers_can_be_frozen_and_thawed_during_a_run(tmp_path):
    def make():
        network = Net("a2c", nn.BatchNorm1d(8))
        network.actor.requires_grad_(False)
        return network

    def swap(row):
        if row["steps"] == 32:
            network.body.eval().requires_grad_(False)
            network.actor.requires_grad_(True)
            halfway.update(state_of(network))

    network, halfway = make(), {}
    train(bandit(), quick("a2c", steps=64), network=network, on_progress=swap, out=tmp_path)
    moved = {name.split(".")[0] for name, x in state_of(network).items() if (x != halfway[name]).any()}
    assert moved == {"actor", "critic"}
    assert train(bandit(), quick("a2c", steps=72), network=make(), out=tmp_path, resume=True).steps == 72


def test_a_module_that_overrides_train_is_told_when_it_acts():
    class Noisy(nn.Module):
        noise = 1.0

        def train(self, mode=True):
            self.noise = float(mode)
            return super().train(mode)

        def forward(self, x):
            seen.add((torch.is_grad_enabled(), self.noise))
            return x

    seen = set()
    train(bandit(), quick("ppo", steps=64), network=Net("ppo", Noisy()))
    assert seen == {(True, 1), (False, 0)}


@pytest.mark.parametrize(
    "settings",
    [
        quick("ppo", steps=33, batch_size=16),
        quick("ppo", steps=65),
        quick("a2c", steps=5, rollout_steps=1),
        quick("dqn", steps=48, batch_size=1),
    ],
)
def test_batch_norm_takes_a_batch_of_one_row(settings):
    network = Net(settings.algorithm, nn.BatchNorm1d(8))
    before = state_of(network)
    result = train(bandit(), settings, network=network)
    assert result.steps == settings.steps
    assert (state_of(network)["body.0.weight"] != before["body.0.weight"]).any()
    assert result.policy.act(OBS[0]) == result.policy.act(OBS)[0]


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_outputs_may_be_squeezed(algorithm):
    class Squeezing(Net):
        def forward(self, obs):
            output = super().forward(obs)
            return output.squeeze() if algorithm == "dqn" else [x.squeeze() for x in output]

    plain, squeezing = Net(algorithm), Squeezing(algorithm)
    squeezing.load_state_dict(plain.state_dict())
    for network in (plain, squeezing):
        train(bandit(), quick(algorithm, steps=65), network=network)
    assert_equal(state_of(squeezing), state_of(plain))


@each_algorithm
def test_zero_grad_changes_nothing(algorithm):
    plain = Net(algorithm)
    before, zeroing = state_of(plain), copy.deepcopy(plain)
    zeroing.register_forward_pre_hook(lambda module, _: module.zero_grad())
    train(bandit(), quick(algorithm, steps=64), network=plain)
    train(bandit(), quick(algorithm, steps=64), network=zeroing, on_progress=lambda _: zeroing.zero_grad())
    assert_equal(state_of(zeroing), state_of(plain))
    assert (state_of(plain)["actor.weight"] != before["actor.weight"]).any()


def tied(algorithm):
    network = Net(algorithm, first := nn.Linear(8, 8), second := nn.Linear(8, 8))
    second.weight = first.weight
    return network


def strided(algorithm):
    """Transposed, channels-last and sliced parameters."""
    convolution = nn.Conv2d(2, 8, 2).to(memory_format=torch.channels_last)
    network = Net(algorithm, nn.Unflatten(1, (2, 2, 2)), convolution, nn.Flatten())
    network.body[0].weight = nn.Parameter(torch.randn(4, 8).t())
    network.actor.weight = nn.Parameter(torch.randn(2, 16)[:, ::2])
    return network


class Remembering(nn.Module):
    def forward(self, x):
        self.last = {"features": [x]}
        return x


class Autocast(Net):
    def forward(self, obs):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(obs)


MODULES = {
    "weight_norm": lambda a: Net(a, nn.utils.weight_norm(nn.Linear(8, 8))),
    "spectral_norm": lambda a: Net(a, nn.utils.spectral_norm(nn.Linear(8, 8))),
    "parametrized weight_norm": lambda a: Net(a, parametrizations.weight_norm(nn.Linear(8, 8))),
    "parametrized spectral_norm": lambda a: Net(a, parametrizations.spectral_norm(nn.Linear(8, 8))),
    "lazy": lambda a: Net(a, nn.LazyLinear(8), nn.LazyBatchNorm1d()),
    "tied": tied,
    "strided": strided,
    "remembering": lambda a: Net(a, Remembering()),
    "scripted": lambda a: torch.jit.script(Net(a, nn.BatchNorm1d(8), nn.Dropout(0.1))),
    "autocast": Autocast,
    "float64": lambda a: Net(a).double(),
    "bfloat16": lambda a: Net(a).bfloat16(),
}


@pytest.mark.filterwarnings("ignore:`torch.nn.utils.weight_norm` is deprecated")
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("make", MODULES.values(), ids=MODULES)
def test_a_module_trains_saves_resumes_and_loads(make, algorithm, tmp_path):
    def run(steps, network, **options):
        return train(bandit(), quick(algorithm, steps=steps), network=network, out=tmp_path, **options).policy

    first = weights_of(run(64, make(algorithm)))
    assert_equal(weights_of(run(64, make(algorithm), resume=True)), first)
    policy = run(129, network := make(algorithm), resume=True)
    last = weights_of(policy)
    assert all(
        (last[f"network.{name}"] != first[f"network.{name}"]).any() for name, _ in network.named_parameters()
    )
    loaded = Policy.load(tmp_path, network=make(algorithm))
    assert_equal(state_of(loaded.to_module()), state_of(network))
    assert_array_equal(loaded.act(OBS), policy.act(OBS))


@pytest.mark.parametrize("make", [tied, strided, lambda a: Net(a).double()])
def test_updates_are_those_of_a_plain_torch_loop(make):
    ours = make("dqn")
    theirs = copy.deepcopy(ours)
    settings = quick("dqn", loss="huber", max_grad_norm=0.01)
    learner = learner_for(settings, OBSERVATIONS, ACTIONS, ours)
    optimizer = torch.optim.Adam(theirs.parameters(), 0.01, eps=settings.adam_eps)
    rewards, ones = OBS[:, 0].copy(), np.ones(32, np.float32)
    batch = SimpleNamespace(
        obs=OBS, actions=np.arange(32) % 2, rewards=rewards, next_obs=OBS, terminated=ones > 0, discounts=ones
    )
    batch.steps = 0
    for _ in range(5):
        learner.learn(batch, 0.01)
        optimizer.zero_grad()
        values = theirs(torch.from_numpy(OBS).to(theirs.actor.bias))[np.arange(32), batch.actions]
        nn.functional.huber_loss(values.float(), torch.from_numpy(rewards)).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.01)
        optimizer.step()
    for name, expected in state_of(theirs).items():
        assert_allclose(state_of(ours)[name], expected, atol=1e-4)


def test_the_huber_loss_trains_under_autocast_in_forward_or_around_the_run():
    before = state_of(inside := Autocast("dqn"))
    (outside := Net("dqn")).load_state_dict(inside.state_dict())
    train(bandit(), quick("dqn", steps=64, loss="huber"), network=inside)
    with torch_defaults.autocast():
        train(bandit(), quick("dqn", steps=64, loss="huber"), network=outside)
    assert_equal(state_of(outside), state_of(inside))
    assert (state_of(inside)["actor.weight"] != before["actor.weight"]).all()


@pytest.mark.parametrize("default", [torch_defaults.float64, torch_defaults.meta])
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_torchs_defaults_do_not_change_a_run(default, algorithm, tmp_path):
    def run(out, networks):
        train(bandit(), quick(algorithm, steps=40), network=networks[0], out=out)
        train(bandit(), quick(algorithm, steps=48), network=networks[1], out=out, resume=True)
        policy = Policy.load(out, network=networks[2])
        return state_of(policy.to_module()), policy.act(OBS)

    networks = [Net(algorithm, nn.BatchNorm1d(8), nn.Dropout(0.1)) for _ in range(3)]
    expected = run(tmp_path / "plain", copy.deepcopy(networks))
    with default():
        assert_equal(run(tmp_path / "other", networks), expected)


def compiled(whole):
    network = Net("ppo", nn.Dropout(0.1))
    if whole:
        return torch.compile(network, backend="eager")
    network.body = torch.compile(network.body, backend="eager")
    return network


@pytest.mark.parametrize("whole", [True, False])
def test_compiled_and_plain_modules_share_their_files(whole, tmp_path):
    policy = train(bandit(), quick("ppo", steps=64), network=compiled(whole), out=tmp_path).policy
    plain = Net("ppo", nn.Dropout(0.1))
    assert set(weights_of(policy)) == {f"network.{name}" for name in plain.state_dict()}
    for network in (plain, compiled(whole)):
        assert_array_equal(Policy.load(tmp_path, network=network).act(OBS), policy.act(OBS))
        again = train(bandit(), quick("ppo", steps=64), network=network, out=tmp_path, resume=True).policy
        assert_equal(weights_of(again), weights_of(policy))


def test_files_whose_names_show_torch_compile_load(tmp_path):
    """Version 0.1.0 wrote them."""
    settings = quick("dqn", steps=48, evaluations=1)
    policy = train(bandit(), settings, network=Net("dqn"), out=tmp_path).policy
    for path in (tmp_path / "policy.safetensors", tmp_path / STATE):
        (entry, description), arrays = metadata_of(path), load_file(path)
        for part in ("network.", "target."):
            arrays = {name.replace(part, part + "_orig_mod."): x for name, x in arrays.items()}
        save_file(arrays, path, {entry: json.dumps(description)})
        rewrite(path)
    task = description["task"]
    rewrite(path, task=task | {"network": {f"_orig_mod.{name}": x for name, x in task["network"].items()}})
    assert_array_equal(Policy.load(tmp_path, network=Net("dqn")).act(OBS), policy.act(OBS))
    again = train(bandit(), settings, network=Net("dqn"), out=tmp_path, resume=True).policy
    assert_equal(weights_of(again), weights_of(policy))


def holding(**attributes):
    network = Net("ppo")
    vars(network).update(attributes)
    return network


def closing_over_itself():
    network = Net("ppo")
    network.forward = lambda obs: Net.forward(network, obs)
    return network


class WithExtraState(Net):
    def get_extra_state(self):
        return {"version": 2}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Net("ppo", nn.BatchNorm1d(8, track_running_stats=False)), r"shape \(1, 4\) in evaluation"),
        (lambda: holding(lock=threading.Lock()), "a module that copy.deepcopy can copy"),
        (closing_over_itself, "must have copies that use their own weights"),
        (lambda: WithExtraState("ppo"), "only tensors in its state_dict, got .*: _extra_state"),
        (lambda: Net("ppo").to("meta"), "parameters that hold data"),
        (lambda: Net("ppo").half(), "float32 parameters to train, .* got torch.float16"),
    ],
)
def test_a_module_that_would_fail_later_is_refused_at_the_start(make, message, tmp_path):
    env = bandit()
    with pytest.raises((TypeError, ValueError), match=message):
        train(env, quick("ppo"), network=make(), out=tmp_path / "run")
    assert (env.actions, (tmp_path / "run").exists()) == ([], False)


class OutOfMemory(TorchFunctionMode):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is self.function:
            raise torch.cuda.OutOfMemoryError("out of memory")
        return function(*args, **(kwargs or {}))


def test_running_out_of_memory_is_not_blamed_on_an_argument():
    with OutOfMemory(nn.functional.linear), pytest.raises(torch.cuda.OutOfMemoryError):
        train(bandit(), quick("dqn"), network=Net("dqn"))
    next_q = torch.zeros(1, 2, dtype=torch.bfloat16)
    with OutOfMemory(torch.Tensor.float), pytest.raises(torch.cuda.OutOfMemoryError):
        q_targets([0.0], [False], next_q)


def test_mps_gets_float32_for_float64():
    class Staying(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return args[0] if function is torch.Tensor.to else function(*args, **(kwargs or {}))

    with Staying():
        dtypes = [to_tensor(np.zeros(1, x), torch.device("mps")).dtype for x in ("float64", "int64")]
    assert dtypes == [torch.float32, torch.int64]
