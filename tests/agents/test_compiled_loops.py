"""Runs in compiled environments: the same as through Python, on any threads, and across interruptions."""

import signal
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from numpy.testing import assert_equal
from safetensors.numpy import load_file
from torch import nn

import fastrl
from fastrl.agents import Interrupted, train
from fastrl.envs import NumbaVectorEnv
from tests.agents.files import STATE, counters_in
from tests.agents.helpers import LEARNERS, quick

pytestmark = pytest.mark.usefixtures("no_plots")
LADDER = "tests.envs.ladder:Ladder-v0"  # in Numba, with masks and both kinds of episode end
REPLAY = {"prioritized": True, "n_step": 3, "frame_stack": 2, "buffer_size": 300}


def outcome(result):
    state = result.policy.to_module().state_dict()
    metrics = [row | {"seconds": 0} for row in result.metrics]
    return {name: x.numpy() for name, x in state.items()}, metrics, result.eval_return


def weights_in(out):
    """The last weights and moments, and the best policy."""
    saved = {name: x for name, x in load_file(out / STATE).items() if name.startswith("learner.")}
    return saved, load_file(out / "policy.safetensors")


def drift_reset(state, rng):
    state[:] = rng.random(2)


def drift_step(state, action, rng):
    state += 0.01 * (action - 50)
    return -abs(state[0]), state[1] > 1.1


def drift(num_envs, **options):
    """Float64 throughout, and actions that need a scaling."""
    boxes = spaces.Box(-np.inf, np.inf, (2,), np.float64), spaces.Box(40, 60, (2,), np.float64)
    return NumbaVectorEnv(
        drift_reset, drift_step, num_envs, state_size=2, observation_space=boxes[0], action_space=boxes[1],
        max_episode_steps=7, **options,
    )  # fmt: skip


def by_id(name, **kwargs):
    return lambda num_envs, **options: fastrl.make_vec(name, num_envs, **kwargs, **options)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (by_id("CartPole-v1", max_episode_steps=12), quick("dqn", **REPLAY)),
        (by_id("Pendulum-v1", max_episode_steps=9), quick("ppo", rollout_steps=16)),
        (by_id(LADDER), quick("dqn", n_step=2)),
        (by_id(LADDER), quick("a2c", learner="torch")),
        (drift, quick("ppo", rollout_steps=16)),
        (drift, quick("sac", **REPLAY)),
    ],
)
def test_a_compiled_environment_gives_the_run_that_its_python_interface_does(make, settings, mode):
    settings = replace(settings, evaluations=2, eval_episodes=3)
    direct, wrapped = (
        train(wrap(make(3, autoreset_mode=mode)), settings, eval_env=wrap(make(3, autoreset_mode=mode)))
        for wrap in (lambda envs: envs, VectorWrapper)
    )
    assert_equal(outcome(direct), outcome(wrapped))


@pytest.mark.parametrize(("name", "algorithm"), [("CartPole-v1", "dqn"), ("Pendulum-v1", "ppo")])
def test_one_environment_by_id_gives_the_run_of_gymnasiums_own(name, algorithm):
    settings, kwargs = quick(algorithm), {"max_episode_steps": 15}
    ours, theirs = train(name, settings, env_kwargs=kwargs), train(gym.make(name, **kwargs), settings)
    assert_equal(outcome(ours)[:2], outcome(theirs)[:2])


def test_a_callback_may_change_a_compiled_environment():
    envs = fastrl.make_vec("CartPole-v1", 1)
    result = train(envs, quick("a2c", steps=400), on_progress=lambda _: envs.set_attr("x_threshold", -1))
    assert result.metrics[-1]["episode_length"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        quick("dqn", hidden=(261, 256), batch_size=70, steps=64, activation="tanh"),
        quick("ppo", hidden=(128, 300), batch_size=64, steps=64, num_envs=16, rollout_steps=4),
    ],
)
def test_two_threads_give_the_weights_of_one(settings, simd):
    before = threading.active_count()
    one, two = (train("CartPole-v1", replace(settings, learning_rate=1e-3, threads=n)) for n in (1, 2))
    assert_equal(outcome(one), outcome(two))
    assert threading.active_count() == before


