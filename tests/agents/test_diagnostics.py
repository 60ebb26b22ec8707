"""The metrics that people debug with. `test_multi_discrete.py` compares KL and clip fraction with torch."""

import math
import shutil

import numpy as np
import pytest
from gymnasium import spaces

from fastrl import VectorRolloutBuffer
from fastrl.agents import train
from tests.agents.envs import Bandit, Endless
from tests.agents.files import buffer_in, metrics_in
from tests.agents.helpers import LEARNERS, quick
from tests.released import RELEASED, cases

pytestmark = pytest.mark.usefixtures("no_plots")
each_learner = pytest.mark.parametrize("learner", LEARNERS)
ADDED = ["approx_kl", "clip_fraction", "explained_variance"]


@each_learner
def test_explained_variance_is_that_of_the_whole_rollout_before_learning(learner, tmp_path):
    env = Bandit(spaces.Box(0, 1, (1,)), spaces.Discrete(2), lambda obs, action: 100 + 5 * obs[0] + action)
    row = train(env, quick("ppo", steps=192, learner=learner, batch_size=21), out=tmp_path).metrics[-1]
    (batch,) = buffer_in(tmp_path, VectorRolloutBuffer).batches(64)
    expected = 1 - np.var(batch.returns - batch.values, dtype=float) / np.var(batch.returns, dtype=float)
    assert row["explained_variance"] == pytest.approx(expected, abs=1e-4)


@each_learner
def test_a_policy_that_stands_still_has_no_kl_and_clips_nothing(learner):
    still, moving = (
        train("CartPole-v1", quick("ppo", steps=64, learner=learner, learning_rate=rate)).metrics[-1]
        for rate in (1e-30, 0.1)
    )
    assert (still["approx_kl"], still["clip_fraction"]) == pytest.approx((0, 0), abs=1e-6)
    assert still["entropy"] == pytest.approx(math.log(2), abs=1e-3)
    assert moving["approx_kl"] > 0.01
    assert 0.1 < moving["clip_fraction"] < 1


def test_equal_returns_leave_nothing_to_explain():
    settings = quick("a2c", steps=8, scale_rewards=False)
    assert train(Endless(terminates=True), settings).metrics[-1]["explained_variance"] == 0


@each_learner
def test_mean_q_nears_the_value_of_the_actions_taken(learner):
    result = train(Endless(reward=3.0, terminates=True), quick("dqn", steps=400, learner=learner))
    assert result.metrics[-1]["mean_q"] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(("name", "added"), [("gaussian", ADDED), ("dueling-dict", ["mean_q"])])
def test_a_released_run_gains_columns_that_are_empty_in_its_old_rows(name, added, tmp_path):
    out = shutil.copytree(RELEASED / "folders" / f"{name}.native", tmp_path / "run")
    old = metrics_in(out)
    cases.AGENTS[name].train(56, "native", out=out, resume=True)
    new = metrics_in(out)
    assert new[: len(old)] == [row | dict.fromkeys(added, "") for row in old]
    assert all(any(row[column] for row in new[len(old) :]) for column in added)
