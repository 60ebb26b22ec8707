import itertools
import pickle
import runpy
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_equal

from fastrl import HindsightReplayBuffer
from tests.robustness.test_threads import race

NUMBER = ((), "int64")
SPACE = {"observation": NUMBER, "achieved_goal": NUMBER, "desired_goal": NUMBER}


def reached(achieved, desired, info):
    return achieved == desired


def reward(achieved, desired, info):
    return (achieved == desired) - 1.0


def at(position):
    return {"observation": position, "achieved_goal": position, "desired_goal": np.full_like(position, -1)}


def walked(length=3, capacity=16, compute_reward=reward, **options):
    """One episode, whose achieved goals run from 0 to `length`."""
    buffer = HindsightReplayBuffer(capacity, SPACE, NUMBER, compute_reward, **{"seed": 0} | options)
    for t in range(length):
        buffer.add(at(t), t, -1, at(t + 1), False, t == length - 1)
    return buffer


def in_order(buffer):
    batch = buffer.sample(len(buffer), replace=False)
    order = np.argsort(batch.actions)
    return [array[order].tolist() for array in (batch.obs["desired_goal"], batch.rewards, batch.terminated)]


def test_a_relabelled_goal_ends_the_episode():
    buffer = walked(strategy="final", relabel=1, compute_terminated=reached)
    assert in_order(buffer) == [[3, 3, 3], [-1, -1, 0], [False, False, True]]
    assert in_order(walked(strategy="final", relabel=1))[2] == [False] * 3


@pytest.mark.parametrize(
    ("strategy", "goals"), [("future", lambda t: range(t + 1, 5)), ("episode", lambda t: range(1, 5))]
)
def test_each_allowed_goal_is_equally_likely(strategy, goals):
    batch = walked(4, strategy=strategy, relabel=1).sample(80_000)
    counts = Counter(zip(batch.actions.tolist(), batch.obs["desired_goal"].tolist(), strict=True))
    expected = {(t, goal): 20_000 / len(goals(t)) for t in range(4) for goal in goals(t)}
    assert counts == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("relabel", [0, 0.3, 0.8, 1])
def test_every_part_of_a_batch_has_its_share(relabel):
    buffer = walked(relabel=relabel)
    parts = (buffer.sample(1000).obs["desired_goal"] >= 0).reshape(10, 100).sum(axis=1)
    assert np.abs(parts - 100 * relabel).max() <= 1
    singles = [buffer.sample(1).obs["desired_goal"][0] >= 0 for _ in range(2000)]
    assert np.mean(singles) == pytest.approx(relabel, abs=0.04)


def test_an_episode_longer_than_the_buffer_and_actors_that_take_turns():
    buffer = HindsightReplayBuffer(100, SPACE, NUMBER, reward, strategy="episode", relabel=1, num_envs=2)
    for turn in range(12):
        start = 10_000 * (turn % 2) + 70 * (turn // 2)
        steps, no = np.arange(start, start + 70), np.zeros(70)
        buffer.writer(turn % 2).extend(at(steps), steps, no, at(steps + 1), no, no)
        batch, stored = buffer.sample(4000), buffer.rows().actions
        assert set(batch.obs["desired_goal"]) == set(stored + 1)
        assert (batch.obs["desired_goal"] // 10_000 == batch.actions // 10_000).all()


def test_the_functions_get_the_extra_fields_and_may_change_their_arguments():
    def costly(achieved, desired, info):
        achieved -= desired
        desired[...] = 99
        return np.stack([achieved, -info["effort"]], axis=-1)

    def fell(achieved, desired, info):
        return (achieved == desired) | (info["effort"] > 5)

    options = {"reward_shape": 2, "extra_fields": {"effort": NUMBER}, "strategy": "final", "relabel": 1}
    buffer = HindsightReplayBuffer(9, SPACE, NUMBER, costly, compute_terminated=fell, **options)
    buffer.extend(at(np.arange(4)), [0, 1, 2], np.zeros((3, 2)), None, [0] * 3, [0] * 3, effort=[4, 6, 2])
    assert in_order(buffer) == [[3] * 3, [[-2, -4], [-1, -6], [0, -2]], [False, True, True]]


def test_a_compute_terminated_that_knows_no_batches_is_asked_for_each_row():
    def arrived(achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)

    assert in_order(walked(strategy="final", relabel=1, compute_terminated=arrived))[2] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("function", "result", "error", "message"),
    [
        ("compute_reward", 0.0, ValueError, r"compute_reward must .* the shape \(4,\) for these, got \(\)"),
        ("compute_reward", np.zeros((4, 1)), ValueError, r"compute_reward must .* got \(4, 1\)"),
        ("compute_reward", [0, np.nan, 0, 0], ValueError, "compute_reward must hold finite numbers"),
        ("compute_reward", None, TypeError, "compute_reward must hold numbers"),
        ("compute_terminated", [True], ValueError, r"compute_terminated must have shape \(4,\)"),
        ("compute_terminated", [0.5] * 4, ValueError, "compute_terminated must hold booleans"),
    ],
)
def test_a_wrong_result_is_named_and_changes_nothing(function, result, error, message):
    buffer = walked(relabel=1, **{function: lambda *_: result})
    before = buffer.state_dict()
    with pytest.raises(error, match=message):
        buffer.sample(4)
    assert_equal(buffer.state_dict(), before)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"observation_space": NUMBER}, TypeError, "achieved_goal and desired_goal, got one array"),
        ({"observation_space": {"desired_goal": NUMBER}}, TypeError, r"got the keys \['desired_goal'\]"),
        (
            {"observation_space": SPACE | {"desired_goal": (2, int)}},
            ValueError,
            r"int64 \(\) and int64 \(2,\)",
        ),
        ({"compute_reward": None}, TypeError, "compute_reward must be a function"),
        ({"strategy": "random"}, ValueError, "strategy must be one of 'future'"),
        ({"relabel": 4}, ValueError, r"relabel must be in \[0, 1\]"),
    ],
)
def test_bad_construction_is_named(change, error, message):
    good = {"capacity": 4, "observation_space": SPACE, "action_space": NUMBER, "compute_reward": reward}
    with pytest.raises(error, match=message):
        HindsightReplayBuffer(**good | change)


