"""Evaluate many policies in workers that each keep an environment, and continue past one that fails."""

from concurrent.futures import as_completed

import gymnasium
import numpy as np

from fastrl.parallel import WorkerPool


def make_evaluator():
    env = gymnasium.make("CartPole-v1")  # once in each worker

    def evaluate(weights):
        obs, _ = env.reset(seed=0)
        episode_return, done = 0.0, False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(int(obs @ weights > 0))
            episode_return, done = episode_return + reward, terminated or truncated
        return episode_return

    return evaluate


policies = [*np.random.default_rng(0).normal(size=(100, 4)), np.zeros(3)]  # the last has the wrong shape
returns = {}
with WorkerPool(make_evaluator, 2, timeout=60) as pool:
    futures = {pool.submit(weights): index for index, weights in enumerate(policies)}
    for future in as_completed(futures):
        try:
            returns[futures[future]] = future.result()
        except ValueError as error:
            print(f"Policy {futures[future]}: {error}")

failed = len(policies) - len(returns)
print(f"{len(returns)} evaluated, {failed} failed; the best return is {max(returns.values()):.0f}")
