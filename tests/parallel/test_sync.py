"""The "sync" backend, and `make_vec`'s choice between it and workers."""

import gc
import os
import random
import time
from functools import partial
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import fastrl
from fastrl._core.cores import usable_cores
from fastrl.parallel import WorkerError, WorkerVectorEnv
from tests.parallel.jobs import fail
from tests.parallel.toys import Counter, assert_same

several_cores = pytest.mark.skipif(usable_cores() < 2, reason="workers never pay on one core")


class Reusing(Counter):
    """Fills the same containers again at each step, and changes its action."""

    action_space = gymnasium.spaces.Box(0, 9, (1,))

    def __init__(self):
        super().__init__()
        self.obs, self.info = np.zeros(1, np.float32), {"path": [], "inner": {"pair": (np.zeros(1), "a")}}

    def reset(self, **arguments):
        self.obs[:] = 0
        return self.obs, self.info

    def step(self, action):
        action += 1
        self.obs += action
        self.info["path"].append(self.obs.item())
        self.info["inner"]["pair"][0][:] = self.obs
        return self.obs, 0, self.obs.item() > 1, False, self.info


class Meddler(Counter):
    """Leaves traces in its process, and with `log` on the disk."""

    made = 0

    def __init__(self, seconds=0, log=None, unused=None):
        super().__init__(lambda env: time.sleep(seconds) if seconds else None)
        Meddler.made += 1
        print("made", np.random.random(), random.random())
        if log:
            with open(log, "a") as file:
                file.write("made\n")


class Fussy(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed + options["level"])


class Crashing(Counter):
    def step(self, action):
        os._exit(1)


@pytest.fixture(autouse=True)
def registry():
    with patch.dict(gymnasium.registry):
        for kind in (Meddler, Fussy, Crashing):
            gymnasium.register(f"{kind.__name__}-v0", kind)
        yield


def processes(envs):
    return set(envs.get_attr("pid"))


def test_results_are_the_callers_as_they_are_from_workers():
    def play(backend):
        with WorkerVectorEnv([Reusing] * 2, backend=backend, autoreset_mode="SameStep") as envs:
            actions = np.zeros((2, 1), np.float32)
            return [envs.reset(), *(envs.step(actions) for _ in range(5)), actions]

    assert_same(play("sync"), play("thread"))


def test_an_error_names_its_environment_and_a_reset_recovers():
    with WorkerVectorEnv([Counter, partial(Counter, lambda env: fail("fell off"))], backend="sync") as envs:
        envs.reset()
        envs.step_async([0, 0])
        with pytest.raises(WorkerError, match="Environment 1 raised ValueError: fell off") as error:
            envs.step_wait()
        assert isinstance(error.value.__cause__, ValueError)
        with pytest.raises(ResetNeeded):
            envs.step([0, 0])
        with pytest.raises(AttributeError, match="colour"):
            envs.get_attr("colour")
        assert envs.reset()[0].tolist() == [[0], [0]]


def test_ctrl_c_is_itself_and_then_needs_a_reset():
    def interrupt(env):
        raise KeyboardInterrupt

    with WorkerVectorEnv([Counter, partial(Counter, interrupt)], backend="sync") as envs:
        envs.reset()
        with pytest.raises(KeyboardInterrupt):
            envs.step([0, 0])
        with pytest.raises(ResetNeeded):
            envs.step([0, 0])


def test_an_info_that_holds_itself_is_refused():
    info = {}
    info["again"] = info
    for backend in ("sync", "thread"):
        with WorkerVectorEnv([partial(Counter, lambda env: ([0], 0, 0, 0, info))], backend=backend) as envs:
            envs.reset()
            with pytest.raises((ValueError, WorkerError), match="must not hold itself"):
                envs.step([0])


def test_each_environment_is_closed_once_however_the_vector_ends():
    closed = []
    make = partial(Counter, on_close=lambda: closed.append(1))
    with WorkerVectorEnv([make], backend="sync") as envs:
        envs.close()
    with pytest.raises(WorkerError, match="Environment 1 raised ValueError: no map"):
        WorkerVectorEnv([make, partial(fail, "no map")], backend="sync")
    envs = WorkerVectorEnv([make], backend="sync")
    del envs
    gc.collect()
    assert len(closed) == 3


def test_quick_steps_stay_here_and_timing_them_leaves_no_trace(capfd):
    def traces(make):
        np.random.seed(0), random.seed(0)
        before = Meddler.made
        with make("Meddler-v0", 2) as envs:
            return processes(envs), Meddler.made - before, np.random.random(), capfd.readouterr()

    assert traces(fastrl.make_vec) == traces(partial(fastrl.make_vec, backend="sync"))


def test_gymnasiums_own_quick_environments_stay_here():
    with fastrl.make_vec("FrozenLake-v1", 2) as envs:
        envs.set_attr("pid", os.getpid)
        assert processes(envs) == {os.getpid()}


@several_cores
def test_slow_steps_get_workers_and_are_timed_once(tmp_path):
    for _ in range(2):
        with fastrl.make_vec("Meddler-v0", 2, seconds=0.002, log=tmp_path / "log") as envs:
            assert len(processes(envs) - {os.getpid()}) == 2
    assert (tmp_path / "log").read_text().count("made") == 5


@pytest.mark.parametrize("options", [{"num_envs": 1}, {"backend": "sync"}, {"workers": 1}])
def test_nothing_is_timed_where_there_is_no_choice(options, tmp_path):
    with fastrl.make_vec("Meddler-v0", **{"num_envs": 2, **options}, log=tmp_path / "log") as envs:
        assert (processes(envs) == {os.getpid()}) == ("workers" not in options)
        assert (tmp_path / "log").read_text().count("made") == envs.num_envs


def test_what_cannot_be_timed_or_pickled_stays_here():
    with fastrl.make_vec("Fussy-v0", 2) as envs:
        envs.reset(seed=0, options={"level": 1})
        assert processes(envs) == {os.getpid()}
    with fastrl.make_vec("Meddler-v0", 2, unused=(each for each in ()), disable_env_checker=True) as envs:
        assert processes(envs) == {os.getpid()}


@several_cores
def test_what_crashes_is_kept_apart():
    with fastrl.make_vec("Crashing-v0", 2) as envs:
        assert os.getpid() not in processes(envs)
