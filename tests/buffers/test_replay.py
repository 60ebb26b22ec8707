import math
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from fastrl import ReplayBuffer

NUMBER = ((), "float32")


def replay(steps, capacity=16, **options):
    """`steps` are (obs, reward, next_obs, ending)."""
    buffer = ReplayBuffer(capacity, NUMBER, spaces.Discrete(2), seed=0, **options)
    for obs, reward, next_obs, ending in steps:
        buffer.add(obs, 0, reward, next_obs, ending == "terminated", ending == "truncated")
    return buffer


def by_obs(buffer):
    batch = buffer.sample(len(buffer), replace=False)
    rows = zip(
        *(getattr(batch, f).tolist() for f in ("rewards", "next_obs", "terminated", "discounts")), strict=True
    )
    return {tuple(np.ravel(obs).tolist()): row for obs, row in zip(batch.obs, rows, strict=True)}


def test_a_truncated_step_bootstraps_its_target():
    batch = replay([(0, 1, 1, "truncated")], gamma=0.9).sample(1)
    target = fastrl.q_targets(
        batch.rewards, batch.terminated, [[10, 2]], next_q_online=[[1, 5]], gamma=batch.discounts
    )
    assert_allclose(target, [2.8], rtol=1e-6)


def test_no_stack_mixes_episodes():
    steps = [(f, 0, f + 1, "terminated" if f == 5 else None) for f in (1, 2, 3, 4, 5, 101, 102)]
    rows = by_obs(replay(steps, frame_stack=4))
    assert rows[101, 101, 101, 102][1] == [101, 101, 102, 103]
    assert rows[2, 3, 4, 5][1] == [3, 4, 5, 6]


def test_a_reset_that_no_flag_announced_starts_a_new_stack():
    assert list(by_obs(replay([(1, 0, 2, None), (50, 0, 51, None)], 1, frame_stack=2))) == [(50, 50)]


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize("capacity", [3, 16])
def test_n_step_returns_stop_at_an_episode_end_and_at_the_newest_step(ending, capacity):
    steps = [(0, 1, 1, None), (1, 2, 2, ending), (10, 100, 11, None)]
    rows = by_obs(replay(steps, capacity, n_step=3, gamma=0.5))
    assert rows[0,] == (2, 2, ending == "terminated", 0.25)
    assert rows[10,] == (100, 11, False, 0.5)


@pytest.mark.parametrize("shared", [False, True])
def test_dict_observations_keep_their_types_and_sizes(shared):
    obs = {"image": np.full((8, 8), 200, np.uint8), "vector": np.ones(2, "f4"), "id": np.array(2**53 + 1)}
    space = spaces.Dict({key: spaces.Box(0, 255, value.shape, value.dtype) for key, value in obs.items()})
    buffer = ReplayBuffer(4, space, spaces.Discrete(2), share_observations=shared)
    buffer.add(obs, 1, 0, obs, False, False)
    batch = buffer.sample(1)
    for key, value in obs.items():
        assert_array_equal(batch.next_obs[key], value[None], strict=True)
    stored = [value for key, value in buffer.state_dict().items() if key.startswith(("rows.", "frames."))]
    assert sum(array.nbytes for array in stored) < 200  # two observations of 80 bytes, and the rest
    with pytest.raises(ValueError, match=r"next_obs must have the keys"):
        buffer.add(obs, 1, 0, {"image": obs["image"]}, False, False)
    with pytest.raises(ValueError, match=r"obs\['vector'\] must have shape \(2,\)"):
        buffer.add(obs | {"vector": [1]}, 1, 0, obs, False, False)


def test_shared_frames_take_one_slot_a_step_and_one_more_an_episode():
    steps = [(f, 0, f + 1, "truncated" if f % 10 == 9 else None) for f in range(1000)]
    assert replay(steps, 100, frame_stack=4, n_step=3).state_dict()["frame_count"] <= 100 + 10 + 4


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"action": -1}, ValueError, "action must hold integers from 0 to 1, got -1"),
        ({"action": 2}, ValueError, "action must hold integers from 0 to 1, got 2"),
        ({"action": 0.5}, ValueError, "action must hold integers"),
        ({"reward": math.nan}, ValueError, "reward must hold finite numbers"),
        ({"next_obs": [1, 2]}, ValueError, r"next_obs must have shape \(\), got \(2,\)"),
        ({"truncated": 2}, ValueError, "truncated must hold booleans"),
        ({"valid": [True]}, ValueError, r"valid must have shape \(\)"),
        ({"mask": 1}, TypeError, "an unexpected mask="),
    ],
)
def test_a_bad_step_is_named_and_changes_nothing(change, error, message):
    buffer = replay([(0, 1, 1, None)], n_step=2, frame_stack=2)
    before = pickle.dumps(buffer)
    good = {"obs": 1, "action": 0, "reward": 1, "next_obs": 2, "terminated": False, "truncated": False}
    with pytest.raises(error, match=message):
        buffer.add(**good | change)
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"n_step": 0}, ValueError, "n_step must be at least 1"),
        ({"frame_stack": 10**9}, ValueError, "frame_stack must be at most"),
        ({"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        ({"num_envs": 10**15}, MemoryError, "num_envs"),
        ({"gamma": 1.5}, ValueError, "gamma must be in"),
        ({"observation_space": spaces.Text(4)}, TypeError, "observation_space must be a"),
        ({"extra_fields": {"rewards": NUMBER}}, ValueError, "extra_fields must not reuse"),
        ({"capacity": 10**12, "share_observations": True}, MemoryError, "capacity 1000000000000 needs"),
    ],
)
def test_bad_construction_is_named(change, error, message):
    with pytest.raises(error, match=message):
        ReplayBuffer(**{"capacity": 4, "observation_space": NUMBER, "action_space": NUMBER} | change)


