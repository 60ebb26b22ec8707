"""Train a segment generator with PPO, against the reward preset "default".

The policy picks five numbers, a small decoder turns them into a segment, and the preset scores that segment
after those before it. For a GAN or a VAE, replace `decode` and the size of the action.

Usage: python examples/level_generator.py [STEPS] [PICTURE.png]
"""

import sys
from functools import partial

import gymnasium as gym
import numpy as np

from fastrl.agents import PPOSettings, train
from fastrl.levels import PRESETS, Level, evaluate, play, save_picture, survey

GROUND, BRICK, AIR, PLATFORM, COIN, GOOMBA = 0, 1, 2, 3, 8, 15  # classes of Level.from_array
PRESET = PRESETS["default"]
HISTORY = max(term.history for term in PRESET)
SEGMENTS = 8
KNOBS = 5
quick_player = partial(play, budget=1000)  # enough for obstacles that are one segment long


def decode(knobs: np.ndarray) -> Level:
    """A segment from numbers in [-1, 1]."""
    gap, tower, platform, bricks, enemies = ((knobs.clip(-1, 1) + 1) / 2 * (10, 12, 12, 14, 4)).astype(int)
    tiles = np.full((16, 16), AIR)
    tiles[14:] = GROUND
    tiles[14:, 5 : 5 + gap] = AIR
    tiles[14 - tower : 14, 2:4] = GROUND
    tiles[9, 4 : 4 + platform] = PLATFORM
    tiles[4, 1 : 1 + bricks] = BRICK
    tiles[3, 1 : 1 + bricks : 2] = COIN
    tiles[8, 15 - 2 * enemies : 15 : 2] = GOOMBA
    return Level.from_array(tiles)


PLAIN = decode(-np.ones(KNOBS))


class SegmentEnv(gym.Env):
    """An episode builds a level. The observation is the latest actions, newest first."""

    action_space = gym.spaces.Box(-1, 1, (KNOBS,))
    observation_space = gym.spaces.Box(-1, 1, (HISTORY * KNOBS,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.segments, self.obs = [], np.zeros(HISTORY * KNOBS, np.float32)
        self.append(self.np_random.uniform(-1, -0.3, KNOBS))
        return self.obs, {}

    def append(self, knobs):
        self.segments.append(decode(knobs))
        self.obs = np.concatenate([knobs.clip(-1, 1), self.obs[:-KNOBS]], dtype=np.float32)

    def step(self, action):
        self.append(action)
        # A plain segment follows the new one, so that the player has to get across all of it.
        level = Level.join([*self.segments[-HISTORY - 1 :], PLAIN])
        reward = sum(values[-2] for values in evaluate(level, PRESET, simulator=quick_player).values())
        return self.obs, reward, len(self.segments) > SEGMENTS, False, {}


def generate(choose, seed: int) -> tuple[Level, float]:
    """A level whose segments `choose(obs)` picks, and its total reward."""
    env = SegmentEnv()
    obs, _ = env.reset(seed=seed)
    total = 0.0
    for _ in range(SEGMENTS):
        obs, reward, *_ = env.step(choose(obs))
        total += reward
    return Level.join(env.segments), total


def main(steps: int = 4096, picture: str | None = None) -> list[float]:
    """Returns the mean reward of the training levels, from the start of the run to its end."""
    settings = PPOSettings(
        steps=steps, rollout_steps=256, batch_size=64, gamma=0.5, log_std=-0.5, evaluations=0
    )
    result = train(SegmentEnv(), settings)
    rewards = [row["episode_return"] for row in result.metrics]
    quarters = [float(np.nanmean(part)) for part in np.array_split(rewards, 4)]
    print("Reward of a level in each quarter of the run:", ", ".join(f"{each:.1f}" for each in quarters))
    level, reward = generate(result.policy.act, seed=0)
    print(f"A level of the trained generator, with reward {reward:.1f}:\n{level}")
    if picture:
        save_picture(survey(level), picture)
    return quarters


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
