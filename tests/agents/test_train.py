import json
import math
import signal
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from numpy.testing import assert_array_equal
from torch import nn

from fastrl.agents import DQNSettings, Interrupted, Policy, train
from tests.agents.envs import Bandit, Chain, Endless, Shop
from tests.agents.files import buffer_in, metrics_in, weights_of
from tests.agents.helpers import ALGORITHMS, LEARNERS, quick
from tests.agents.probes import record_inputs

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
each_learner = pytest.mark.parametrize("learner", LEARNERS)
no_plots = pytest.mark.usefixtures("no_plots")
each_mode = pytest.mark.parametrize("mode", [None, *AutoresetMode])


def in_mode(make, mode):
    return make() if mode is None else SyncVectorEnv([make] * 2, autoreset_mode=mode, copy=False)


def test_the_default_dqn_run_solves_cartpole():
    """`stop_return` ends the default run early and does not change its path. `make quality` runs it whole."""
    result = train("CartPole-v1", DQNSettings(stop_return=475))
    assert result.metrics[-1]["eval_return"] >= 475
    assert result.eval_return >= 400


@each_mode
@pytest.mark.parametrize("truncates", [False, True])
@no_plots
def test_dqn_stores_real_transitions_only(mode, truncates, tmp_path):
    settings = quick("dqn", steps=40, evaluations=3, eval_episodes=1)
    result = train(in_mode(lambda: Chain(truncates), mode), settings, out=tmp_path)
    batch = buffer_in(tmp_path).sample(1000)
    obs, next_obs = batch.obs[:, 0], batch.next_obs[:, 0]
    assert set(zip(obs, next_obs, strict=True)) == {(0, 1), (1, 2)}
    assert set(batch.rewards) == {1}
    assert_array_equal(batch.terminated, (next_obs == 2) & (not truncates))
    assert_array_equal(batch.next_mask, np.arange(3) != next_obs[:, None])
    assert (batch.actions != obs).all()
    assert (result.steps, result.eval_return) == (40, 2)


@each_mode
def test_dqn_updates_as_often_for_any_number_of_environments(mode):
    updates, _ = record_inputs(network := nn.Linear(1, 3))
    train(in_mode(Chain, mode), quick("dqn", steps=60, updates=2, batch_size=5), network=network)
    assert [len(obs) for obs in updates] == [5] * 2 * ((60 - 32) // 4)


class ValueIsTenTimesState(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Linear(1, 3)

    def forward(self, obs):
        return self.logits(obs), 10 * obs


@each_mode
@pytest.mark.parametrize("rollout_steps", [1, 7])
def test_a2c_learns_from_each_real_transition_once(mode, rollout_steps):
    updates, _ = record_inputs(network := ValueIsTenTimesState())
    result = train(in_mode(Chain, mode), quick("a2c", steps=28, rollout_steps=rollout_steps), network=network)
    assert np.bincount(np.concatenate(updates)[:, 0].astype(int)).tolist() == [14, 14]
    assert result.metrics[-1]["episodes"] == 14
    assert {row["episode_length"] for row in result.metrics if row["episode_length"] > 0} == {2}


@each_mode
@pytest.mark.parametrize(("truncates", "last_return"), [(False, 1), (True, 1 + 0.5 * 20)])
def test_a_time_limit_bootstraps_from_the_final_observation(mode, truncates, last_return):
    """One update, on as many steps from state 0, whose value is 0, as from state 1, whose value is 10."""
    settings = quick("a2c", steps=8, rollout_steps=16, gamma=0.5, lam=0, scale_rewards=False)
    (row,) = train(in_mode(lambda: Chain(truncates), mode), settings, network=ValueIsTenTimesState()).metrics
    assert row["value_loss"] == pytest.approx(((1 + 0.5 * 10) ** 2 + (last_return - 10) ** 2) / 2)


@pytest.mark.parametrize(("terminates", "value"), [(False, 2), (True, 1)])
def test_dqn_values_see_past_a_time_limit(terminates, value):
    network = nn.Linear(1, 2)
    settings = quick("dqn", steps=1500, gamma=0.5, learning_rate=0.05, epsilon_end=1)
    train(TimeLimit(Endless(terminates=terminates), 1), settings, network=network)
    assert network(torch.ones(1)).tolist() == pytest.approx([value, value], abs=0.05)


def test_an_epoch_ends_with_a_smaller_minibatch():
    updates, _ = record_inputs(network := ValueIsTenTimesState())
    train(Chain(), quick("ppo", steps=5, batch_size=2, epochs=2), network=network)
    assert [len(obs) for obs in updates] == [2, 2, 1] * 2


@each_learner
def test_a_minibatch_of_one_leaves_the_weights_finite(learner):
    result = train(Chain(), quick("ppo", steps=10, rollout_steps=5, batch_size=2, learner=learner))
    assert all(np.isfinite(weight).all() for weight in weights_of(result.policy).values())


def test_sizes_come_from_the_environment_and_exploration_reaches_every_action():
    env = Bandit(spaces.Box(-1, 1, (6,)), spaces.Discrete(3, start=-1))
    train(env, quick("dqn"))
    assert set(env.actions[:32]) == {-1, 0, 1}


@each_algorithm
@each_learner
def test_masked_candidates_are_learnt_and_never_chosen(algorithm, learner):
    env = SyncVectorEnv([Shop] * 4, autoreset_mode=AutoresetMode.NEXT_STEP)
    settings = quick(
        algorithm,
        steps=2000 if algorithm == "a2c" else 768,
        architecture="candidates",
        hidden=(),
        value_hidden=(8,),
        learner=learner,
    )
    result = train(env, settings, eval_env=Shop())
    assert result.eval_return >= 0.8
    assert result.policy.act([[0, 0], [1, 0], [0.5, 0]], [True, False, True]) == 2


@each_algorithm
@pytest.mark.parametrize("mode", [None, AutoresetMode.SAME_STEP])
def test_discrete_values_inside_dict_observations_are_learnt(algorithm, mode):
    def make():
        rest = spaces.Tuple([spaces.Box(0, 0.1, (2, 2), np.float64), spaces.MultiDiscrete([1, 2])])
        space = spaces.Dict(goal=spaces.Discrete(3, start=5), rest=rest)
        return Bandit(space, spaces.Discrete(3), lambda obs, action: float(action == obs["goal"] - 5))

    assert train(in_mode(make, mode), quick(algorithm, steps=800)).eval_return == 1


@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
@each_learner
def test_gaussian_actions_are_learnt_and_sent_clipped(algorithm, learner):
    env = Bandit(spaces.Discrete(2), spaces.Box(-0.5, 0.5, (1, 2)), lambda obs, action: action[0] @ [1, -1])
    result = train(env, quick(algorithm, steps=400, learner=learner))
    assert np.abs(env.actions).max() == 0.5
    assert result.policy.act(0).tolist() == [[0.5, -0.5]]


@each_algorithm
@each_learner
def test_one_seed_gives_one_result(algorithm, learner):
    def weights(seed):
        settings = quick(algorithm, steps=64, seed=seed, num_envs=3, learner=learner, eval_max_steps=1)
        return weights_of(train("CartPole-v1", settings).policy)["scores.0.weight"].tolist()

    assert weights(1) == weights(1) != weights(2)


@no_plots
def test_a_users_module_is_trained_in_place_and_loads_again(tmp_path):
    def make():
        return nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 2))

    network = make()
    with pytest.raises(ValueError, match="network must accept"):
        train("CartPole-v1", quick("dqn"), network=network)
    env = Bandit(spaces.Discrete(2), spaces.Discrete(2), lambda obs, action: float(obs != action))
    train(env, quick("dqn", steps=400), network=network, out=tmp_path)
    assert network.training
    assert network[1].num_batches_tracked == (400 - 32) // 4
    assert network.eval()(torch.eye(2)).argmax(1).tolist() == [1, 0]
    assert Policy.load(tmp_path, network=make()).act([0, 1]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="custom module: pass one like it as network"):
        Policy.load(tmp_path)
    with pytest.raises(ValueError, match="network must have the saved policy's weights"):
        Policy.load(tmp_path, network=nn.Linear(2, 2))


