import os
import signal
import threading
import time
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
import pytest

from fastrl.optical import RwaGame, SubprocEnv
from fastrl.parallel import WorkerDiedError, WorkerError


def games():
    """The class is made in here so that it travels by value, and workers need not import pytest."""

    class Counter:
        """Observes 0, 1, 2 in one reused array, and then ends with reward 5."""

        def __init__(self, log=None):
            self.obs, self.log, self.net = np.zeros(1), log, (os.getpid(), np.random.random())

        def reset(self):
            self.obs[:] = 0
            return self.obs, 0, False, None

        def step(self, action):
            if callable(action):
                return action(self)
            self.obs += 1
            done = self.obs[0] == 2
            return self.obs, 5 if done else 1, done, {"seen": int(self.obs[0])}

        def close(self):
            if self.log:
                with open(self.log, "a") as file:
                    file.write("closed\n")

    return Counter


@pytest.fixture(scope="module")
def shared():
    np.random.seed(0)
    with SubprocEnv([games()] * 2, workers=2) as env:
        yield env


@pytest.fixture
def env(shared):
    shared.reset()
    return shared


def step(env, actions):
    env.step_async(actions)
    return env.step_wait()


def test_the_first_fit_baseline_runs_as_it_does_on_lone_games():
    makers = [partial(RwaGame, "nsfnet", 2, 1, 30, 25, 3, seed=seed) for seed in range(3)]
    lone = [make() for make in makers]
    with SubprocEnv([*makers[:2], makers[2]()], workers=1) as env:
        obs, rewards, dones, infos = env.reset()
        assert obs.tolist() == [list(game.reset()[0]) for game in lone]
        assert (rewards.tolist(), dones.tolist(), infos.tolist()) == ([0] * 3, [False] * 3, [None] * 3)
        episodes = later_paths = 0
        for _ in range(120):
            found, path, wave = env.exist_rw_allocation(env.k_shortest_paths(obs))
            actions = np.where(found, path * 2 + wave, 6)
            obs, rewards, dones, infos = results = step(env, actions)
            assert [result.shape for result in results] == [(3, 2), (3,), (3,), (3,)]
            for i, game in enumerate(lone):
                seen, reward, done, info = game.step(actions[i])
                if done:
                    seen, info = game.reset()[0], {"final_obs": seen, "final_info": info}
                assert (tuple(obs[i]), rewards[i], dones[i], infos[i]) == (seen, reward, done, info)
            episodes, later_paths = episodes + dones.sum(), later_paths + (path > 0).sum()
        assert episodes >= 3
        assert later_paths

        with pytest.raises(ValueError, match=r"actions\[2\] must be at most 6, got 7"):
            env.step_async([0, 0, 7])
        assert step(env, [-1] * 3)[2].all()  # a pause restarts nothing
        for net, game in zip(env.net(), lone, strict=True):
            for link in net.topology.links:
                assert net.free_wavelengths(link[:2]) == game.net.free_wavelengths(link[:2])
        assert step(env, np.zeros((3, 1), int))[1].tolist() == [game.step(0)[1] for game in lone]


def test_an_episodes_last_reward_observation_and_info_arrive(env):
    step(env, [0, 0])
    obs, rewards, dones, infos = step(env, [0, 0])
    assert (obs.tolist(), rewards.tolist(), dones.tolist()) == ([[0], [0]], [5, 5], [True, True])
    assert infos[0] == {"seen": 2, "final_obs": [2], "final_info": {"seen": 2}}


def test_an_error_names_its_game_and_leaves_the_others_running(env):
    with pytest.raises(WorkerError, match=r"(?s)Environment 1 raised ZeroDivisionError.*<lambda>"):
        step(env, [0, lambda game: 1 / 0])
    with pytest.raises(WorkerError, match=r"Environment 0 raised .*pickle"):
        step(env, [lambda game: (game.obs, 0, False, threading.Lock()), 0])
    assert env.reset()[0].tolist() == [[0], [0]]


