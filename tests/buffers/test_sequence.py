import copy

import gymnasium
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import stats

from fastrl import SequenceBuffer

X = {"x": ((), "int64")}


def two_episodes(**options):
    buffer = SequenceBuffer(100, X, **{"length": 3, "seed": 0} | options)
    buffer.extend([1, 2, 11, 12, 13, 14], last=[0, 1, 0, 0, 0, 1])
    return buffer


def drawn(buffer):
    return sorted(set(map(tuple, buffer.sample(500).x.tolist())))


@pytest.mark.parametrize(
    ("boundaries", "windows"),
    [
        ("inside", [(11, 12, 13), (12, 13, 14)]),
        ("pad", [(1, 2, 0), (2, 0, 0), (11, 12, 13), (12, 13, 14), (13, 14, 0), (14, 0, 0)]),
        ("cross", [(1, 2, 11), (2, 11, 12), (11, 12, 13), (12, 13, 14)]),
    ],
)
def test_boundaries_by_hand(boundaries, windows):
    buffer = two_episodes(boundaries=boundaries)
    assert drawn(buffer) == windows
    batch = buffer.sample(50)
    assert batch._fields == ("x", "first", "valid", "keys")
    assert_array_equal(batch.first, np.isin(batch.x, [1, 11]), strict=True)
    assert_array_equal(batch.valid, batch.x != 0, strict=True)


def test_a_step_that_starts_no_window_is_not_drawn_however_high_its_priority():
    buffer = two_episodes(alpha=1)
    assert buffer.update_priorities([0, 1, 4, 5], [1e9] * 4) == 0
    assert drawn(buffer) == [(11, 12, 13), (12, 13, 14)]


@pytest.mark.parametrize("boundaries", ["inside", "pad", "cross"])
def test_windows_are_equally_likely_and_independent_after_the_wrap_around(boundaries):
    rng = np.random.default_rng(0)
    buffer = SequenceBuffer(301, X, length=6, num_envs=3, boundaries=boundaries, seed=0)
    buffer.extend(np.arange(750).reshape(250, 3), last=rng.random((250, 3)) < [0.02, 0.1, 0.3])
    starts = buffer.sample(60_000).x[:, 0]
    counts = np.unique(starts, return_counts=True)[1]
    assert len(counts) == buffer.num_windows
    assert stats.chisquare(counts).pvalue > 1e-3
    assert abs(np.corrcoef(starts[1:], starts[:-1])[0, 1]) < 0.02


def test_windows_are_drawn_in_proportion_to_their_priorities():
    buffer = SequenceBuffer(100, X, length=2, alpha=0.5, eps=0, seed=0)
    buffer.extend(range(5), priorities=[1, 4, 9, 16, 1e6])
    starts = np.concatenate([buffer.sample(3).x[:, 0] for _ in range(3000)])
    assert stats.chisquare(np.bincount(starts), 900 * np.arange(1, 5)).pvalue > 1e-3
    batch = buffer.sample(20, beta=0.5)
    np.testing.assert_allclose(batch.weights, (batch.x[:, 0] + 1.0) ** -0.5, rtol=1e-6)
    assert buffer.update_priorities(batch.keys, batch.x[:, 0] == 2) == 20
    assert drawn(buffer) == [(2, 3)]


def test_one_window_among_many_short_episodes_is_found():
    buffer = SequenceBuffer(200_000, X, length=3, seed=0)
    buffer.extend(np.arange(200_000), last=~np.isin(np.arange(200_000), [777, 778]))
    assert drawn(buffer) == [(777, 778, 779)]


