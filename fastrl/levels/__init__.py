"""Mario-style tile levels: a simulator, a player, diversity metrics and rewards for level generators.

An independent implementation of the behaviour of the Mario AI Framework and of NCERL's evaluation.
Importing this registers "fastrl/Levels-v0" with Gymnasium.
"""

import gymnasium

from fastrl.levels._env import GeneratorVectorEnv
from fastrl.levels._evaluation import PRESETS, evaluate
from fastrl.levels._files import example_levels, read_levels, write_levels
from fastrl.levels._game import Button, Failure, Playthrough, is_playable, play, replay
from fastrl.levels._level import Level
from fastrl.levels._metrics import (
    dtw,
    hamming,
    mean_nearest_distance,
    mean_pairwise_distance,
    trace_divergence,
)
from fastrl.levels._patterns import pattern_js, pattern_kl, segment_js
from fastrl.levels._picture import save_picture
from fastrl.levels._pool import AsycSimltPool, SimulationPool
from fastrl.levels._survey import Survey, survey
from fastrl.levels._terms import (
    Fun,
    GameplaySACN,
    HistoricalDeviation,
    LevelSACN,
    MeanDivergenceFun,
    Playability,
    Term,
)

__all__ = [
    "PRESETS",
    "AsycSimltPool",
    "Button",
    "Failure",
    "Fun",
    "GameplaySACN",
    "GeneratorVectorEnv",
    "HistoricalDeviation",
    "Level",
    "LevelSACN",
    "MeanDivergenceFun",
    "Playability",
    "Playthrough",
    "SimulationPool",
    "Survey",
    "Term",
    "dtw",
    "evaluate",
    "example_levels",
    "hamming",
    "is_playable",
    "mean_nearest_distance",
    "mean_pairwise_distance",
    "pattern_js",
    "pattern_kl",
    "play",
    "read_levels",
    "replay",
    "save_picture",
    "segment_js",
    "survey",
    "trace_divergence",
    "write_levels",
]

gymnasium.register(
    "fastrl/Levels-v0",
    entry_point="fastrl.levels._env:GeneratorEnv",
    vector_entry_point="fastrl.levels:GeneratorVectorEnv",
    kwargs={"decode": None},
)