def test_a_failing_constructor_is_named():
    with pytest.raises(WorkerError, match="Environment 1 raised ZeroDivisionError"):
        SubprocEnv([games(), lambda: 1 / 0], workers=1)


def test_a_stuck_worker_and_a_killed_one_are_reported_and_closing_ends_both():
    env = SubprocEnv([games()] * 2, workers=2)
    pids = [pid for pid, _ in env.net()]
    env.step_async([lambda game: time.sleep(600)] * 2)
    with pytest.raises(TimeoutError, match="environment 1"):
        env.step_wait(timeout=0.1)
    os.kill(pids[1], signal.SIGKILL)
    with pytest.raises(WorkerDiedError, match=r"environment 1 .*SIGKILL"):
        env.step_wait()
    env.close(timeout=0.1)
    assert not any(map(psutil.pid_exists, pids))


def test_wrong_counts_and_calls_out_of_order_are_refused(env):
    for actions in ([0], [0, 0, 0]):
        with pytest.raises(ValueError, match=f"one entry for each of 2 games, got {len(actions)}"):
            env.step_async(actions)
    with pytest.raises(TypeError, match="actions must be a list"):
        env.step_async({0, 1})
    with pytest.raises(RuntimeError, match="No step is pending"):
        env.step_wait()
    env.step_async([0, 0])
    assert env.waiting
    for call in (env.reset, env.net, lambda: env.step_async([0, 0])):
        with pytest.raises(RuntimeError, match="already pending"):
            call()
    assert env.step_wait()[0].tolist() == [[1], [1]]


def test_any_observation_is_stacked_and_a_mismatch_is_named(env):
    def observing(obs, info=None):
        return lambda game: (obs, 0, False, info)

    assert step(env, [observing({"a": 1})] * 2)[0].tolist() == [{"a": 1}] * 2
    assert step(env, [observing(([1, 2], "x"))] * 2)[0].tolist() == [([1, 2], "x")] * 2
    assert step(env, [observing(0, "text"), observing(0, [1, 2])])[3].tolist() == ["text", [1, 2]]
    with pytest.raises(ValueError, match=r"environment 1 has shape \(2,\), but .* shape \(1,\)"):
        step(env, [0, observing([1, 2])])


def test_games_draw_apart_and_repeatably_from_the_global_generator(env):
    def draws(env):
        later = step(env, [lambda game: (np.random.random(), 0, False, None)] * 2)[0]
        return [*(draw for _, draw in env.net()), *later]

    np.random.seed(0)
    with SubprocEnv([games()] * 2, workers=1) as one_worker:
        together = draws(one_worker)
    assert len(set(together)) == 4
    assert draws(env) == together


def test_a_gymnasium_env_is_a_game():
    with SubprocEnv([partial(gym.make, "CartPole-v1", max_episode_steps=1)]) as env:
        assert env.reset()[0].shape == (1, 4)
        with pytest.raises(ValueError, match="must be at most 1"):
            env.step_async([2])
        _, _, dones, (info,) = step(env, [0])
    assert (dones[0], info["terminated"], info["truncated"]) == (True, False, True)


def test_closing_collects_a_pending_step_and_closes_each_game_once_in_silence(tmp_path, capfd):
    env = SubprocEnv([partial(games(), str(tmp_path / "log"))] * 3, workers=1)
    step(env, [0, 0, 0])
    env.step_async([0, 0, 0])  # which ends the episodes
    env.close()
    env.close()
    assert env.closed
    assert (tmp_path / "log").read_text() == "closed\n" * 3
    assert capfd.readouterr() == ("", "")
    with pytest.raises(RuntimeError, match="closed"):
        env.step_async([0, 0, 0])


def test_what_is_not_a_list_of_games_is_refused():
    with pytest.raises(ValueError, match="envs must hold at least one"):
        SubprocEnv([])
    with pytest.raises(TypeError, match=r"envs\[0\] must be a game"):
        SubprocEnv(["nsfnet"])
    with pytest.raises(ValueError, match=r"envs\[1\] must be a game of its own"):
        SubprocEnv([RwaGame("nsfnet")] * 2)
