"""Score many policies in workers that each keep an environment, and carry on past one that fails."""

from concurrent.futures import as_completed

import gymnasium
import numpy as np

from fastrl.parallel import WorkerPool


def make_scorer():
    env = gymnasium.make("CartPole-v1")  # once in each worker

    def score(weights):
        obs, _ = env.reset(seed=0)
        total, over = 0.0, False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(int(obs @ weights > 0))
            total, over = total + reward, terminated or truncated
        return total

    return score


policies = [*np.random.default_rng(0).normal(size=(100, 4)), np.zeros(3)]  # the last has the wrong shape
scores = {}
with WorkerPool(make_scorer, 2, timeout=60) as pool:
    futures = {pool.submit(weights): number for number, weights in enumerate(policies)}
    for future in as_completed(futures):
        try:
            scores[futures[future]] = future.result()
        except ValueError as error:
            print(f"Policy {futures[future]}: {error}")

failed = len(policies) - len(scores)
print(f"{len(scores)} scored, {failed} failed; the best return is {max(scores.values()):.0f}")
