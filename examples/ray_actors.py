"""Ray actors play CartPole and feed one learner's replay buffer, while it trains.

Needs the `ray` extra. It starts a private Ray on this machine, or joins the cluster at RAY_ADDRESS.

Usage: python examples/ray_actors.py [ROLLOUTS [ACTORS]]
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

ROLLOUT_STEPS, UPDATES_PER_ROLLOUT, BATCH_SIZE = 200, 50, 128


class Actor:
    """Keeps an environment, and collects a rollout with the weights that it is sent. It needs no torch."""

    def __init__(self) -> None:
        self.env, self.rng = gym.make("CartPole-v1"), np.random.default_rng()
        self.obs, self.episode_return = self.env.reset()[0], 0.0

    def __call__(self, weights: list[np.ndarray], epsilon: float) -> tuple[list[tuple], list[float]]:
        w1, b1, w2, b2 = weights
        transitions, returns = [], []
        for _ in range(ROLLOUT_STEPS):
            q_values = w2 @ np.maximum(w1 @ self.obs + b1, 0) + b2
            action = int(self.rng.integers(2) if self.rng.random() < epsilon else q_values.argmax())
            next_obs, reward, terminated, truncated, _ = self.env.step(action)
            transitions.append((self.obs, action, reward, next_obs, terminated, truncated))
            self.obs, self.episode_return = next_obs, self.episode_return + reward
            if terminated or truncated:
                returns.append(self.episode_return)
                self.obs, self.episode_return = self.env.reset()[0], 0.0
        return transitions, returns


def learn(q_net: nn.Module, optimizer: torch.optim.Optimizer, buffer: fastrl.ReplayBuffer) -> None:
    target_net = copy.deepcopy(q_net)
    for _ in range(UPDATES_PER_ROLLOUT):
        batch = buffer.sample(BATCH_SIZE)
        with torch.no_grad():
            targets = fastrl.q_targets(
                batch.rewards, batch.terminated, target_net(batch.next_obs), gamma=batch.discounts
            )
        q_values = q_net(batch.obs).gather(1, batch.actions[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(q_values, targets).backward()
        optimizer.step()


def main(rollouts: int = 150, actors: int = 2) -> None:
    q_net = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))
    optimizer = torch.optim.Adam(q_net.parameters(), lr=2e-3)
    buffer = fastrl.ReplayBuffer(50_000, ((4,), "float32"), ((), "int64"), n_step=3, device="cpu")
    running, returns = set(), []

    with WorkerPool(Actor, actors, backend="ray") as pool:
        for index in range(rollouts):
            weights = [parameter.detach().numpy() for parameter in q_net.parameters()]
            running.add(pool.submit(weights, max(0.02, 1 - 5 * index / rollouts)))
            # One extra task stays queued, so no actor idles while the learner trains.
            while len(running) > (actors if index + 1 < rollouts else 0):
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    transitions, episode_returns = future.result()
                    returns += episode_returns
                    for transition in transitions:
                        buffer.add(*transition)
                    learn(q_net, optimizer, buffer)

    print(f"{len(buffer)} transitions; mean return of the last 10 episodes: {np.mean(returns[-10:]):.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
