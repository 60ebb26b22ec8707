"""What an environment gives and is sent, alone and in a batch, in training and in use."""

import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch import nn

from fastrl.agents import A2CSettings, Policy, PPOSettings, train
from fastrl.agents._envs.atari import make_atari
from tests.agents.envs import Bandit, Chain, Endless
from tests.agents.files import counters_in, metadata_of
from tests.agents.helpers import ALGORITHMS, LEARNERS, quick
from tests.agents.probes import record_inputs

pytestmark = pytest.mark.usefixtures("no_plots")
each_mode = pytest.mark.parametrize("mode", [None, *AutoresetMode])


def in_mode(make, mode):
    return make() if mode is None else SyncVectorEnv([make] * 3, autoreset_mode=mode)


def aiming(low, high, best, unit):
    space = spaces.Box(low, high, (1,))
    return Bandit(spaces.Discrete(1), space, lambda _, action: -abs(float(action[0]) - best) / unit)


@pytest.mark.parametrize(
    ("low", "high", "best", "unit"),
    [(40, 60, 47, 10), (0, 1000, 800, 500), (-1e-3, 1e-3, 4e-4, 1e-3), (-np.inf, -30, -32, 1)],
)
def test_a_gaussian_policy_finds_its_way_in_any_box(low, high, best, unit, tmp_path):
    settings = quick("ppo", steps=1536, learning_rate=0.01)
    policy = train(aiming(low, high, best, unit), settings, out=tmp_path).policy
    action = policy.act(0)
    assert action == pytest.approx(best, abs=unit / 10)
    for same in (Policy.load(tmp_path), pickle.loads(pickle.dumps(policy))):
        assert same.act(0) == action
    module = policy.to_module()
    assert module(torch.ones(1, 1))[0].item() == pytest.approx(action[0], rel=1e-5)
    still = replace(settings, steps=1, learning_rate=1e-30)
    for source in (policy, module):
        again = train(aiming(low, high, best, unit), still, start_from=source).policy
        assert again.act(0) == pytest.approx(action, rel=1e-5)
    resumed = train(aiming(low, high, best, unit), replace(settings, steps=1600), out=tmp_path, resume=True)
    assert resumed.policy.act(0) == pytest.approx(best, abs=unit / 10)


@pytest.mark.parametrize("centre", [0, 50])
def test_a_users_module_is_moved_into_the_box_unless_it_starts_there(centre):
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.outputs = nn.Parameter(torch.zeros(2))

        def forward(self, obs):
            return centre + obs * self.outputs[0], obs * self.outputs[1]

    settings = quick("ppo", steps=1, learning_rate=1e-30)
    assert train(aiming(40, 60, 47, 1), settings, network=Own()).policy.act(0) == 50


@each_mode
def test_actions_have_the_dtype_of_their_space(mode, tmp_path):
    space = spaces.Discrete(3, start=2, dtype=np.int16)
    train(in_mode(lambda: Bandit(spaces.Discrete(2), space), mode), quick("dqn", steps=40), out=tmp_path)
    policy = Policy.load(tmp_path)
    assert all(map(space.contains, [policy.act(0), *policy.act([0, 1])]))


class Masks(Endless):
    def __init__(self, first, later):
        super().__init__()
        self.masks = first, later

    def reset(self, **_):
        return np.ones(1, np.float32), {"action_mask": self.masks[0]}

    def step(self, action):
        assert action == 1
        return *super().step(action)[:4], {"action_mask": self.masks[1]}


@each_mode
def test_a_mask_may_be_a_list_and_empty_once_the_episode_is_over(mode):
    env = in_mode(lambda: wrappers.TimeLimit(Masks([0, 1], [0, 0]), 1), mode)
    assert train(env, quick("dqn", steps=60)).eval_return == 1


@each_mode
@pytest.mark.parametrize("masks", [([0, 0], [0, 1]), ([0, 1], [0, 0])])
def test_a_mask_that_allows_nothing_is_refused(mode, masks):
    with pytest.raises(ValueError, match=r"env \(\w+\) must allow an action"):
        train(in_mode(lambda: Masks(*map(np.array, masks)), mode), quick("a2c"))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_policy_that_was_trained_under_masks_needs_one(algorithm, tmp_path):
    trained = train(Chain(), quick(algorithm, steps=8), out=tmp_path).policy
    for policy in (trained, Policy.load(tmp_path), pickle.loads(pickle.dumps(trained))):
        assert policy.act([0], [0, 0, 1]) == 2
        with pytest.raises(ValueError, match="action_mask must be given"):
            policy.act([0])
        with pytest.raises(ValueError, match="action_mask must allow at least one"):
            policy.act([0], [0, 0, 0])


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_multi_step_target_has_the_mask_of_the_state_where_it_ends(learner):
    class Alternating(gym.Env):
        observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

        def reset(self, **_):
            self.age = 0
            return 0, {"action_mask": np.arange(2) == 0}

        def step(self, action):
            self.age += 1
            return self.age % 2, 0.0, self.age == 7, False, {"action_mask": np.arange(2) == self.age % 2}

    start = nn.Linear(2, 2, bias=False)
    start.weight.data = 40 * (1 - torch.eye(2))
    settings = quick("dqn", steps=80, hidden=(), dueling=False, gamma=1, n_step=4, learner=learner)
    assert np.nanmax([row["loss"] for row in train(Alternating(), settings, start_from=start).metrics]) == 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("part", "value", "message"), [(0, math.nan, "got nan"), (1, 1e39, r"got 1e\+39")])
