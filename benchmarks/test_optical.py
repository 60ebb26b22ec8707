"""RWA under first fit. XLRON's figure is its best on one core of this class of machine, timed separately."""

import numpy as np
import pytest

from fastrl._bench.rows import OPTICAL, OURS, Race
from fastrl.optical import FEATURES, OpticalVectorEnv, Topology, blocking

XLRON = {"XLRON": 1 / 163_000}
NSFNET = {"wavelengths": 40, "load": 230, "k": 5, "order": "length"}

FIRST_FIT = Race(OPTICAL, "NSFNET, 40 wavelengths, 5 paths: first fit, per request", 40, recorded=XLRON)
STEPS = Race(OPTICAL, "NSFNET: 256 environments with observations and masks, per step", 15, recorded=XLRON)
LARGE_FIRST_FIT = Race(OPTICAL, "germany50, 320 wavelengths, 50 paths: first fit, per request")
LARGE_STEPS = Race(OPTICAL, "germany50: 16 environments with observations and masks, per step")
SET_UP = Race(OPTICAL, "germany50: reading the file, finding the paths and making 16 environments")


@pytest.fixture
def germany50(reference_data):
    return reference_data / "rwa/topologies/optical-rl-gym/germany50.xml"


@pytest.fixture
def large(sized):
    return {"wavelengths": 320, "load": 4000, "k": sized(50, 2)}


def check_masks(obs, info):
    """The last action refuses the request, and is the only one that needs no free wavelength."""
    np.testing.assert_array_equal(obs[:, :-1, FEATURES.index("fits")], info["action_mask"][:, :-1])


def race_steps(race, row, who, envs, warmup, steps):
    """Choosing the first fit is part of each step, as it is for the peer."""

    def play(steps):
        for _ in range(steps):
            actions = envs.heuristic_actions("ksp_ff")
            result = envs.step(actions)
        return actions, result

    envs.reset(seed=0)
    play(warmup)
    actions, (obs, rewards, _, _, info) = race(row, who, lambda: play(steps), items=steps * envs.num_envs)
    np.testing.assert_array_equal(rewards, np.where(actions == envs.single_action_space.n - 1, -1, 1))
    check_masks(obs, info)


def test_rwa_first_fit(race, sized):
    requests = sized(1_000_000, 100_000)
    result = race(
        FIRST_FIT, "fastrl", lambda: blocking("nsfnet", requests=requests, seed=0, **NSFNET), items=requests
    )
    assert result.mean == pytest.approx(0.029, abs=0.003)


@pytest.mark.parametrize("who", OURS)
def test_rwa_steps(race, sized, who):
    envs = OpticalVectorEnv("nsfnet", 256, episode_length=10**12, **NSFNET)
    race_steps(race, STEPS, who, envs, sized(1500, 1), 20)


def test_rwa_large_first_fit(race, sized, germany50, large):
    topology, requests = Topology.read(germany50), sized(2_000_000, 20)
    topology.paths("Essen", "Berlin", k=large["k"])

    def run():
        return blocking(topology, requests=requests, warmup=0, seed=0, **large)

    result = race(LARGE_FIRST_FIT, "fastrl", run, items=requests, rounds=1)
    assert result.requests == requests
    assert result.mean < 0.2


def test_rwa_large_steps(race, sized, germany50, large):
    envs = OpticalVectorEnv(germany50, 16, episode_length=10**12, **large)
    race_steps(race, LARGE_STEPS, "fastrl", envs, sized(8000, 1), sized(20, 1))


def test_rwa_large_set_up(race, germany50, large):
    OpticalVectorEnv("nsfnet", 1, **NSFNET)  # imports stay out of the timing
    check_masks(*race(SET_UP, "fastrl", lambda: OpticalVectorEnv(germany50, 16, **large).reset(), rounds=1))