def test_out_is_refilled_with_tensors_too():
    space = spaces.Dict(achieved_goal=spaces.MultiBinary(2), desired_goal=spaces.MultiBinary(2))
    buffer = HindsightReplayBuffer(1, space, NUMBER, lambda a, d, _: a.sum(axis=1), relabel=1, device="cpu")
    obs = {"achieved_goal": [0, 0], "desired_goal": [1, 0]}
    buffer.add(obs, 0, 0, obs, False, False)
    batch = buffer.sample(2)
    buffer.add(obs, 0, 0, obs | {"achieved_goal": [1, 1]}, False, False)
    assert buffer.sample(2, out=batch) is batch
    assert torch.equal(batch.obs["desired_goal"], torch.ones(2, 2, dtype=torch.int8))
    assert batch.rewards.tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"out.obs\['achieved_goal'\] must have shape \(3, 2\)"):
        buffer.sample(3, out=batch)


def test_a_checkpoint_names_no_function_and_needs_those_that_its_buffer_had(tmp_path):
    buffer, path = walked(compute_terminated=reached), tmp_path / "buffer.npz"
    buffer.save(path)
    assert b"reached" not in zipfile.ZipFile(path).read("header.json")
    with pytest.raises(TypeError, match="compute_terminated must be given, since the saved buffer had one"):
        HindsightReplayBuffer.load(path, reward)
    copies = (
        HindsightReplayBuffer.load(path, reward, compute_terminated=reached),
        pickle.loads(pickle.dumps(buffer)),
    )
    expected = buffer.sample(50)
    assert expected.terminated.any()
    for copy in copies:
        assert_equal(copy.sample(50), expected)


def test_a_state_dict_leaves_the_functions_and_is_checked():
    buffer, state = walked(0, compute_reward=lambda a, d, _: a * 0 + 7, relabel=1), walked().state_dict()
    buffer.load_state_dict(state)
    assert buffer.sample(2).rewards.tolist() == [7, 7]
    with pytest.raises(ValueError, match=r"episode\.env must hold integers from 0 to 0, got 1"):
        buffer.load_state_dict(state | {"rows.episode.env": [0, 1, 0]})


def test_a_function_may_use_the_buffer():
    def clearing(achieved, desired, info):
        buffer.clear()
        return reward(achieved, desired, info)

    buffer = walked(compute_reward=clearing, strategy="final", relabel=1)
    assert in_order(buffer)[1] == [-1, -1, 0]
    assert len(buffer) == 0


def test_threads_add_and_sample_at_once():
    buffer = HindsightReplayBuffer(50, SPACE, NUMBER, reward, relabel=1, num_envs=2)
    counters, no = [itertools.count(start, 3) for start in (0, 10**9)], [False] * 3

    def act(env):
        steps = next(counters[env]) + np.arange(3)
        buffer.writer(env).extend(at(steps), steps, no, at(steps + 1), no, steps % 7 == 6)

    def learn():
        batch = buffer.sample(16)
        goals = batch.obs["desired_goal"]
        assert ((goals > batch.actions) & ((goals - 1) // 7 == batch.actions // 7)).all()

    act(0)
    race(partial(act, 0), partial(act, 1), learn, learn)


def test_the_example_learns_only_with_hindsight():
    train = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hindsight_dqn.py"))["train"]
    assert train(relabel=0.8) > 0.9
    assert train(relabel=0) < 0.05
