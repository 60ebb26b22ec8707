"""Trains fastrl's native learner and Stable-Baselines3 with the same settings, and compares their returns.

Each run is kept in runs/learning. SB3's are repeated only when the job or a package's version has changed.
"""

import argparse
import json
import time
from dataclasses import asdict
from importlib.metadata import version

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.learning_report import draw, tables
from benchmarks.pages import COMPARISON, ROOT, write_part
from benchmarks.trainers import Job, make_sb3, train_fastrl

FOLDER = ROOT / "runs" / "learning"
TEST_SEEDS = range(1_000_000, 1_000_020)

# SB3's defaults learn too slowly to tell two learners apart in short runs of DQN, or on Pendulum.
QUICKER_DQN = {"learning_rate": 1e-3, "target_every": 500}
JOBS = [
    (Job("DQN", "CartPole-v1", 50_000, changes=QUICKER_DQN), range(5)),
    (Job("DQN", "Acrobot-v1", 30_000, changes=QUICKER_DQN), range(5)),
    (Job("PPO", "CartPole-v1", 10 * 2048), range(5)),
    (Job("PPO", "Acrobot-v1", 15 * 2048), range(5)),
    (Job("PPO", "Pendulum-v1", 25 * 2048, changes={"learning_rate": 1e-3, "gamma": 0.9}), range(5)),
    (Job("PPO", "Hopper-v5", 40 * 2048), range(3)),
]


class Recorder(gym.Wrapper):
    """Notes the steps so far, the CPU seconds so far and the return at the end of each episode."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []
        self.steps = 0
        self._return = 0.0
        self._start = time.process_time()

    def seconds(self):
        return time.process_time() - self._start

    def step(self, action):
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self.steps += 1
        self._return += reward
        if terminated or truncated:
            self.episodes.append((self.steps, self.seconds(), float(self._return)))
            self._return = 0.0
        return result


def fastrl_policy(job, env, seed):
    return train_fastrl(job, env, seed, eval_env=job.env).policy.act


def sb3_policy(job, env, seed):
    model = make_sb3(job, env, seed).learn(job.steps)
    return lambda obs: model.predict(obs, deterministic=True)[0]


LEARNERS = {"SB3": sb3_policy, "fastrl": fastrl_policy}


def play(env, policy, seed):
    obs, _ = env.reset(seed=seed)
    total, over = 0.0, False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
        total, over = total + float(reward), terminated or truncated
    return total


def measure(who, job, seed):
    with threadpool_limits(1):
        env = Recorder(gym.make(job.env))
        policy = LEARNERS[who](job, env, seed)
        seconds = env.seconds()
        if env.steps != job.steps:
            raise RuntimeError(f"{who} took {env.steps} steps of {job}, not {job.steps}.")
        fresh = gym.make(job.env)
        returns = [play(fresh, policy, test_seed) for test_seed in TEST_SEEDS]
    return {"seconds": seconds, "test_returns": returns, "episodes": env.episodes}


def run(who, job, seed, *, again):
    """The stored run, which is made first if there is none like it or `again` asks."""
    path = FOLDER / f"{who}-{job.algorithm}-{job.env}-{seed}.json"
    packages = ["gymnasium", "mujoco", *(["stable-baselines3", "torch"] if who == "SB3" else [])]
    key = asdict(job) | {name: version(name) for name in packages}
    if not again and path.exists() and (stored := json.loads(path.read_text()))["key"] == key:
        return stored
    LEARNERS[who](Job("DQN", "CartPole-v1", 104), gym.make("CartPole-v1"), seed)  # imports stay off the clock
    result = {"key": key} | measure(who, job, seed)
    FOLDER.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result))
    print(
        f"{who}, {job}, seed {seed}: {np.mean(result['test_returns']):.1f} in {result['seconds']:.1f} s",
        flush=True,
    )
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="do not repeat fastrl's stored runs either")
    keep = parser.parse_args().keep
    results = []
    for job, seeds in JOBS:
        again = {"fastrl": not keep, "SB3": False}
        results.append(
            (job, {who: [run(who, job, seed, again=again[who]) for seed in seeds] for who in again})
        )
    draw(results)
    print(written := tables(results))
    write_part(COMPARISON, "learning", written)


if __name__ == "__main__":
    main()