@contextmanager
def ctrl_c_after(seconds):
    """From another thread, which therefore needs the GIL. Gives the `on_progress` that starts the wait."""
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])

    def start(_row):
        if timer.ident is None:
            timer.start()

    try:
        yield start
    finally:
        timer.cancel()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", quick("dqn", steps=6000, num_envs=3, train_every=500, updates=300, **REPLAY)),
        ("Pendulum-v1", quick("ppo", steps=30_000, num_envs=2, rollout_steps=1500, epochs=20)),
        ("Pendulum-v1", quick("td3", steps=900, batch_size=150, train_every=99, updates=45, **REPLAY)),
        (LADDER, quick("a2c", steps=90_000, num_envs=3, rollout_steps=3000)),
    ],
)
def test_a_run_that_is_stopped_at_any_moment_ends_as_an_unbroken_one(env, settings, tmp_path):
    settings = replace(settings, hidden=(48, 48), learning_rate=1e-3, evaluations=3, eval_max_steps=20)
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(env, settings, out=whole)
    for attempt in range(3):
        with suppress(KeyboardInterrupt), ctrl_c_after(0.013 * attempt) as start:
            train(env, settings, out=broken, resume=attempt > 0, on_progress=start)
    assert train(env, settings, out=broken, resume=True).steps >= settings.steps
    assert_equal(weights_in(broken), weights_in(whole))


class Pair(nn.Sequential):
    def forward(self, obs):
        outputs = super().forward(obs)
        return outputs[:, :-1], outputs[:, -1]


@pytest.mark.parametrize(
    ("env", "settings", "kind", "outputs"),
    [
        (LADDER, quick("dqn", steps=48, updates=3, n_step=2, prioritized=True), nn.Sequential, 3),
        (LADDER, quick("ppo", steps=24, num_envs=2, rollout_steps=6, batch_size=4, epochs=2), Pair, 4),
    ],
)
def test_a_run_goes_on_from_within_a_rollout_or_an_update(env, settings, kind, outputs, tmp_path):
    """Ctrl-C comes at every fifth call of the network."""
    calls = count(1)

    def network(interrupts):
        def hook(*_):
            running = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
            if running and not pressed and next(calls) % 5 == 0:
                pressed.append(signal.raise_signal(signal.SIGINT))

        pressed = []
        torch.manual_seed(0)
        module = kind(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, outputs))
        if interrupts:
            module.register_forward_pre_hook(hook)
        return module

    whole, broken, stops = tmp_path / "whole", tmp_path / "broken", []
    train(env, settings, network=network(False), out=whole)
    while not stops or stops[-1]["run.steps"] < settings.steps or stops[-1]["memory.updates_due"]:
        with suppress(Interrupted):
            train(env, settings, network=network(True), out=broken, resume=bool(stops))
        stops.append(counters_in(broken))
    assert any(stop["memory.updates_due"] for stop in stops)
    assert_equal(weights_in(broken), weights_in(whole))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_python_environment_resumes_with_a_new_rollout(learner, tmp_path):
    """The steps of the old one would otherwise run on into an episode that they were no part of."""

    def press(obs):
        if next(steps) == 10:
            signal.raise_signal(signal.SIGINT)
        return obs

    steps, settings = count(), quick("ppo", steps=100, learner=learner, epochs=1, batch_size=64)
    env = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), press, None)
    with pytest.raises(Interrupted):
        train(env, settings, out=tmp_path)
    result = train(env, settings, out=tmp_path, resume=True)
    assert [row["steps"] for row in result.metrics] == [10, 74, 100]


@pytest.mark.parametrize("changes", [{"rollout_steps": 10**7, "hidden": (512, 512)}, {"epochs": 10**8}])
def test_other_threads_run_and_ctrl_c_is_noticed_within_a_long_call(changes):
    """The one rollout, or the one update, would take minutes."""

    def press():
        while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            time.sleep(0.01)
        time.sleep(0.2)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(Interrupted) as stop:
        train("CartPole-v1", quick("ppo", steps=10**7, **changes))
    assert stop.value.result.steps < 10**7


def test_an_observation_beyond_float32_names_its_environment():
    envs = drift(2)

    def spoil(_row):
        envs.state[:, 0] = 1e300

    with pytest.raises(ValueError, match=r"env \(NumbaVectorEnv\) gave an observation .* fit float32"):
        train(envs, quick("ppo", rollout_steps=16), on_progress=spoil)
