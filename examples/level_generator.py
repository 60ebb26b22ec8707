"""Train a segment generator with PPO, against the reward preset "default".

The action is a latent vector of five numbers. A fixed decoder turns it into a segment, and the preset
scores that segment given the previous ones. For a GAN or a VAE, replace `decode` and `LATENT_SIZE`.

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
LATENT_SIZE = 5
quick_player = partial(play, budget=1000)  # enough for obstacles that are one segment long


def decode(latent: np.ndarray) -> Level:
    """A segment from a latent vector in [-1, 1]."""
    gap, tower, platform, bricks, enemies = ((latent.clip(-1, 1) + 1) / 2 * (10, 12, 12, 14, 4)).astype(int)
    tiles = np.full((16, 16), AIR)
    tiles[14:] = GROUND
    tiles[14:, 5 : 5 + gap] = AIR
    tiles[14 - tower : 14, 2:4] = GROUND
    tiles[9, 4 : 4 + platform] = PLATFORM
    tiles[4, 1 : 1 + bricks] = BRICK
    tiles[3, 1 : 1 + bricks : 2] = COIN
    tiles[8, 15 - 2 * enemies : 15 : 2] = GOOMBA
    return Level.from_array(tiles)


FLAT = decode(-np.ones(LATENT_SIZE))


class SegmentEnv(gym.Env):
    """An episode builds a level. The observation is the latest actions, newest first."""

    action_space = gym.spaces.Box(-1, 1, (LATENT_SIZE,))
    observation_space = gym.spaces.Box(-1, 1, (HISTORY * LATENT_SIZE,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.segments, self.obs = [], np.zeros(HISTORY * LATENT_SIZE, np.float32)
        self.append(self.np_random.uniform(-1, -0.3, LATENT_SIZE))
        return self.obs, {}

    def append(self, latent):
        self.segments.append(decode(latent))
        self.obs = np.concatenate([latent.clip(-1, 1), self.obs[:-LATENT_SIZE]], dtype=np.float32)

    def step(self, action):
        self.append(action)
        # A flat segment follows the new one, so that the player has to get across all of it.
        level = Level.join([*self.segments[-HISTORY - 1 :], FLAT])
        reward = sum(values[-2] for values in evaluate(level, PRESET, simulator=quick_player).values())
        return self.obs, reward, len(self.segments) > SEGMENTS, False, {}


def generate(act, seed: int) -> tuple[Level, float]:
    """A level whose segments `act(obs)` picks, and its return."""
    env = SegmentEnv()
    obs, _ = env.reset(seed=seed)
    episode_return = 0.0
    for _ in range(SEGMENTS):
        obs, reward, *_ = env.step(act(obs))
        episode_return += reward
    return Level.join(env.segments), episode_return


def main(steps: int = 4096, picture: str | None = None) -> list[float]:
    """Returns the mean episode return in each quarter of the run."""
    settings = PPOSettings(
        steps=steps, rollout_steps=256, batch_size=64, gamma=0.5, log_std=-0.5, evaluations=0
    )
    result = train(SegmentEnv(), settings)
    returns = [row["episode_return"] for row in result.metrics]
    quarters = [float(np.nanmean(part)) for part in np.array_split(returns, 4)]
    print("Mean return in each quarter of the run:", ", ".join(f"{each:.1f}" for each in quarters))
    level, episode_return = generate(result.policy.act, seed=0)
    print(f"A level of the trained generator, with return {episode_return:.1f}:\n{level}")
    if picture:
        save_picture(survey(level), picture)
    return quarters


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
