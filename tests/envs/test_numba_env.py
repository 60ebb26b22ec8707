import copy
import gc
import runpy
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from fastrl.envs import NumbaVectorEnv
from tests.parallel.toys import assert_same, assert_same_run


def start(state, rng):
    state[0], state[1], state[2] = rng.uniform(-1, 1), rng.normal(), rng.integers(0, 5)


def drift(state, action, rng):
    state[0] += action[0] * rng.random() - action[1]
    state[2] += 1
    return state[0] * state[2], abs(state[0]) > 2


def corner(state, obs):
    obs[0, 0], obs[1, 1] = state[0], state[2]


SPACES = {
    "observation_space": spaces.Box(-np.inf, np.inf, (2, 2)),
    "action_space": spaces.MultiDiscrete([3, 2]),
}
LINE = {"observation_space": spaces.Discrete(5), "action_space": spaces.Discrete(9, start=-1)}


class Interpreted(gymnasium.Env):
    """The same functions, run by Python."""

    observation_space, action_space = SPACES.values()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(3)
        start(self.state, self.np_random)
        return self.observe(), {}

    def step(self, action):
        reward, terminated = drift(self.state, action, self.np_random)
        return self.observe(), reward, terminated, False, {}

    def observe(self):
        obs = np.zeros((2, 2), np.float32)
        corner(self.state, obs)
        return obs


def drifting(**options):
    return NumbaVectorEnv(start, drift, 4, observe=corner, state_size=3, **SPACES, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_compiled_functions_match_the_same_functions_in_gymnasium(mode):
    theirs = SyncVectorEnv([lambda: gymnasium.wrappers.TimeLimit(Interpreted(), 6)] * 4, autoreset_mode=mode)
    assert_same_run(drifting(max_episode_steps=6, autoreset_mode=mode), theirs, 100)


def test_a_copy_goes_on_as_the_original_does():
    env = drifting()
    env.reset(seed=0)
    twin, actions = copy.deepcopy(env), [[2, 0]] * 4
    assert_same([twin.step(actions) for _ in range(20)], [env.step(actions) for _ in range(20)])
    with pytest.raises(ValueError, match=r"in \[0, 1\], got 2 for environment 0"):
        env.step([[0, 2]] * 4)


@numba.njit
def to_zero(state, rng):
    state[:] = 0


def risky(state, action, rng):
    if action == -1:
        raise ValueError("no way back")
    state[action] += 3
    return 1, False


def test_environments_and_their_copies_keep_the_values_from_when_they_were_made():
    bonus, table = np.zeros(1), np.ones(5_000_000)
    lookup = numba.njit(lambda index: table[index])

    def reset(state, rng):
        state[0] = 0

    def step(state, action, rng):
        return lookup(action) + bonus[0], False

    def reward(env):
        env.reset(seed=0)
        return env.step([0])[1][0]

    old = NumbaVectorEnv(reset, step, 1, **LINE)
    bonus[0], table = 10, np.full(2, 3.0)
    new = NumbaVectorEnv(reset, step, 1, **LINE)
    gc.collect()
    assert [reward(env) for env in (old, copy.deepcopy(old), new)] == [1, 1, 13]


def test_errors_in_compiled_code_reach_the_caller():
    env = NumbaVectorEnv(to_zero, risky, 2, state_size=2, **LINE)
    for action, message in ((-1, "ValueError: no way back"), (7, "IndexError")):
        env.reset()
        assert env.step([0, 1])[0].tolist() == [3, 0]
        with pytest.raises(RuntimeError, match=f"test_numba_env.risky: Environment 1 raised {message}"):
            env.step([0, action])
        with pytest.raises(ResetNeeded):
            env.step([0, 0])


def test_an_error_in_reset_reaches_the_caller():
    def reset(state, rng):
        state[1] = 0

    with pytest.raises(RuntimeError, match="Environment 0 raised IndexError"):
        NumbaVectorEnv(reset, risky, 2, **LINE).reset()


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"reset": None}, TypeError, "reset must be a function"),
        ({"step": lambda state: (0, False)}, TypeError, r"could not compile step\(state, action, rng\)"),
        ({"step": lambda state, action, rng: 1.0}, TypeError, r"step must return \(reward, terminated\)"),
        ({"mask": 1}, TypeError, "mask must be a function"),
        (
            {"mask": corner, "action_space": spaces.Box(0, 1)},
            ValueError,
            "mask needs a Discrete action_space",
        ),
        ({"observation_space": spaces.Text(3)}, TypeError, "observation_space must be a Box"),
        ({"observation_space": spaces.Box(0, 1, (2,), np.float16)}, TypeError, "observation_space.*float16"),
        ({"observation_space": spaces.MultiBinary(3), "state_size": 2}, ValueError, "state_size must be at"),
    ],
)
def test_mistakes_are_refused_by_name(arguments, kind, message):
    with pytest.raises(kind, match=message):
        NumbaVectorEnv(**{"reset": to_zero, "step": risky, "num_envs": 2, **LINE, **arguments})


def test_the_example_steers_better_than_it_drifts(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "numba_env.py"), run_name="__main__")
    adrift, steered = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines())
    assert adrift + 0.2 < steered
