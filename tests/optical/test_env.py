import pickle
from functools import cache
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrl.optical import FEATURES, HEURISTICS, OpticalVectorEnv, TickTraffic, Topology
from tests.optical.traffic import tick_requests
from tests.oracles import optical as oracle
from tests.parallel.toys import assert_same, assert_same_run

KITE = Topology([(0, 1, 2), (1, 2, 1), (2, 3, 1), (3, 0, 1), (1, 3, 5), (2, 4, 1)])
TICKS = TickTraffic(0.5, 20)


def small(num_envs=3, **options):
    return OpticalVectorEnv(KITE, num_envs, **{"wavelengths": 3, "load": 8, "k": 2} | options)


@cache  # every SIMD level meets the same examples
def plain_run(wavelengths, k, order, spectrum, seed):
    plain = oracle.Network(KITE.links, wavelengths, shared=spectrum == "shared")
    rng, steps = np.random.default_rng(seed), []
    for *ends, arrival, departure in islice(tick_requests(KITE, TICKS, seed), 40):
        plain.expire(arrival)
        paths = KITE.paths(*ends, k=k, order=order)
        heuristics = {name: plain.heuristic(name, paths, k) for name in HEURISTICS if name != "random"}
        obs, action = plain.observation(paths, k), int(rng.integers(k * wavelengths + 1))
        steps.append((ends, obs, heuristics, action, 1 if plain.play(paths, action, departure) else -1))
    return steps


@settings(max_examples=12)
@given(
    wavelengths=st.sampled_from([1, 3, 8, 13, 63, 64, 65, 130]),
    k=st.integers(1, 4),
    order=st.sampled_from(["hops", "length"]),
    spectrum=st.sampled_from(["shared", "per_direction"]),
    seed=st.integers(0, 1000),
)
def test_steps_match_a_plain_simulation(simd, wavelengths, k, order, spectrum, seed):
    env = small(1, wavelengths=wavelengths, load=TICKS, k=k, order=order, spectrum=spectrum, warmup=0)
    obs, info = env.reset(seed=seed)
    for ends, expected, heuristics, action, reward in plain_run(wavelengths, k, order, spectrum, seed):
        assert env.requests().tolist() == [ends]
        assert_allclose(obs[0], expected, atol=1e-6, rtol=1e-6)
        assert obs in env.observation_space
        assert_array_equal(info["action_mask"][0], np.append(expected[:-1, 0] == 1, True), strict=True)
        assert_array_equal(env.action_masks(), info["action_mask"], strict=True)
        assert {name: env.heuristic_actions(name)[0] for name in heuristics} == heuristics
        obs, rewards, _, _, info = env.step([action])
        assert rewards[0] == reward


def test_an_observation_worked_by_hand():
    line = Topology([("a", "b", 1), ("b", "c", 1), ("c", "d", 1)])
    matrix = np.zeros((4, 4))
    matrix[0, 2] = 1
    env = OpticalVectorEnv(
        line, 1, wavelengths=2, load=TickTraffic(0, 1000), k=1, traffic_matrix=matrix, warmup=0
    )
    env.reset(seed=0)
    obs = env.step([0])[0]
    assert FEATURES == ("fits", "hops", "congestion", "utilization", "usage", "neighbours")
    assert_allclose(obs[0], [[0] * 6, [1, 2, 2, 1 / 3, 0, 3], [0, 0, 0, 1 / 3, 1 / 3, 0]], rtol=1e-6)


def test_the_random_heuristic_draws_evenly_from_what_fits():
    env = small(1, wavelengths=70, load=150, warmup=0)
    env.reset(seed=0)
    for _ in range(200):
        env.step(env.heuristic_actions("random"))
    counts = np.bincount([env.heuristic_actions("random")[0] for _ in range(10_000)], minlength=141)
    fits = env.action_masks()[0, :-1]
    assert 10 < fits.sum() < 130
    assert_array_equal(counts > 0, [*fits, False])
    assert_allclose(counts[:-1][fits], 10_000 / fits.sum(), rtol=0.5)


@pytest.mark.parametrize("load", [8, TickTraffic(1, 9)])
def test_requests_do_not_depend_on_the_actions(load):
    first, second = small(load=load), small(load=load)
    first.reset(seed=4)
    second.reset(seed=4)
    for _ in range(200):
        assert_array_equal(first.requests(), second.requests())
        first.step(first.heuristic_actions("random"))
        second.step([6, 6, 0])


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_the_vector_env_matches_single_ones_through_resets(mode):
    options = {"topology": KITE, "wavelengths": 3, "load": 8, "episode_length": 7}
    ours = gym.make_vec("fastrl/RWA-v0", 3, autoreset_mode=mode, **options)
    singles = gym.vector.SyncVectorEnv(
        [lambda: gym.make("fastrl/RWA-v0", **options)] * 3, autoreset_mode=mode
    )
    assert type(ours) is OpticalVectorEnv
    assert_same_run(ours, singles, 30)
    for env in (ours, singles):  # from here on, episodes end on different steps
        env.step([0, 0, 0])
        env.reset(options={"reset_mask": np.array([False, True, False])})
    for _ in range(6):
        assert_same(ours.step([0, 1, 2]), singles.step([0, 1, 2]))


