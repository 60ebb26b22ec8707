"""Ray actors play CartPole and feed one learner's replay buffer, while it trains.

Needs the `ray` extra. It starts a private Ray on this machine, or joins the cluster at RAY_ADDRESS.

Usage: python examples/ray_actors.py [CHUNKS [ACTORS]]
"""

import copy
import sys
from concurrent.futures import FIRST_COMPLETED, wait

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import fastrl
from fastrl.parallel import WorkerPool

CHUNK_STEPS, UPDATES_PER_CHUNK, BATCH_SIZE = 200, 50, 128


class Actor:
    """Keeps an environment, and plays on in it with whatever weights it is sent. It needs no torch."""

    def __init__(self) -> None:
        self.env, self.rng = gym.make("CartPole-v1"), np.random.default_rng()
        self.obs, self.total = self.env.reset()[0], 0.0

    def __call__(self, weights: list[np.ndarray], epsilon: float) -> tuple[list[tuple], list[float]]:
        inner, inner_bias, outer, outer_bias = weights
        steps, returns = [], []
        for left in reversed(range(CHUNK_STEPS)):
            values = outer @ np.maximum(inner @ self.obs + inner_bias, 0) + outer_bias
            action = int(self.rng.integers(2) if self.rng.random() < epsilon else values.argmax())
            next_obs, reward, terminated, truncated, _ = self.env.step(action)
            # A chunk's last step counts as truncated, so that no n-step return runs on into another chunk.
            steps.append((self.obs, action, reward, next_obs, terminated, truncated or left == 0))
            self.obs, self.total = next_obs, self.total + reward
            if terminated or truncated:
                returns.append(self.total)
                self.obs, self.total = self.env.reset()[0], 0.0
        return steps, returns


def learn(online: nn.Module, optimizer: torch.optim.Optimizer, buffer: fastrl.ReplayBuffer) -> None:
    target = copy.deepcopy(online)
    for _ in range(UPDATES_PER_CHUNK):
        batch = buffer.sample(BATCH_SIZE)
        with torch.no_grad():
            targets = fastrl.q_targets(
                batch.rewards, batch.terminated, target(batch.next_obs), gamma=batch.discounts
            )
        chosen = online(batch.obs).gather(1, batch.actions[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(chosen, targets).backward()
        optimizer.step()


def main(chunks: int = 150, actors: int = 2) -> None:
    online = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))
    optimizer = torch.optim.Adam(online.parameters(), lr=2e-3)
    buffer = fastrl.ReplayBuffer(50_000, ((4,), "float32"), ((), "int64"), n_step=3, device="cpu")
    running, returns = set(), []

    with WorkerPool(Actor, actors, backend="ray") as pool:
        for number in range(chunks):
            weights = [parameter.detach().numpy() for parameter in online.parameters()]
            running.add(pool.submit(weights, max(0.02, 1 - 5 * number / chunks)))
            # One task waits beyond those being played, so no actor idles while the learner trains.
            while len(running) > (actors if number + 1 < chunks else 0):
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    steps, episode_returns = future.result()
                    returns += episode_returns
                    for step in steps:
                        buffer.add(*step)
                    learn(online, optimizer, buffer)

    print(f"{len(buffer)} transitions; mean return of the last 10 episodes: {np.mean(returns[-10:]):.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
