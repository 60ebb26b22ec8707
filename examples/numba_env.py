"""Your own environment at compiled speed: a boat that has to hold its position in gusts of wind."""

import time

import numpy as np
from gymnasium import spaces

from fastrl.envs import NumbaVectorEnv

POSITION, SPEED, WIND = range(3)  # the observation is state[:2], so the wind is hidden


def reset(state, rng):
    state[POSITION] = rng.uniform(-0.5, 0.5)
    state[SPEED] = state[WIND] = 0.0


def step(state, action, rng):
    state[WIND] = 0.9 * state[WIND] + rng.normal(0.0, 0.2)
    thrust = min(max(action[0], -1.0), 1.0)
    state[SPEED] = 0.95 * state[SPEED] + 0.1 * (thrust + state[WIND])
    state[POSITION] += 0.1 * state[SPEED]
    return 1.0 - abs(state[POSITION]), abs(state[POSITION]) > 1.0


def make_envs(num_envs):
    return NumbaVectorEnv(
        reset,
        step,
        num_envs,
        observation_space=spaces.Box(-np.inf, np.inf, (2,), np.float32),
        action_space=spaces.Box(-1.0, 1.0, (1,), np.float32),
        state_size=3,
        max_episode_steps=200,
    )


def main(num_envs=256, steps=2000):
    envs = make_envs(num_envs)
    for name, gains in (("adrift", [[0], [0]]), ("steered", [[-4], [-2]])):
        gains = np.float32(gains)
        obs, _ = envs.reset(seed=0)
        total_reward, start = 0.0, time.perf_counter()
        for _ in range(steps):
            obs, rewards, _, _, _ = envs.step(obs @ gains)
            total_reward += rewards.sum()
        rate = steps * num_envs / (time.perf_counter() - start)
        mean_reward = total_reward / (steps * num_envs)
        print(f"{name}: {mean_reward:.2f} reward a step, {rate / 1e6:.1f}M steps a second")


if __name__ == "__main__":
    main()
