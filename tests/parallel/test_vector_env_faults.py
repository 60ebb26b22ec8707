import os
import signal
import threading
import time
from functools import partial
from itertools import repeat

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from fastrl.parallel import WorkerDiedError, WorkerError, WorkerVectorEnv
from tests.parallel.jobs import FOREVER, alive, fail, wait_for
from tests.parallel.toys import Counter


def stuck():
    return Counter(lambda env: time.sleep(FOREVER))


@pytest.fixture(params=["thread", "sync"])
def pair(request):
    with WorkerVectorEnv([Counter] * 2, workers=2, backend=request.param) as env:
        env.reset()
        yield env


def test_a_constructors_error_names_its_environment(backend):
    with pytest.raises(WorkerError, match=r"(?s)Environment 2 raised ValueError: no map.*in fail"):
        WorkerVectorEnv([Counter, Counter, partial(fail, "no map")], workers=2, backend=backend)


@pytest.mark.parametrize(
    ("on_step", "message"),
    [
        (lambda env: fail("fell off"), r"ValueError: fell off.*in fail"),
        (lambda env: ([0], 0, False, False, {"lock": threading.Lock()}), "TypeError: cannot pickle"),
        (lambda env: ([0, 0], 0, False, False, {}), r"shape \(2,\), but its space has shape \(1,\)"),
        (lambda env: ([0], [1, 2], False, False, {}), r"The reward must be one number, got shape \(2,\)"),
        (lambda env: (7, 0, False, False, {}), r"shape \(\), but its space has shape \(1,\)"),
    ],
)
def test_a_steps_error_names_its_environment_and_a_reset_recovers(on_step, message):
    with WorkerVectorEnv([Counter, Counter, partial(Counter, on_step)], workers=2, backend="thread") as env:
        env.reset()
        with pytest.raises(WorkerError, match=f"(?s)Environment 2 raised.*{message}"):
            env.step([0, 0, 0])
        with pytest.raises(ResetNeeded):
            env.step([0, 0, 0])
        env.set_attr("on_step", None)
        assert env.reset()[0].tolist() == [[0]] * 3
        assert env.step([0, 0, 0])[0].tolist() == [[1]] * 3


def test_an_error_does_not_wait_for_a_stuck_neighbour():
    with WorkerVectorEnv([stuck, partial(Counter, lambda env: fail("fell off"))], workers=2) as env:
        env.reset()
        with pytest.raises(WorkerError, match="Environment 1"):
            env.step([0, 0])


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_worker_is_named_with_its_signal(victim):
    with WorkerVectorEnv([Counter] * 2, workers=2) as env:
        env.reset()
        pids = env.get_attr("pid")
        os.kill(pids[victim], signal.SIGKILL)
        for call in (partial(env.step, [0, 0]), env.reset):
            with pytest.raises(WorkerDiedError, match=f"environment {victim} was killed by SIGKILL"):
                call()
    assert not any(map(alive, pids))


def test_closing_ends_a_stuck_worker_and_still_closes_the_others(tmp_path):
    env = WorkerVectorEnv([stuck, partial(Counter, on_close=(tmp_path / "closed").touch)], workers=2)
    env.reset()
    pids = env.get_attr("pid")
    env.step_async([0, 0])
    env.close(timeout=3)
    assert not any(map(alive, pids))
    assert (tmp_path / "closed").exists()


def test_a_step_that_timed_out_can_still_be_collected(tmp_path):
    with WorkerVectorEnv([partial(Counter, lambda env: wait_for(tmp_path / "go"))], backend="thread") as env:
        env.reset()
        env.step_async([0])
        with pytest.raises(TimeoutError, match="environment 0"):
            env.step_wait(timeout=0.01)
        (tmp_path / "go").touch()
        assert env.step_wait()[0].item() == 1


@pytest.mark.parametrize("actions", [[0], [0, 0, 0], np.zeros(3, int), 0, np.array(0), None, {0, 1}, "01"])
def test_what_is_not_one_action_each_moves_nothing(pair, actions):
    with pytest.raises(ValueError, match="actions must"):
        pair.step(actions)
    assert pair.get_attr("count") == (0, 0)