def test_torchs_threads_and_generator_are_left_as_they_were():
    before, state, during = torch.get_num_threads(), torch.get_rng_state(), set()
    torch.set_num_threads(3)
    try:
        settings = quick("ppo", learner="torch")
        train("CartPole-v1", settings, on_progress=lambda _: during.add(torch.get_num_threads()))
        assert (during, torch.get_num_threads()) == ({1}, 3)
    finally:
        torch.set_num_threads(before)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_folder_holds_settings_metrics_curve_and_policy(tmp_path):
    out = tmp_path / "new" / "run"
    result = train("CartPole-v1", quick("ppo", steps=300, evaluations=2, eval_episodes=2), out=out)
    described = json.loads((out / "settings.json").read_text())
    assert (described["version"], described["env"], described["settings"]["steps"]) == (1, "CartPole-v1", 300)
    rows = metrics_in(out)
    assert [int(row["steps"]) for row in rows] == [64, 128, 192, 256, 300]
    assert [bool(row["eval_return"]) for row in rows] == [False, False, True, False, True]
    assert float(rows[-1]["value_loss"]) == pytest.approx(result.metrics[-1]["value_loss"])
    assert (out / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert b"episode_return" in next((out / "tensorboard").iterdir()).read_bytes()
    with pytest.raises(FileExistsError, match="out must not hold an earlier run"):
        train("CartPole-v1", quick("ppo"), out=out)


@no_plots
def test_the_best_policy_is_kept_rather_than_the_last(tmp_path):
    """Training turns from rewarding action 0 to action 1, while evaluation goes on rewarding 0."""
    env = Bandit(
        spaces.Discrete(1), spaces.Discrete(2), lambda _, action: float(action == (len(env.actions) > 200))
    )
    eval_env = Bandit(spaces.Discrete(1), spaces.Discrete(2), lambda _, action: float(action == 0))
    settings = quick("dqn", steps=800, evaluations=4, buffer_size=100, epsilon_end=1)
    result = train(env, settings, eval_env=eval_env, out=tmp_path)
    assert (result.metrics[-1]["eval_return"], result.eval_return) == (0, 1)
    assert Policy.load(tmp_path).act(0) == 0


def test_stop_return_ends_the_run_and_endless_episodes_are_cut():
    result = train(Endless(), quick("dqn", evaluations=4, eval_max_steps=7, stop_return=7))
    assert (result.steps, result.eval_return) == (50, 7)


def test_a_run_without_matplotlib_says_what_it_left_out(tmp_path, monkeypatch):
    for name in ("matplotlib", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.warns(UserWarning, match=r"learning_curve\.png is left out.*\[plot\]"):
        train("CartPole-v1", quick("a2c"), out=tmp_path)
    assert Policy.load(tmp_path).act(np.zeros(4)) in (0, 1)


@each_algorithm
@pytest.mark.parametrize("presses", [1, 2])
@no_plots
def test_ctrl_c_saves_and_then_raises(algorithm, presses, tmp_path):
    def pay(*_):
        for _ in range(presses if len(env.actions) == 75 else 0):
            signal.raise_signal(signal.SIGINT)
        return 0.0

    env = Bandit(spaces.Discrete(2), spaces.Discrete(2), pay)
    with pytest.raises(Interrupted) as caught:
        train(env, quick(algorithm), out=tmp_path)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    result = caught.value.result
    assert result.steps == result.metrics[-1]["steps"] == 76 - presses
    assert math.isnan(result.eval_return)
    assert Policy.load(tmp_path).act(0) == result.policy.act(0)


@each_algorithm
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each_learner
def test_divergence_is_reported(algorithm, learner):
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        train("CartPole-v1", quick(algorithm, learning_rate=1e30, activation="relu", learner=learner))


@each_algorithm
def test_a_reward_that_is_not_a_number_ends_the_run(algorithm):
    with pytest.raises((FloatingPointError, ValueError), match="reward"):
        train(Endless(math.nan), quick(algorithm))


@pytest.mark.parametrize(
    ("env", "settings", "options", "message"),
    [
        ("Nope-v0", quick("dqn"), {}, "Cannot make the environment 'Nope-v0'"),
        ("CartPole-v1", quick("dqn"), {"env_kwargs": {"colour": 1}}, "colour"),
        (7, quick("dqn"), {}, "env must be a Gymnasium id, environment or vector environment, got 7"),
        ("CartPole-v1", "dqn", {}, "settings must be DQNSettings"),
        ("Pendulum-v1", quick("dqn"), {}, "DQN needs Discrete actions"),
        (Bandit(spaces.Text(3), spaces.Discrete(2)), quick("ppo"), {}, "observation space must be made of"),
        (
            Bandit(spaces.Discrete(2), spaces.MultiBinary(2)),
            quick("ppo"),
            {},
            "action space must be Discrete, Multi",
        ),
        (
            "CartPole-v1",
            quick("ppo", architecture="candidates"),
            {},
            r"got 2 Discrete actions and shape \(4,\)",
        ),
        ("CartPole-v1", quick("ppo", learner="native", device="cuda"), {}, "on the CPU, got device 'cuda'"),
        ("CartPole-v1", quick("dqn", learner="native"), {"network": nn.Linear(4, 2)}, "got your own module"),
        (
            Bandit(spaces.Box(0, 1, (4, 4)), spaces.Discrete(2)),
            quick("dqn", learner="native", architecture="cnn"),
            {},
            "learner 'native' runs .* got architecture 'cnn'",
        ),
        ("CartPole-v1", quick("ppo", device="abacus"), {}, "device must be an available torch device"),
        ("CartPole-v1", quick("ppo", hidden=(10**7, 10**7)), {}, r"hidden \(10000000, 10000000\) needs"),
        ("CartPole-v1", quick("ppo"), {"eval_env": "Acrobot-v1"}, "eval_env must have the observation and"),
        ("CartPole-v1", quick("dqn"), {"network": len}, r"network must be a torch\.nn\.Module"),
        (
            "CartPole-v1",
            quick("dqn"),
            {"network": nn.Linear(3, 2)},
            "network must accept float32 observations",
        ),
        ("CartPole-v1", quick("dqn"), {"network": nn.Linear(4, 3)}, r"action values of shape \(2, 2\)"),
        ("CartPole-v1", quick("ppo"), {"network": nn.Linear(4, 2)}, "network must return a pair"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(env, settings, options, message, tmp_path):
    with pytest.raises((MemoryError, TypeError, ValueError), match=message):
        train(env, settings, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_several_copies_of_an_id_run_in_workers():
    result = train(
        "Pendulum-v1",
        quick("ppo", num_envs=2, steps=404),
        env_kwargs={"workers": 1, "backend": "process", "max_episode_steps": 20},
    )
    assert (result.steps, result.metrics[-1]["episodes"]) == (404, 20)
    assert -20 * 16.3 < result.eval_return < 0


def test_an_environment_that_was_passed_in_is_left_open():
    env = gym.make_vec("CartPole-v1", 2, "vector_entry_point")
    assert train(env, quick("a2c")).steps in (200, 201)
    assert not env.closed
