"""Compiled environments."""

import math

import gymnasium
import pytest

import fastrl
from benchmarks.test_parallel import race_cartpoles
from fastrl._bench.rows import ENVIRONMENTS, Race
from fastrl.envs import NumbaVectorEnv

NATIVE = Race(ENVIRONMENTS, "64 native CartPoles, per step", 10, headline="Step 64 CartPoles")
NUMBA = Race(ENVIRONMENTS, "64 CartPoles written by a user in Numba, per step", 10)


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