def blocked_share(env, steps):
    rewards = np.array([env.step(env.heuristic_actions())[1] for _ in range(steps)])
    return (rewards < 0).sum() / (rewards != 0).sum()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_short_episodes_block_by_erlangs_formula_from_the_first_on(mode):
    options = {"wavelengths": 10, "load": 10, "episode_length": 10, "autoreset_mode": mode}
    link = Topology([("a", "b", 1)])
    env = OpticalVectorEnv(link, 1000, **options)
    env.reset(seed=0)
    assert blocked_share(env, 10) == pytest.approx(oracle.erlang_b(10, 10), abs=0.025)
    assert blocked_share(env, 200) == pytest.approx(oracle.erlang_b(10, 10), abs=0.006)
    empty = OpticalVectorEnv(link, 100, warmup=0, **options)
    empty.reset(seed=0)
    assert blocked_share(empty, 50) == 0


@pytest.mark.parametrize("load", [8, TICKS])
def test_a_seeded_reset_forgets_the_past_and_another_keeps_the_connections(load):
    env = small(load=load)
    first = env.reset(seed=0)
    for _ in range(30):
        obs = env.step(env.heuristic_actions("random"))[0]
    assert_array_equal(env.reset()[0], obs)
    assert_same(env.reset(seed=0), first)
    assert small(load=load).reset()[0][:, -1, FEATURES.index("utilization")].any()


def test_refused_steps_change_nothing():
    env = small(episode_length=1, warmup=0, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        env.action_masks()
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"actions must be in \[0, 6\], got 7 for environment 2"):
        env.step([0, 0, 7])
    assert env.step([0, 0, 0])[1].tolist() == [1, 1, 1]
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0])
    env.close()
    with pytest.raises(gym.error.ClosedEnvironmentError):
        env.step([0, 0, 0])


def test_a_pickled_env_carries_on_and_results_are_never_overwritten():
    env = small(wavelengths=500, episode_length=20)  # results large enough for the pool
    first = env.reset(seed=0)[0][1:, :2]  # a view is enough to keep it
    kept = first.copy()
    env.step([0, 1, 2])
    twin = pickle.loads(pickle.dumps(env))
    for _ in range(50):
        actions = env.heuristic_actions()
        obs = env.step(actions)[0]
        assert_array_equal(obs, twin.step(actions)[0])
        obs[:] = 9
    assert_array_equal(first, kept)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"wavelengths": 0}, ValueError, "wavelengths must be at least 1"),
        ({"load": 0}, ValueError, "load must be above 0"),
        ({"load": float("nan")}, ValueError, "load must be finite"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"warmup": -1}, ValueError, "warmup must be at least 0"),
        ({"order": "km"}, ValueError, "order must be one of"),
        ({"spectrum": "both"}, ValueError, "spectrum must be one of"),
        ({"traffic_matrix": np.ones((4, 4))}, ValueError, r"traffic_matrix must have shape \(5, 5\)"),
        ({"traffic_matrix": -np.ones((5, 5))}, ValueError, r"got -1.0 at \(0, 1\)"),
        ({"traffic_matrix": np.eye(5)}, ValueError, "positive weight off its diagonal"),
        ({"num_envs": 10**15}, MemoryError, "GB"),
    ],
)
def test_bad_settings_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        small(**options)


@pytest.mark.filterwarnings("error")
def test_the_registered_env_passes_gymnasiums_checker():
    env = gym.make("fastrl/RWA-v0")
    check_env(env.unwrapped)
    assert env.observation_space.shape == (81, 6)
    with pytest.raises(gym.error.ResetNeeded, match="No episode is under way"):
        gym.make("fastrl/RWA-v0").unwrapped.step(0)


def test_maskable_ppo_trains_and_takes_only_actions_that_fit():
    sb3_contrib = pytest.importorskip("sb3_contrib")
    played = []

    class Watch(gym.Wrapper):
        def step(self, action):
            played.append(self.unwrapped.action_masks()[action])
            return super().step(action)

    env = Watch(gym.make("fastrl/RWA-v0", topology=KITE, wavelengths=2, load=10, episode_length=50))
    sb3_contrib.MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(128)
    assert played == [True] * 128
