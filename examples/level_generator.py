"""Train a level generator with SAC, and compare its levels with those of random latents.

For a GAN or a VAE of your own, put it in `ENV_KWARGS` as "decode", with its "latent_size".

Usage: python examples/level_generator.py [STEPS] [PICTURE.png]
"""

import sys

import numpy as np

import fastrl
from fastrl.agents import SACSettings, train
from fastrl.levels import is_playable, mean_pairwise_distance, save_picture, survey

ENV, ENV_KWARGS = "fastrl/Levels-v0", {"preset": "default", "segments": 25}


def main(steps: int = 60_000, picture: str | None = None, count: int = 100) -> dict[str, float]:
    """Returns the share of playable levels, for random latents and for the trained generator."""
    settings = SACSettings.preset("tuned", steps=steps, evaluations=0)
    policy = train(ENV, settings, env_kwargs=ENV_KWARGS).policy
    envs, playable = fastrl.make_vec(ENV, count, **ENV_KWARGS), {}
    envs.action_space.seed(0)
    for name, act in {"random": lambda obs: envs.action_space.sample(), "trained": policy.act}.items():
        (obs, info), returns = envs.reset(seed=0), np.zeros(count)
        while "level" not in info:
            obs, rewards, _, _, info = envs.step(act(obs))
            returns += rewards
        playable[name] = np.mean([is_playable(level) for level in info["level"]])
        diversity = mean_pairwise_distance(info["level"], "hamming")
        print(
            f"{name}: {playable[name]:.0%} playable, reward {returns.mean():.1f}, diversity {diversity:.0f}"
        )
    if picture:
        save_picture(survey(info["level"][0]), picture)
    return playable


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:3])