def test_a_number_that_is_not_finite_stays_out_of_the_checkpoint(algorithm, part, value, message, tmp_path):
    class Breaks(Endless):
        steps = 0

        def step(self, action):
            self.steps += 1
            result = list(super().step(action))
            result[part] *= value if self.steps == 51 else 1
            return result

    settings = quick(algorithm, steps=100, eval_max_steps=1)
    with pytest.raises(ValueError, match=message):
        train(Breaks(), settings, out=tmp_path)
    assert counters_in(tmp_path)["run.steps"] == 50
    mended = Breaks()
    mended.steps = 100
    assert train(mended, settings, out=tmp_path, resume=True).steps == 100


@each_mode
@pytest.mark.parametrize("algorithm", ["dqn", "a2c"])
def test_a_terminal_observation_need_not_be_finite(mode, algorithm):
    def make():
        return wrappers.TransformObservation(Chain(), lambda obs: np.where(obs == 2, math.nan, obs), None)

    assert train(in_mode(make, mode), quick(algorithm, steps=60)).eval_return == 2


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        (PPOSettings(num_envs=256, epochs=1), 24),
        (PPOSettings(num_envs=256, epochs=1, rollout_steps=1024), 1024),
        (PPOSettings(steps=512, epochs=1), 1024),
        (A2CSettings(num_envs=512, steps=20_000), 2),
    ],
)
def test_many_environments_shorten_the_default_rollout(settings, length, tmp_path):
    settings = replace(settings, hidden=(), evaluations=0, eval_max_steps=1)
    for steps in (settings.steps, settings.steps + 500):
        train("CartPole-v1", replace(settings, steps=steps), out=tmp_path, resume=steps > settings.steps)
        assert (
            metadata_of(tmp_path / "checkpoint/state.safetensors")[1]["settings"]["rollout_steps"] == length
        )


def tiny_network(actions):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, actions))


@pytest.mark.parametrize("option", ["episodic_life", "life_loss_info"])
def test_a_lost_life_ends_an_episode_of_training_and_not_the_game(option):
    pytest.importorskip("ale_py")
    env, endings = make_atari("ALE/Breakout-v5", 1, {option: True}), []
    env.reset(seed=0)
    while len(endings) < 6:
        *_, terminated, _, info = env.step(np.ones(1, int))
        endings += [info["lives"][0]] if terminated[0] else []
    assert endings == [4, 3, 2, 1, 5, 4]

    settings = quick("dqn", steps=1, buffer_size=1, evaluations=1, eval_episodes=1)
    scores = [evaluation_of(settings, {option: on}) for on in (True, False)]
    assert scores[0] == scores[1] > 0


def evaluation_of(settings, options):
    """The first evaluation in Space Invaders, without the twenty episodes of the last."""

    def stop(row):
        raise SystemExit(row["eval_return"])

    with pytest.raises(SystemExit) as ending:
        train("ALE/SpaceInvaders-v5", settings, env_kwargs=options, network=always_firing(), on_progress=stop)
    return ending.value.code


def always_firing():
    network = nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(84, 6))
    network[2].weight.data[:], network[2].bias.data[:] = 0, torch.eye(6)[1]
    return network


def test_the_network_sees_an_atari_episodes_start_alike_in_training_and_in_use(tmp_path):
    pytest.importorskip("ale_py")
    _, seen = record_inputs(network := tiny_network(6))
    settings = quick("dqn", steps=1, frame_stack=4, eval_max_steps=1, eval_episodes=1, buffer_size=8)
    train("ALE/Pong-v5", settings, network=network, out=tmp_path)
    obs, _ = gym.make_vec("ALE/Pong-v5", 1).reset(seed=0)
    assert not obs[0, 0].any()
    Policy.load(tmp_path, network=network).act(obs)
    for stack in (seen[0][0], seen[-1][0]):
        assert stack.any()
        assert (stack == stack[-1]).all()
