"""The state that checkpoints keep of compiled environments."""

import numpy as np
import pytest
import safetensors.numpy
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

import fastrl
from fastrl.envs._state import get_state, set_state
from fastrl.optical import TickTraffic
from tests.envs.test_numba_env import drifting
from tests.parallel.toys import assert_same

OPTICAL = {"wavelengths": 2, "episode_length": 7}
MAKERS = {
    "pendulum": lambda **options: fastrl.make_vec("Pendulum-v1", 4, max_episode_steps=7, **options),
    "numba": lambda **options: drifting(max_episode_steps=7, **options),
    "optical": lambda **options: fastrl.make_vec("fastrl/RWA-v0", 4, load=20, **OPTICAL, **options),
    "ticks": lambda **options: fastrl.make_vec(
        "fastrl/RWA-v0", 4, load=TickTraffic(0, 9), **OPTICAL, **options
    ),
}
KINDS = pytest.mark.parametrize("kind", MAKERS)


def play(envs, steps):
    envs.action_space.seed(steps)
    choose = getattr(envs, "heuristic_actions", lambda policy: envs.action_space.sample())
    return [envs.step(choose("random")) for _ in range(steps)]


@KINDS
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("steps", [7, 30])
def test_other_environments_carry_on_from_a_saved_state(kind, mode, steps):
    first, second = MAKERS[kind](autoreset_mode=mode), MAKERS[kind](autoreset_mode=mode)
    first.reset()
    if kind == "pendulum":
        first.set_attr("g", [1, 2, 3, 4])
        kinds = np.random.MT19937, np.random.Philox, np.random.SFC64, np.random.PCG64DXSM
        first.set_attr("np_random", [np.random.Generator(each(1)) for each in kinds])
    last = play(first, steps)[-1]
    state = get_state(first)
    expected = play(first, 40)
    obs, info = set_state(second, safetensors.numpy.load(safetensors.numpy.save(state)))
    assert_same((obs, info.get("action_mask")), (last[0], last[4].get("action_mask")))
    assert_same(get_state(second), state)
    assert_same(play(second, 40), expected)
    assert first.np_random_seed == second.np_random_seed


@KINDS
def test_a_state_from_before_the_first_reset_needs_one(kind):
    envs = MAKERS[kind]()
    state = get_state(envs)
    expected = envs.reset(seed=1)
    assert set_state(envs, state) is None
    with pytest.raises(ResetNeeded):
        envs.step(envs.action_space.sample())
    assert_same(envs.reset(seed=1), expected)


@KINDS
def test_a_damaged_state_is_refused_whole_or_is_harmless(kind):
    envs, rng, refused = MAKERS[kind](), np.random.default_rng(0), 0
    envs.reset(seed=0)
    play(envs, 20)
    good = get_state(envs)
    for _ in range(300):
        state = {name: array.copy() for name, array in good.items()}
        damaged = state[rng.choice([*state, "state", "state"])].reshape(-1).view(np.uint8)
        damaged[rng.integers(len(damaged), size=4)] = rng.integers(256, size=4)
        set_state(envs, good)
        try:
            set_state(envs, state)
        except ValueError:
            refused += 1
            assert_same(get_state(envs), good)
        play(envs, 12)
    assert refused > 30
    with pytest.raises(ValueError, match=r"'elapsed' of shape \(4,\)"):
        set_state(envs, get_state(fastrl.make_vec("CartPole-v1", 3)))
