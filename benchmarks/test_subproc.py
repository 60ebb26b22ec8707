"""`SubprocEnv` beside the script that it replaces, which has a process for each game."""

from contextlib import closing
from functools import partial

import pytest
from numpy.testing import assert_array_equal

from fastrl._bench.cases import originals
from fastrl._bench.rows import OPTICAL, ORIGINAL, Race
from fastrl.optical import RwaGame, SubprocEnv

STEPS = 20
ROW = Race(OPTICAL, "`SubprocEnv`: 16 NSFNET games, per step", parallel=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("who", ["fastrl", ORIGINAL])
def test_subproc_env(race, sized, who):
    count, game = sized(16, 2), partial(RwaGame, "nsfnet", max_iter=10**6, seed=0)
    kind = originals.load("subproc_env").SubprocEnv if who == ORIGINAL else SubprocEnv
    steps = 0

    def run():
        nonlocal steps
        for _ in range(STEPS):
            envs.step_async([0] * count)
            result = envs.step_wait()
        steps += STEPS
        return result[0]

    with closing(kind([game] * count)) as envs:
        envs.reset()
        obs = race(ROW, who, run, items=STEPS * count)
    alone = game()
    alone.reset()
    for _ in range(steps):
        expected = alone.step(0)[0]
    assert_array_equal(obs, [expected] * count)
