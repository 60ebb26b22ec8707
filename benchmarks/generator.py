"""What a generator that was trained on fastrl/Levels-v0 makes, beside random latents.

`python -m benchmarks.generator RUN` writes the table and the picture in docs/generators.md for that run.
"""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.pages import ROOT, table, write_part
from fastrl.agents import Policy
from fastrl.levels import GeneratorVectorEnv, Level, is_playable, mean_pairwise_distance, survey
from fastrl.levels._picture import draw

PAGE = ROOT / "docs" / "generators.md"
COUNT, SEED = 500, 1_000_000
RANDOM, TRAINED, SAMPLED = "Random latents", "Trained generator", "Trained generator, sampling"


class Made(NamedTuple):
    levels: list[Level]
    rewards: np.ndarray
    playable: float

    def cells(self):
        error = 1.96 * self.rewards.std(ddof=1) / np.sqrt(COUNT)
        hamming, dtw = (mean_pairwise_distance(self.levels, metric) for metric in ("hamming", "dtw"))
        return [
            f"{self.playable:.1%}",
            f"{self.rewards.mean():.1f} ± {error:.1f}",
            f"{hamming:,.0f}",
            f"{dtw:.1f}",
        ]


def generate(act):
    envs = GeneratorVectorEnv(None, COUNT)
    (obs, info), rewards = envs.reset(seed=SEED), np.zeros(COUNT)
    while "level" not in info:
        obs, paid, _, _, info = envs.step(act(obs))
        rewards += paid
    return Made(list(info["level"]), rewards, np.mean([is_playable(level) for level in info["level"]]))


def measure(run):
    policy, rng = Policy.load(run), np.random.default_rng(SEED)
    return {
        RANDOM: generate(lambda obs: rng.uniform(-1, 1, (COUNT, 20))),
        TRAINED: generate(policy.act),
        SAMPLED: generate(partial(policy.act, deterministic=False, rng=rng)),
    }


def as_table(results):
    columns = ["", "Playable", "Reward of a level", "Hamming diversity", "DTW diversity"]
    return table(columns, [[name, *made.cells()] for name, made in results.items()])


def save_first_levels(results, path):
    from PIL import Image, ImageDraw, ImageFont

    rows, columns, heading, line = 3, 9 * 16, 34, 134
    page = Image.new("RGB", (8 * columns, 2 * (heading + rows * line)), "white")
    for place, name in enumerate([RANDOM, TRAINED]):
        top = place * (heading + rows * line)
        ImageDraw.Draw(page).text((0, top + 8), name, "black", ImageFont.load_default(18))
        for row, level in enumerate(results[name].levels[:rows]):
            page.paste(draw(survey(level)).convert("RGB"), (0, top + heading + row * line))
    page.quantize(64, dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    results = measure(Path(sys.argv[1]))
    write_part(PAGE, "generator", as_table(results))
    save_first_levels(results, PAGE.with_suffix(".png"))
