"""`released.pickle` holds what `under_way()` returned in release 0.1.0."""

import pickle
from pathlib import Path

import fastrl
from fastrl.optical import OpticalVectorEnv, RwaGame, Topology
from tests.parallel.toys import assert_same


def under_way():
    line = Topology([(1, 2, 1), (2, 3, 1)])
    options = {"wavelengths": 2, "load": 3, "k": 1, "warmup": 0}
    envs = [
        (fastrl.make_vec("CartPole-v1", 2, max_episode_steps=5), [0, 1]),
        (OpticalVectorEnv(line, 2, episode_length=5, **options), [0, 1]),
        (OpticalVectorEnv(line, 2, episode_length=3, **options), [0, 1]),  # just truncated
        (RwaGame(line, 2, 1, 5, seed=0), 0),
    ]
    for env, action in envs:
        env.reset() if isinstance(env, RwaGame) else env.reset(seed=0)
        for _ in range(3):
            env.step(action)
    return envs


def test_environments_that_the_first_release_pickled_carry_on():
    stored = pickle.loads(Path(__file__).with_name("released.pickle").read_bytes())
    for (old, action), (new, _) in zip(stored, under_way(), strict=True):
        assert isinstance(old, RwaGame) or old.np_random_seed == (-1, -1)
        assert_same([old.step(action) for _ in range(20)], [new.step(action) for _ in range(20)])
