"""RWA under first fit. XLRON's figure is its best on one core of this class of machine, from another run."""

import time

import pytest

from benchmarks.rows import OURS, Figure, Race
from fastrl.optical import OpticalVectorEnv, Topology, blocking

SECTION = "Optical networks"
XLRON = {"XLRON": 1 / 163_000}
NSFNET = {"wavelengths": 40, "load": 230, "k": 5, "order": "length"}
GERMANY = {"wavelengths": 320, "load": 4000, "k": 50}

FIRST_FIT = Race(SECTION, "RWA first fit, NSFNET, W 40, k 5, a request", target=40, recorded=XLRON)
STEPS = Race(SECTION, "RWA with observations and masks, 256 games, a step", target=15, recorded=XLRON)
SET_UP = Figure(SECTION, "germany50, W 320, k 50: reading, paths and 16 games", "s")
LARGE_STEPS = Figure(SECTION, "germany50, W 320, k 50: steps with observations and masks", "a second")
LARGE_FIRST_FIT = Figure(SECTION, "germany50, W 320, k 50: first-fit requests", "a second")


@pytest.fixture
def germany50(reference_data):
    return reference_data / "rwa/topologies/optical-rl-gym/germany50.xml"


def stepper(topology, num_envs, warmup, **options):
    """Choosing the first fit is part of each step, as it is for the peer."""
    env = OpticalVectorEnv(topology, num_envs, episode_length=10**12, **options)
    env.reset(seed=0)

    def play(steps):
        for _ in range(steps):
            result = env.step(env.heuristic_actions("ksp_ff"))
        return result

    play(warmup)
    return play


def rate(items, function):
    start = time.perf_counter()
    function()
    return items / (time.perf_counter() - start)


def test_rwa_first_fit(race, sized):
    requests = sized(1_000_000, 100_000)
    result = race(
        FIRST_FIT, "fastrl", lambda: blocking("nsfnet", requests=requests, seed=0, **NSFNET), items=requests
    )
    assert result.mean == pytest.approx(0.029, abs=0.003)


@pytest.mark.parametrize("who", OURS)
def test_rwa_steps(race, sized, who):
    play = stepper("nsfnet", 256, sized(1500, 1), **NSFNET)
    assert race(STEPS, who, lambda: play(20), items=20 * 256)[0].shape == (256, 201, 6)


def test_rwa_large_set_up(record, germany50):
    assert record(SET_UP, lambda: 1 / rate(1, lambda: OpticalVectorEnv(germany50, 16, **GERMANY).reset())) > 0


def test_rwa_large_steps(record, sized, germany50):
    play, steps = stepper(germany50, 16, sized(8000, 1), **GERMANY), sized(1000, 1)
    assert record(LARGE_STEPS, lambda: rate(16 * steps, lambda: play(steps))) > 0


def test_rwa_large_first_fit(record, sized, germany50):
    topology, requests = Topology.read(germany50), sized(2_000_000, 20)
    topology.paths("Essen", "Berlin", k=50)

    def run():
        blocking(topology, requests=requests, warmup=0, seed=0, **GERMANY)

    assert record(LARGE_FIRST_FIT, lambda: rate(requests, run)) > 0
