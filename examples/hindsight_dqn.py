"""DQN on bit flipping (Andrychowicz et al., 2017), with and without hindsight.

An action flips one bit, and every step costs 1 until all bits match the goal. Among 2**16 states, random
actions almost never get there, so plain DQN sees no reward to learn from.
"""

import copy

import numpy as np
import torch
from torch import nn

import fastrl

BITS, ENVS = 16, 32


def reached(achieved_goal, desired_goal, info=None):
    return (achieved_goal == desired_goal).all(axis=-1)


def compute_reward(achieved_goal, desired_goal, info=None):
    return reached(achieved_goal, desired_goal) - 1.0


def features(obs):
    return 2 * torch.cat([torch.as_tensor(obs[key]) for key in ("achieved_goal", "desired_goal")], dim=1) - 1


def play(q_net, rng, epsilon, buffer=None):
    """One episode in each environment. Returns the share that reached its goal."""
    bits, goals = rng.integers(2, size=(2, ENVS, BITS)).astype(np.float32)
    running = np.ones(ENVS, bool)
    for step in range(1, BITS + 1):
        obs = {"achieved_goal": bits, "desired_goal": goals}
        with torch.no_grad():
            actions = q_net(features(obs)).argmax(dim=1).numpy()
        actions = np.where(rng.random(ENVS) < epsilon, rng.integers(BITS, size=ENVS), actions)
        bits = np.where(np.arange(BITS) == actions[:, None], 1 - bits, bits)
        terminated, truncated = reached(bits, goals), np.full(ENVS, step == BITS)
        if buffer is not None:
            next_obs, rewards = obs | {"achieved_goal": bits}, compute_reward(bits, goals)
            buffer.add(obs, actions, rewards, next_obs, terminated, truncated, valid=running)
        running = running & ~terminated
    return 1 - running.mean()


def train(relabel, rounds=60, seed=0):
    """Returns the final success rate."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    space = dict.fromkeys(["achieved_goal", "desired_goal"], ((BITS,), "float32"))
    buffer = fastrl.HindsightReplayBuffer(
        100_000, space, ((), "int64"), compute_reward, compute_terminated=reached, relabel=relabel,
        num_envs=ENVS, gamma=0.9, device="cpu", seed=seed,
    )  # fmt: skip
    q_net = nn.Sequential(nn.Linear(2 * BITS, 128), nn.ReLU(), nn.Linear(128, BITS))
    optimizer = torch.optim.Adam(q_net.parameters(), lr=3e-3, fused=True)
    for _ in range(rounds):
        play(q_net, rng, 0.3, buffer)
        target_net = copy.deepcopy(q_net).requires_grad_(False)
        for _ in range(20):
            batch = buffer.sample(128)
            next_q = target_net(features(batch.next_obs))
            targets = fastrl.q_targets(batch.rewards, batch.terminated, next_q, gamma=batch.discounts)
            q_values = q_net(features(batch.obs)).gather(1, batch.actions[:, None]).squeeze(1)
            optimizer.zero_grad()
            nn.functional.mse_loss(q_values, targets).backward()
            optimizer.step()
    return np.mean([play(q_net, rng, 0) for _ in range(8)])


if __name__ == "__main__":
    print(f"Plain DQN reaches {train(relabel=0):.0%} of its goals")
    print(f"With hindsight it reaches {train(relabel=0.8):.0%}")
