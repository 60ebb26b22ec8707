"""Compiled environments, and `make_vec` on those that are not."""

import math
from contextlib import closing

import gymnasium
import numpy as np
import pytest

import fastrl
from benchmarks.test_parallel import race_cartpoles
from fastrl._bench.rows import ENVIRONMENTS, Race
from fastrl.envs import NumbaVectorEnv

NATIVE = Race(ENVIRONMENTS, "64 native CartPoles, per step", 10, headline="Step 64 CartPoles")
NUMBA = Race(ENVIRONMENTS, "64 CartPoles written by a user in Numba, per step", 10)

SYNC = "Gymnasium SyncVectorEnv"
CLASSIC = {
    name: Race(ENVIRONMENTS, f"64 of {name}, native, per step", 80)
    for name in ("Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
}
CHOSEN = {
    (name, count): Race(
        ENVIRONMENTS, f"{count} of {name} by make_vec's choice, per step", 0.9, parallel=count > 4
    )
    for name, count in [("FrozenLake-v1", 1), ("Blackjack-v1", 4), ("FrozenLake-v1", 64), ("Hopper-v5", 16)]
}


def reset(state, rng):
    for i in range(4):
        state[i] = rng.uniform(-0.05, 0.05)


def step(state, action, rng):
    sine, cosine = math.sin(state[2]), math.cos(state[2])
    drive = (20 * action - 10 + 0.05 * state[3] ** 2 * sine) / 1.1
    turn = (9.8 * sine - cosine * drive) / (2 / 3 - 0.05 * cosine**2 / 1.1)
    state[0] += 0.02 * state[1]
    state[1] += 0.02 * (drive - 0.05 * turn * cosine / 1.1)
    state[2] += 0.02 * state[3]
    state[3] += 0.02 * turn
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.pi / 15


def numba_cartpoles():
    single = gymnasium.make("CartPole-v1")
    spaces = {"observation_space": single.observation_space, "action_space": single.action_space}
    return NumbaVectorEnv(reset, step, 64, max_episode_steps=500, **spaces)


PEERS = {
    "Gymnasium's vector CartPole": lambda: gymnasium.make_vec("CartPole-v1", 64, "vector_entry_point"),
    "EnvPool": lambda: pytest.importorskip("envpool").make_gymnasium(
        "CartPole-v1", num_envs=64, num_threads=1
    ),
}


@pytest.mark.parametrize("who", ["fastrl", *PEERS])
def test_native_cartpoles(race, who):
    envs = fastrl.make_vec("CartPole-v1", 64) if who == "fastrl" else PEERS[who]()
    race_cartpoles(race, NATIVE, who, envs, 64, 200)


@pytest.mark.parametrize("who", ["fastrl", *PEERS])
def test_numba_cartpoles(race, who):
    race_cartpoles(race, NUMBA, who, numba_cartpoles() if who == "fastrl" else PEERS[who](), 64, 200)


def race_ids(race, row, who, name, count, steps):
    """Times `steps` steps under random actions, and checks them against one of Gymnasium's environments."""
    if name.startswith("Hopper"):
        pytest.importorskip("mujoco")
    envs = fastrl.make_vec(name, count) if who == "fastrl" else gymnasium.make_vec(name, count, "sync")
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(steps)]

    def run():
        for batch in actions:
            result = envs.step(batch)
        return result

    with closing(envs), closing(gymnasium.make(name)) as plain:
        envs.reset()
        race(row, who, run, items=steps * count)
        envs.reset(seed=0), plain.reset(seed=0)
        obs, rewards = envs.step(actions[0])[:2]
        expected, reward = plain.step(actions[0][0])[:2]
        np.testing.assert_allclose(np.transpose(obs)[0] if isinstance(obs, tuple) else obs[0], expected, 1e-6)
        assert rewards[0] == pytest.approx(reward)


@pytest.mark.parametrize("who", ["fastrl", SYNC])
@pytest.mark.parametrize(("name", "row"), CLASSIC.items())
def test_classic_control(race, sized, name, row, who):
    race_ids(race, row, who, name, sized(64, 2), 200 if who == "fastrl" else 10)


@pytest.mark.parametrize("who", ["fastrl", SYNC])
@pytest.mark.parametrize(("case", "row"), CHOSEN.items())
def test_workers_left_to_us(race, sized, case, row, who):
    name, count = case
    race_ids(race, row, who, name, sized(count, 1), max(10, 200 // count))
