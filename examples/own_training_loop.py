"""Double DQN on CartPole in a torch loop of your own, with fastrl's replay buffer and Q targets.

Usage: python examples/own_training_loop.py [STEPS]
"""

import copy
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import fastrl

LEARNING_STARTS, TRAIN_EVERY, TARGET_EVERY, BATCH_SIZE = 500, 4, 200, 128


def main(steps: int = 30_000) -> list[float]:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    env = gym.make("CartPole-v1")
    q_net = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    target_net = copy.deepcopy(q_net)
    optimizer = torch.optim.Adam(q_net.parameters(), lr=1e-3)
    buffer = fastrl.ReplayBuffer(
        50_000, env.observation_space, env.action_space, n_step=3, gamma=0.99, device="cpu", seed=0
    )

    obs, _ = env.reset(seed=0)
    returns, episode_return = [], 0.0
    for step in range(steps):
        epsilon = max(0.02, 1 - 5 * step / steps)
        if rng.random() < epsilon:
            action = int(rng.integers(2))
        else:
            with torch.no_grad():
                action = int(q_net(torch.from_numpy(obs)).argmax())
        next_obs, reward, terminated, truncated, _ = env.step(action)
        buffer.add(obs, action, reward, next_obs, terminated, truncated)
        obs, episode_return = next_obs, episode_return + reward
        if terminated or truncated:
            returns.append(episode_return)
            obs, episode_return = env.reset()[0], 0.0

        if step >= LEARNING_STARTS and step % TRAIN_EVERY == 0:
            batch = buffer.sample(BATCH_SIZE)
            with torch.no_grad():
                targets = fastrl.q_targets(
                    batch.rewards,
                    batch.terminated,
                    target_net(batch.next_obs),
                    next_q_online=q_net(batch.next_obs),
                    gamma=batch.discounts,  # gamma ** n, with a smaller n at an episode's end
                )
            q_values = q_net(batch.obs).gather(1, batch.actions[:, None])[:, 0]
            optimizer.zero_grad()
            nn.functional.smooth_l1_loss(q_values, targets).backward()
            optimizer.step()
        if step % TARGET_EVERY == 0:
            target_net.load_state_dict(q_net.state_dict())

    print(f"Mean return of the last 10 episodes: {np.mean(returns[-10:] or episode_return):.1f}")
    return returns


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
