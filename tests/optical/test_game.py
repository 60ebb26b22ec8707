import pickle
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastrl.optical import ARRIVAL_OP_OT, RwaGame, TickTraffic, Topology
from tests.optical.traffic import tick_requests
from tests.oracles import optical as oracle

SQUARE = Topology([("a", "b", 1), ("b", "c", 1), ("c", "d", 1), ("d", "a", 9)])


def trace(game, start):
    steps, done = [(start[0], game.time)], False
    while not done:
        obs, _, done, _ = game.step(0)
        steps.append((obs, game.time))
    return steps


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 3),
    wave_num=st.sampled_from([1, 2, 70]),
    step_over=st.sampled_from(["one_time", "one_service"]),
)
def test_an_episode_follows_the_rules(seed, k, wave_num, step_over):
    game = RwaGame(
        SQUARE, wave_num, 2, 12, 30, k, "alg", 224, 224, "weight", step_over, reward=3, punish=-2, seed=seed
    )
    plain, rng = oracle.Network(SQUARE.links, wave_num), np.random.default_rng(seed)
    obs, *rest = game.reset()
    assert rest == [0, False, None]
    requests, decided, done = tick_requests(SQUARE, TickTraffic(2, 12), seed), 0, False
    while not done:
        plain.expire(game.time)
        for a, b, _ in SQUARE.links:
            assert game.net.free_wavelengths([b, a]) == plain.fits([a, b])
        paths, waiting, before = game.k_shortest_paths(*obs), obs != (None, None), game.time
        action = int(rng.integers(game.NO_ACTION + 1))
        if waiting:
            assert paths == SQUARE.paths(*obs, k=k, order="length")
            *_, arrival, departure = next(requests)
            assert game.time == arrival
            first = plain.heuristic("ksp_ff", paths, k)
            fit = (True, *divmod(first, wave_num)) if first < k * wave_num else (False, -1, -1)
            expected = 3 if plain.play(paths, action, departure) else -2
        else:
            assert (paths, step_over) == ([None], "one_time")
            fit, expected = (False, -1, -1), 1 if action == game.NO_ACTION else -1
        assert game.net.exist_rw_allocation(paths) == fit
        obs, reward, done, info = game.step(action)
        assert (reward, info) == (expected, waiting)
        assert done or step_over == "one_service" or game.time == before + 1
        decided += waiting
    assert (decided, obs) == (30, (None, None))


def test_gaps_and_holding_times_are_one_plus_a_poisson_count():
    *_, arrivals, departures = np.transpose([*islice(tick_requests(SQUARE, TickTraffic(5, 1000), 0), 20_000)])
    gaps, holds = np.diff(arrivals, prepend=0), departures - arrivals
    assert (gaps.min(), gaps.mean(), gaps.var()) == pytest.approx((1, 6, 5), rel=0.03)
    assert holds.mean() == pytest.approx(1001, abs=0.6)
    assert holds.var() == pytest.approx(1000, rel=0.03)


def test_again_replays_the_requests_and_reset_draws_new_ones():
    game = RwaGame(net=SQUARE, max_iter=20, seed=0)
    first = trace(game, game.reset())
    assert trace(game, game.again()) == first
    assert trace(game, game.reset()) != first


def test_numpys_global_seed_repeats_a_run():
    traces = []
    for seed in (5, 5, 6):
        np.random.seed(seed)
        game = RwaGame(SQUARE, max_iter=20)
        traces.append(trace(game, game.reset()))
    assert traces[0] == traces[1] != traces[2]


def test_a_pause_or_a_refused_action_changes_nothing():
    game = RwaGame(SQUARE, max_iter=20, seed=0)
    start = game.reset()
    twin = pickle.loads(pickle.dumps(game))
    assert game.step(-1) == game.step(np.int64(-1)) == ((None, None), 0, True, None)
    with pytest.raises(ValueError, match="action must be at most 10, got 11"):
        game.step(11)
    assert trace(game, start) == trace(twin, start)
    with pytest.raises(RuntimeError, match=r"call reset\(\)"):
        game.step(0)


def test_learning_mode_shows_free_links_and_paths_in_an_array_of_one_shape():
    game = RwaGame(Topology([("a", "b", 1)]), 2, 50, 500, k=2, mode="learning", seed=0)
    both, link, ends = [[1, 1], [1, 1]], [[0, 1], [1, 0]], [[1, 0], [0, 1]]
    assert_array_equal(game.reset()[0], np.float32([both, both, both, ends]), strict=True)
    assert_array_equal(game.step(1)[0], np.float32([link, *np.zeros((3, 2, 2))]), strict=True)


def test_any_path_can_be_queried_if_it_follows_links():
    net = RwaGame(SQUARE).net
    assert net.exist_rw_allocation([["a", "b", "c", "d"]]) == (True, 0, 0)
    assert net.exist_rw_allocation([]) == (False, -1, -1)
    with pytest.raises(ValueError, match="none joins 'a' to 'c'"):
        net.exist_rw_allocation([["a", "c"]])


def test_a_served_request_pays_grwas_constant():
    game = RwaGame(SQUARE, seed=0)
    game.reset()
    assert game.step(0)[1] == ARRIVAL_OP_OT == 1
