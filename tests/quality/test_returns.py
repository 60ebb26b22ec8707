"""The preset "tuned" reaches the published returns. `-k "ppo and Hopper"` runs one row."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest

from fastrl import agents
from tests.quality.returns import ROWS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(6 * 3600), pytest.mark.usefixtures("no_plots")]


def fresh_returns(policy, env_id, seeds):
    """In Gymnasium's own environment, with nothing of fastrl but the policy."""
    returns = []
    with gym.make(env_id) as env:
        for seed in seeds:
            (obs, _), total, done = env.reset(seed=seed), 0.0, False
            while not done:
                obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
                total, done = total + float(reward), terminated or truncated
            returns.append(total)
    return returns


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_the_mean_over_seeds_reaches_the_published_return(row, tmp_path):
    kind = getattr(agents, f"{row.algorithm.upper()}Settings")
    runs = []
    for seed in range(row.first_seed, row.first_seed + row.seeds):
        settings = kind.preset("tuned", seed=seed, stop_return=row.stop, threads=1, checkpoint_every=0)
        result = agents.train(row.env, settings, out=(out := tmp_path / str(seed)))
        chosen = json.loads((out / "settings.json").read_text())["settings"]
        assert chosen["steps"] <= row.steps
        starts = range(1000 * seed, 1000 * seed + row.episodes)
        mean = round(np.mean(fresh_returns(agents.Policy.load(out), row.env, starts)), 2)
        evaluated = (each for each in result.metrics if not math.isnan(each["eval_return"]))
        curve = [(each["steps"], round(each["eval_return"])) for each in evaluated]
        runs.append({"seed": seed, "return": mean, "steps": result.steps, "curve": curve})
        print(f"\n{row}, seed {seed}: {mean:.1f} after {result.steps:,} steps", end="", flush=True)
    row.record(runs)
    mean = np.mean([run["return"] for run in runs])
    print(f"\n{row}: {mean:.1f}, and {row.published} is published")
    assert mean >= row.published