@pytest.mark.parametrize(("envs", "length", "width"), [(1, 200, 1), (300, 7, 1), (5, 70, 600), (130, 3, 40)])
def test_long_windows_wide_rows_and_many_environments(envs, length, width):
    fields = {"x": (width, "int32"), "t": ((), "int16")}
    buffer = SequenceBuffer(envs * 250 + 1, fields, length=length, num_envs=envs, seed=0)
    numbers = np.arange(400 * envs).reshape(400, envs, 1)
    buffer.extend(numbers + np.arange(width), numbers[..., 0] // envs)
    batch = buffer.sample(40)
    assert_array_equal(batch.keys, batch.keys[:, :1] + envs * np.arange(length))
    assert_array_equal(batch.x, batch.keys[..., None] + np.arange(width))
    assert_array_equal(batch.t, batch.keys // envs)
    assert buffer.num_windows == buffer.capacity - envs * (length - 1)


def test_fields_of_every_small_size():
    rng = np.random.default_rng(0)
    steps = {f"x{size}": rng.integers(256, size=(50, size), dtype=np.uint8) for size in range(200)}
    buffer = SequenceBuffer(37, {name: (x.shape[1], "uint8") for name, x in steps.items()}, length=20, seed=0)
    buffer.extend(**steps)
    batch = buffer.sample(9)
    for name, column in steps.items():
        assert_array_equal(getattr(batch, name), column[batch.keys], strict=True)


def test_a_batch_of_several_chunks():
    buffer = SequenceBuffer(9, {"x": (1 << 16, "uint8")}, length=4, alpha=1, seed=0)
    buffer.extend(np.arange(9, dtype=np.uint8).repeat(1 << 16).reshape(9, -1))
    batch = buffer.sample(300)
    assert (batch.x[..., ::4099] == batch.keys[..., None]).all()
    assert (batch.weights == 1).all()


def test_tensors_come_out_and_go_back_in():
    buffer = SequenceBuffer(
        9, X | {"state": (2, "float32")}, length=2, boundaries="pad", alpha=1, device="cpu"
    )
    buffer.add(7, torch.zeros(2, dtype=torch.float64), last=torch.tensor(True))
    batch = buffer.sample(3)
    assert buffer.update(batch.keys, state=torch.ones(3, 2, 2, requires_grad=True)) == 3
    assert buffer.update_priorities(batch.keys[:, 0], torch.ones(3)) == 3
    assert buffer.sample(3, out=batch) is batch
    assert batch.state.tolist() == [[[1, 1], [0, 0]]] * 3
    restored = copy.deepcopy(buffer)
    restored.load_state_dict(buffer.state_dict())
    assert torch.equal(restored.sample(3).state, batch.state)


def test_the_steps_of_a_vector_environment_with_their_final_observations():
    envs = gymnasium.make_vec("CartPole-v1", 3)
    fields = {"obs": envs.single_observation_space, "action": envs.single_action_space}
    buffer = SequenceBuffer(1000, fields, length=4, num_envs=3, seed=0)
    envs.action_space.seed(0)
    obs, ended = envs.reset(seed=0)[0], False
    for _ in range(200):
        actions = envs.action_space.sample()
        buffer.add(obs, actions, last=ended)
        obs, _, terminated, truncated, _ = envs.step(actions)
        ended = terminated | truncated
    obs = buffer.sample(5000).obs
    np.testing.assert_allclose(obs[:, 1:, 0], obs[:, :-1, 0] + 0.02 * obs[:, :-1, 1], atol=1e-6)
    assert (np.abs(obs[:, -1, 2]) > 0.21).any()


def test_keys_from_before_other_contents_were_loaded_are_skipped():
    buffer = two_episodes()
    earlier = buffer.state_dict()
    buffer.extend([21, 22, 23])
    keys = buffer.sample(50).keys
    buffer.load_state_dict(earlier)
    buffer.extend([31, 32, 33])
    assert buffer.update(keys, x=0 * keys) == 0
    assert drawn(buffer) == [(11, 12, 13), (12, 13, 14), (31, 32, 33)]


def test_links_in_a_state_are_not_trusted():
    buffer = two_episodes()
    state = buffer.state_dict()
    buffer.load_state_dict(state | {"rows._next": np.full(6, 4), "rows._starts": np.ones(6, bool)})
    assert drawn(buffer) == [(11, 12, 13), (12, 13, 14)]
    with pytest.raises(ValueError, match="environment must be below 1, got 1"):
        buffer.load_state_dict(state | {"rows._env": np.ones(6, int)})
    with pytest.raises(ValueError, match="pad=True, got False"):
        two_episodes(boundaries="pad").load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 0}, "length must be at least 1"),
        ({"length": 11}, "length must be at most the capacity 10"),
        ({"boundaries": "wrap"}, "boundaries must be one of"),
        ({"alpha": 2}, "alpha must be in"),
        ({"fields": {}}, "at least one field"),
        ({"fields": {"first": ((), "bool")}}, "standard field, got 'first'"),
        ({"fields": {"weights": ((), "bool")}, "alpha": 1}, "standard field, got 'weights'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SequenceBuffer(**{"capacity": 10, "fields": X, "length": 2} | options)


def test_a_length_that_no_episode_reaches():
    with pytest.raises(ValueError, match="no episode has length=5 steps among the 6 stored"):
        two_episodes(length=5).sample(1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: b.add([1, 1]), TypeError, "no value for action"),
        (lambda b: b.add(1, 1), ValueError, r"x must have shape \(2,\)"),
        (lambda b: b.add([1, 1], [0, 2]), ValueError, r"action\[1\] must hold integers from 0 to 1"),
        (lambda b: b.add([1, 1], [0, 0], last=[1]), ValueError, r"last must have shape \(2,\)"),
        (lambda b: b.add([1, 1], [0, 0], last=[1, 2]), ValueError, "last must hold booleans"),
        (lambda b: b.add([1, 1], [0, 0], priority=[1, -1]), ValueError, "priority must hold numbers from 0"),
        (lambda b: b.extend([1, 1], [0, 0]), ValueError, r"x must have shape \(steps, 2\)"),
        (lambda b: b.extend([[1, 1]], [[0], [0]]), ValueError, r"action must have shape \(1, 2\)"),
        (lambda b: b.extend([[1, 1]], [[0, 0]], last=True), ValueError, r"last must have shape \(1, 2\)"),
        (lambda b: b.extend([[1, 1]], [[0, 5]]), ValueError, "must hold integers from 0 to 1"),
        (lambda b: b.writer(2), ValueError, "env must be at most 1"),
        (lambda b: b.update([0]), TypeError, "some of the fields x, action"),
        (lambda b: b.update([0], x=[5], first=[0]), TypeError, "some of the fields x, action"),
        (lambda b: b.update([0], x=[5], action=[2]), ValueError, "action must hold integers from 0 to 1"),
        (lambda b: b.update([[0, 1]], x=[5, 5]), ValueError, r"x must have shape \(1, 2\)"),
        (
            lambda b: b.update([0, 6], x=[5, 5]),
            ValueError,
            "keys must come from this buffer's batches, got 6",
        ),
        (lambda b: b.update_priorities([0, 6], [5, 5]), ValueError, "keys must come from"),
        (lambda b: b.update_priorities([0, 1], [5, np.nan]), ValueError, "priorities must hold"),
        (lambda b: b.update_priorities([[0, 2]], [[5, 5]]), ValueError, r"priorities must have shape \(1,\)"),
        (lambda b: b.update_priorities([[0, 1, 2]], [5]), ValueError, r"keys must have shape \(B,\) or"),
        (lambda b: b.sample(2, out=(1, 2)), TypeError, "out must be an earlier batch"),
        (lambda b: b.sample(2, out=copy.copy(b).sample(3)), ValueError, r"out.x must have shape \(2, 2\)"),
    ],
)
def test_a_refused_call_changes_nothing(call, error, message):
    fields = X | {"action": gymnasium.spaces.Discrete(2)}
    buffer = SequenceBuffer(10, fields, length=2, num_envs=2, alpha=1, seed=0)
    buffer.extend(np.arange(6).reshape(3, 2), np.zeros((3, 2)))
    before = repr(buffer.state_dict())
    with pytest.raises(error, match=message):
        call(buffer)
    assert repr(buffer.state_dict()) == before


def test_priorities_need_alpha():
    with pytest.raises(ValueError, match="made with alpha="):
        two_episodes().update_priorities([2], [1])


def test_the_arrays_of_out_must_not_overlap():
    batch = two_episodes().sample(2)
    with pytest.raises(ValueError, match=r"out\.keys must have memory of its own"):
        two_episodes().sample(2, out=batch._replace(keys=batch.x))