def test_discrete_spaces_bound_their_values():
    buffer = ReplayBuffer(4, spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 5]))
    buffer.add(-1, [1, 4], 0, 1, False, False)
    with pytest.raises(ValueError, match=r"action must hold integers.*got 2 at index 0"):
        buffer.add(-1, [2, 0], 0, 1, False, False)
    with pytest.raises(ValueError, match="next_obs must hold integers from -1 to 1, got 2"):
        buffer.add(-1, [0, 0], 0, 2, False, False)


def test_more_than_is_stored_needs_replacement():
    buffer = replay([(n, 0, 0, None) for n in range(3)])
    assert len(buffer.sample(64).obs) == 64
    with pytest.raises(ValueError, match="batch_size must be at most the 3 stored"):
        buffer.sample(64, replace=False)
    with pytest.raises(ValueError, match="empty"):
        replay([]).sample(1)


def test_out_is_filled_in_place_with_tensors_too():
    buffer = replay([(1, 0, 2, None)], 1, frame_stack=2, device="cpu")
    batch = buffer.sample(3)
    buffer.add(2, 1, 5, 3, True, False)
    assert buffer.sample(3, out=batch) is batch
    assert torch.equal(batch.next_obs, torch.tensor([[2.0, 3.0]] * 3))
    assert batch.terminated.all()
    with pytest.raises(TypeError, match="out must be an earlier batch"):
        buffer.sample(3, out=batch.obs)


@pytest.mark.parametrize("shared", [False, True])
def test_no_return_runs_from_one_actors_step_into_anothers(shared):
    steps = [
        (start + t, reward, start + t + 1, None) for t in range(3) for start, reward in [(0, 1), (50, 10)]
    ]
    rows = by_obs(replay([*steps, (53, 10, 54, None)], n_step=4, gamma=1, share_observations=shared))
    assert (rows[0,][:2], rows[50,][:2], rows[52,][:2]) == ((1, 1), (10, 51), (20, 54))


@pytest.mark.parametrize("reward", [3e38, -3e38])
def test_a_return_that_would_overflow_is_refused_and_changes_nothing(reward):
    buffer = ReplayBuffer(8, NUMBER, NUMBER, num_envs=2, n_step=2)
    no = [False, False]
    buffer.add([0, 0], no, [1, reward], [1, 1], no, no)
    before = pickle.dumps(buffer)
    with pytest.raises(ValueError, match=r"reward must keep the n-step return within float32, got -?3e\+38"):
        buffer.add([1, 1], no, [1, reward], [2, 2], no, no)
    assert pickle.dumps(buffer) == before
    buffer.add([1, 7], no, [reward, reward], [2, 8], no, no)  # another episode
    assert np.isfinite(buffer.sample(4, replace=False).rewards).all()


def test_a_misspelt_argument_is_named():
    with pytest.raises(TypeError, match=r"got an unexpected rew=, no value for reward\.$"):
        replay([]).add(obs=0, action=0, rew=1, next_obs=1, terminated=False, truncated=False)
    with pytest.raises(TypeError, match=r"got no value for truncated\.$"):
        replay([]).add(0, 0, 1, 1, False)


def test_one_array_cannot_receive_two_fields():
    buffer = replay([(3, 0, 8, None)])
    batch = buffer.sample(1)
    with pytest.raises(ValueError, match=r"out\.next_obs must have memory of its own.*out\.obs"):
        buffer.sample(1, out=batch._replace(next_obs=batch.obs))


@pytest.mark.parametrize("name", ["beta", "gamma", "alpha", "n_step", "device", "seed", "capacity"])
def test_assigning_an_option_is_refused(name):
    with pytest.raises(AttributeError):
        setattr(fastrl.PrioritizedReplayBuffer(4, NUMBER, NUMBER), name, 0.5)


def test_a_user_may_still_keep_attributes_on_a_buffer():
    class Annealed(fastrl.PrioritizedReplayBuffer):
        pass

    ours, theirs = replay([]), Annealed(4, NUMBER, NUMBER)
    ours.task, theirs.beta = "reach", 0.9
    assert (pickle.loads(pickle.dumps(ours)).task, theirs.beta) == ("reach", 0.9)
