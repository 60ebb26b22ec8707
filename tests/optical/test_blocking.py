import os
import runpy
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrl.optical import HEURISTICS, TickTraffic, Topology, blocking, compare
from tests.oracles import optical as oracle

LINK = Topology([("a", "b", 1)])
BUSY = {"wavelengths": 4, "load": 30, "requests": 4000, "warmup": 100, "seed": 3}


@pytest.mark.parametrize(("wavelengths", "load"), [(1, 1), (8, 5), (64, 60), (65, 60), (320, 320)])
@pytest.mark.parametrize("policy", ["ksp_ff", "random"])
def test_one_link_blocks_by_erlangs_formula(wavelengths, load, policy):
    result = blocking(LINK, wavelengths=wavelengths, load=load, policy=policy, requests=400_000, seed=1)
    assert result.ci95 < 0.004
    assert result.mean == pytest.approx(oracle.erlang_b(wavelengths, load), abs=1.5 * result.ci95)


def test_each_direction_has_its_own_spectrum_and_share_of_the_matrix():
    result = blocking(
        LINK, wavelengths=8, load=12, spectrum="per_direction", traffic_matrix=[[9, 3], [1, 0]], seed=0
    )
    assert_allclose(result.offered / result.requests, [[0, 0.75], [0.25, 0]], atol=0.002)
    shares = result.lost[[0, 1], [1, 0]] / result.offered[[0, 1], [1, 0]]
    assert_allclose(shares, [oracle.erlang_b(8, 9), oracle.erlang_b(8, 3)], rtol=0.06)


def test_the_interval_covers_the_truth_19_times_in_20():
    results = [blocking(LINK, wavelengths=8, load=5, requests=4000, warmup=50, seed=s) for s in range(400)]
    covered = np.mean([abs(result.mean - oracle.erlang_b(8, 5)) <= result.ci95 for result in results])
    assert 0.92 < covered < 0.98


def test_the_warm_up_is_played_and_not_counted():
    options = {"wavelengths": 5, "load": TickTraffic(0, 10_000), "requests": 200, "seed": 0}
    assert blocking(LINK, warmup=0, **options).mean == 0.5
    assert blocking(LINK, warmup=5, **options).mean == 1


def test_a_function_meets_the_same_requests_as_a_heuristic():
    def first_fit(obs, mask):
        return mask.argmax(axis=1)

    ours, compiled = blocking("nsfnet", policy=first_fit, **BUSY), blocking("nsfnet", policy="KSP-FF", **BUSY)
    assert (ours.policy, compiled.policy) == ("first_fit", "ksp_ff")
    assert (ours.mean, ours.ci95) == (compiled.mean, compiled.ci95)
    assert_array_equal(ours.lost, compiled.lost)


def test_a_comparison_gives_every_policy_the_same_traffic():
    results = compare("nsfnet", wavelengths=4, loads=[20, 30], requests=4000).results
    assert [(result.load, result.policy) for result in results] == [
        (a, p) for a in (20, 30) for p in HEURISTICS
    ]
    for result in results[1:6]:
        assert_array_equal(result.offered, results[0].offered)
    assert len({result.mean for result in results}) > 8


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="policy must be one of 'sp_ff'"):
        blocking("nsfnet", policy="best", **BUSY)
    with pytest.raises(ValueError, match="actions must be in"):
        blocking("nsfnet", policy=lambda obs, mask: np.full(len(obs), 99), **BUSY)
    with pytest.raises(FileNotFoundError, match="one of nsfnet, cost239, usnet, got 'nfsnet'"):
        blocking("nfsnet", **BUSY)
    with pytest.raises(ValueError, match="different names"):
        compare("nsfnet", wavelengths=4, loads=[1], policies=["ksp_ff", "KSP-FF"])
    for loads in (1, b"12", {1, 2}, {1: 2}):
        with pytest.raises(TypeError, match="loads must be a list"):
            compare("nsfnet", wavelengths=4, loads=loads)


def test_ctrl_c_stops_an_endless_run():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        blocking("nsfnet", wavelengths=16, load=100, requests=10**15)


def test_the_examples_policy_blocks_less_than_first_fit(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rwa_policy.py"))["main"](20_000)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    blocked = {policy: float(percent) for load, policy, percent, *_ in rows if load == "100"}
    assert blocked["linear_policy"] < blocked["ksp_ff"] - 1