def test_calls_out_of_order_never_leave_results_one_behind(pair):
    with pytest.raises(RuntimeError, match="No step is pending"):
        pair.step_wait()
    pair.step_async([0, 0])
    some = partial(pair.reset, options={"reset_mask": [True, False]})
    for call in (partial(pair.step, [0, 0]), partial(pair.get_attr, "count"), some):
        with pytest.raises(RuntimeError, match="already pending"):
            call()
    assert pair.reset()[0].tolist() == [[0], [0]]
    assert pair.step([0, 0])[0].tolist() == [[1], [1]]


def test_without_autoreset_a_finished_environment_must_be_reset():
    with WorkerVectorEnv([Counter] * 2, backend="thread", autoreset_mode="Disabled") as env:
        for call in (partial(env.step, [0, 0]), partial(env.reset, options={"reset_mask": [True, False]})):
            with pytest.raises(ResetNeeded):
                call()
        env.reset()
        env.step([0, 0])
        env.step([0, 0])
        options = {"reset_mask": np.array([True, False])}
        assert env.reset(options=options)[0].tolist() == [[0], [2]]
        assert "reset_mask" in options
        with pytest.raises(ResetNeeded, match="environment 1 is over"):
            env.step([0, 0])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"seed": [1]}, ValueError, "seed must have one entry for each of 2"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": [1, "2"]}, TypeError, r"seed\[1\] must be an integer"),
        ({"options": 3}, TypeError, "options must be a dict"),
        ({"options": {"reset_mask": [True]}}, ValueError, r"reset_mask.* must have shape \(2,\)"),
        ({"options": {"lock": threading.Lock()}}, TypeError, "must be picklable"),
    ],
)
@pytest.mark.parametrize("pair", ["thread"], indirect=True)
def test_a_refused_reset_changes_nothing(pair, arguments, kind, message):
    pair.step([0, 0])
    with pytest.raises(kind, match=message):
        pair.reset(**arguments)
    assert pair.step([0, 0])[0].tolist() == [[2], [2]]


class Wider(Counter):
    observation_space = spaces.Box(0, 100, (2,), np.float32)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"env_fns": []}, ValueError, "env_fns must hold at least one"),
        ({"env_fns": repeat(Counter)}, ValueError, "env_fns must hold at most 65,536"),
        ({"env_fns": Counter}, TypeError, "env_fns must be a list"),
        ({"env_fns": [Counter()]}, TypeError, r"env_fns\[0\] must be a function"),
        ({"env_fns": [int]}, WorkerError, "must return a gymnasium.Env, got int"),
        ({"env_fns": [partial(lambda env: env, Counter())] * 2}, WorkerError, "must make a new object"),
        ({"env_fns": [Counter, Wider]}, ValueError, r"environment 1 has .*\(2,\).* 0 has .*\(1,\)"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"autoreset_mode": "never"}, ValueError, "autoreset_mode must be one of"),
        ({"copy": "no"}, TypeError, "copy must be True or False"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, kind, message):
    with pytest.raises(kind, match=message):
        WorkerVectorEnv(**{"env_fns": [Counter], "workers": 1, "backend": "thread", **arguments})


def test_closing_closes_each_environment_once_even_if_one_raises(backend, tmp_path):
    def note(index):
        with open(tmp_path / "closed", "a") as file:
            file.write(str(index))
        if index == 1:
            raise OSError("disk full")

    env = WorkerVectorEnv(
        [partial(Counter, None, partial(note, n)) for n in range(3)], workers=2, backend=backend
    )
    env.reset()
    env.step_async([0, 0, 0])
    with pytest.raises(WorkerError, match="Closing environment 1 raised OSError: disk full"):
        env.close()
    env.close()
    assert env.closed
    assert sorted((tmp_path / "closed").read_text()) == ["0", "1", "2"]
    for call in (partial(env.step, [0, 0, 0]), env.step_wait, env.reset, env.render):
        with pytest.raises(RuntimeError, match="closed"):
            call()


def test_a_forgotten_environment_is_closed(tmp_path):
    (pid,) = WorkerVectorEnv([partial(Counter, on_close=(tmp_path / "closed").touch)]).get_attr("pid")
    assert (tmp_path / "closed").exists()
    assert not alive(pid)
