"""Ways into and out of a replay buffer other than `add` and `sample`, and data of other shapes."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation
from numpy.testing import assert_array_equal, assert_equal

import fastrl
from fastrl import PrioritizedReplayBuffer, ReplayBuffer
from tests.robustness.interrupts import ticking

NUMBER = ((), "float32")


def transitions(buffer):
    rows = buffer.rows()
    return list(zip(rows.obs.tolist(), rows.next_obs.tolist(), rows.terminated.tolist(), strict=True))


def flags(length, *at):
    return np.isin(np.arange(length), at)


@pytest.mark.parametrize("autoreset", [None, "NextStep", "SameStep"])
def test_episodes_in_minaris_layout_keep_every_step(autoreset):
    buffer = ReplayBuffer(9, NUMBER, NUMBER, num_envs=4, autoreset=autoreset)
    buffer.writer().extend([1, 2, 3], [0, 0], [0, 0], None, flags(2, 1), flags(2))
    buffer.writer().extend([3, 4, 5], [0, 0], [0, 0], None, flags(2), flags(2, 1))
    assert transitions(buffer) == [(1, 2, False), (2, 3, True), (3, 4, False), (4, 5, False)]
    buffer.add(*[np.zeros(4)] * 6)
    assert len(buffer) == 8


def test_d4rls_layout_leaves_out_the_steps_without_a_successor():
    buffer, zeros = ReplayBuffer(9, NUMBER, NUMBER), np.zeros(7)
    buffer.extend([1, 2, 11, 12, 13, 21, 22], zeros, zeros, None, flags(7, 1), flags(7, 4))
    assert transitions(buffer) == [
        (1, 2, False),
        (2, 2, True),
        (11, 12, False),
        (12, 13, False),
        (21, 22, False),
    ]


def test_a_return_stops_before_a_step_that_was_left_out():
    buffer = ReplayBuffer(9, NUMBER, NUMBER, n_step=5, gamma=0.5)
    buffer.extend([1, 2, 3, 3, 4], np.zeros(5), [1, 2, 100, 8, 100], None, flags(5), flags(5, 2))
    assert_equal(buffer.rows()[2:], ([2, 2, 8], [3, 3, 4], [False] * 3, [0.25, 0.5, 0.5]))


def recorded_cartpole(length=120):
    """obs with a row more, then the other arguments of `extend`, with reset steps."""
    envs, rng = fastrl.make_vec("CartPole-v1", 3, max_episode_steps=14), np.random.default_rng(0)
    first, actions = envs.reset(seed=0)[0], rng.integers(2, size=(length, 3))
    next_obs, rewards, *ends = map(np.array, zip(*[envs.step(row)[:4] for row in actions], strict=True))
    return np.concatenate([[first], next_obs]), actions, rewards, next_obs, *ends


@pytest.mark.parametrize("options", [{}, {"n_step": 3, "frame_stack": 2}])
@pytest.mark.parametrize("chunk", [1, 7, 120])
@pytest.mark.parametrize("has_next_obs", [False, True])
def test_extend_leaves_out_the_reset_steps_that_add_does(options, chunk, has_next_obs):
    obs, *rest = recorded_cartpole()
    added, extended = (
        ReplayBuffer(200, (4, "float32"), ((), int), num_envs=3, autoreset="NextStep", seed=0, **options)
        for _ in range(2)
    )
    for step in zip(obs, *rest, strict=False):
        added.add(*step)
    for t in range(0, 120, chunk):
        actions, rewards, next_obs, *ends = (array[t : t + chunk] for array in rest)
        rows = obs[t : t + len(actions) + (not has_next_obs)]
        extended.extend(rows, actions, rewards, next_obs if has_next_obs else None, *ends)
    assert added.rows().rewards.min() >= 1
    assert_equal(extended.state_dict(), added.state_dict())


@pytest.mark.parametrize("actor", [None, 1])
@pytest.mark.parametrize("chunk", [1, 120])
def test_without_the_mode_extend_refuses_a_reset_step(actor, chunk):
    obs, *rest = recorded_cartpole()
    buffer = ReplayBuffer(999, (4, "float32"), ((), int), num_envs=3)
    target, envs = (buffer, slice(None)) if actor is None else (buffer.writer(actor), actor)

    def feed():
        for t in range(0, 120, chunk):
            target.extend(*[array[t : t + chunk, envs] for array in (obs[:-1], *rest)])

    with pytest.raises(ValueError, match="looks like a reset step"):
        feed()
    assert bool(len(buffer)) == (chunk == 1)


def test_a_reset_step_follows_an_end_that_was_left_out():
    buffer = ReplayBuffer(9, NUMBER, NUMBER, num_envs=1, autoreset="NextStep")
    buffer.extend([[1]], [[0]], [[1]], None, [[False]], [[True]])
    buffer.add([2], [0], [0], [3], [False], [False])
    assert len(buffer) == 0


def test_under_same_step_the_last_row_is_no_final_observation():
    buffer = ReplayBuffer(9, NUMBER, NUMBER, num_envs=2, autoreset="SameStep")
    buffer.extend([[1, 5], [2, 0]], [[0, 0]], [[1, 1]], None, [[False, False]], [[False, True]])
    assert transitions(buffer) == [(1, 2, False)]


@pytest.mark.parametrize("chunk", [None, 1, 4])
def test_a_writer_tells_a_reset_step_from_a_reset_by_hand(chunk):
    buffer = ReplayBuffer(9, NUMBER, NUMBER, num_envs=2, autoreset="NextStep")
    steps = np.array([(1, 0, 1, 2, 1, 0), (2, 0, np.nan, 5, 0, 0), (5, 0, 0, 6, 0, 1), (9, 0, 0, 10, 0, 0)])
    for t in range(0, 4, chunk or 1):
        buffer.writer(1).extend(*steps[t : t + chunk].T) if chunk else buffer.writer(1).add(*steps[t])
    assert buffer.rows().obs.tolist() == [1, 5, 9]


def test_a_long_extend_wraps_around_as_adds_would():
    rng, length = np.random.default_rng(0), 1500
    values = [*rng.normal(size=(4, length, 2)), *(rng.random((2, length, 2)) < 0.002)]
    options = {"num_envs": 2, "extra_fields": {"x": NUMBER}, "seed": 0}
    added, extended = (ReplayBuffer(701, NUMBER, NUMBER, **options) for _ in range(2))
    for step in zip(*values, strict=True):
        added.add(*step, x=step[0])
    extended.extend(*map(torch.from_numpy, values), x=values[0])
    extended.extend(*[array[:0] for array in values], x=values[0][:0])
    assert_equal(extended.state_dict(), added.state_dict())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"obs": [1, 2]}, ValueError, r"obs must have shape \(3,\), got \(2,\)"),
        ({"obs": [1, 2], "next_obs": None}, ValueError, "obs must have 3 or 4 rows for 3 rewards, got 2"),
        ({"obs": [1, 2, 3, 99], "next_obs": None}, ValueError, "obs must hold integers from 0 to 8, got 99"),
        ({"obs": [1, 2, 99], "next_obs": None}, ValueError, "obs must hold integers from 0 to 8, got 99"),
        ({"actions": [0, 0, 2]}, ValueError, r"actions\[2\] must hold integers from 0 to 1"),
        ({"rewards": [0, 0, np.inf]}, ValueError, r"rewards\[2\] must hold finite numbers"),
        ({"rewards": [0, 3e38, 3e38]}, ValueError, "rewards must lie within 1e31 of 0"),
        ({"rewards": 0}, ValueError, r"rewards must have shape \(T\), got \(\)"),
        ({"truncated": [0, 0]}, ValueError, r"truncated must have shape \(3,\)"),
        ({"valid": [1]}, ValueError, r"valid must have shape \(3,\)"),
        ({"priorities": [1, 1, -1]}, ValueError, "priorities must hold numbers from 0 .* at index 2"),
        ({"priorities": 1}, ValueError, r"priorities must have shape \(3,\)"),
        ({"priority": [1, 1, 1]}, TypeError, "an unexpected priority="),
    ],
)
def test_bad_steps_are_named_and_none_is_stored(change, error, message):
    buffer = PrioritizedReplayBuffer(2, spaces.Discrete(9), spaces.Discrete(2), n_step=2)
    buffer.add(0, 0, 1, 1, False, False)
    before, zeros = pickle.dumps(buffer), [0, 0, 0]
    good = {"obs": [1, 2, 3], "next_obs": [2, 3, 4]}
    good |= dict.fromkeys(["actions", "rewards", "terminated", "truncated"], zeros)
    with pytest.raises(error, match=message):
        buffer.extend(**good | change)
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize("bad", [-4, 2, 2**63 - 1, -(2**63)])
def test_one_bad_action_among_many_is_found(bad):
    buffer, zeros = ReplayBuffer(99, NUMBER, spaces.Discrete(5, start=-3)), np.zeros(41)
    actions = np.arange(41) % 5 - 3
    buffer.extend(zeros, actions, zeros, zeros, zeros, zeros)
    actions[40] = bad
    with pytest.raises(ValueError, match=r"actions\[40\] must hold integers from -3 to 1"):
        buffer.extend(zeros, actions, zeros, zeros, zeros, zeros)


@pytest.mark.parametrize("options", [{}, {"n_step": 2, "frame_stack": 2}])
def test_an_extend_that_is_stopped_has_added_its_first_steps_whole(options):
    buffer = ReplayBuffer(1000, NUMBER, NUMBER, **options)
    numbers, no = np.arange(8_000_001, dtype=np.float32), np.zeros(8_000_000, bool)

    def stop():
        if len(buffer):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ticking(stop):
        buffer.extend(numbers, numbers[1:], numbers[1:], None, no, no)
    rows = buffer.rows()
    assert rows.actions[-1] < numbers[-1]
    assert_array_equal(rows.actions, rows.actions[0] + np.arange(1000))
    assert_array_equal(rows.obs.reshape(1000, -1)[:, -1] + 1, rows.actions)


@pytest.mark.parametrize("options", [{}, {"n_step": 2}, {"frame_stack": 3, "stacked": True}])
def test_a_dataset_goes_into_files_as_into_memory(options, tmp_path):
    stacks = np.add.outer(np.arange(60), np.arange(3))
    steps = np.arange(60), np.ones((60, 2)), None, flags(60, 40), flags(60, 50)
    memory, files = (
        ReplayBuffer(30, (3, int), NUMBER, reward_shape=2, num_envs=2, path=path, **options)
        for path in (None, tmp_path / "buffer")
    )
    with files:
        for buffer in (memory, files):
            buffer.writer(1).extend(stacks, *steps)
    with ReplayBuffer.open(tmp_path / "buffer") as files:
        assert_equal(files.rows(), memory.rows())
        assert_equal(files.take([-1, 3]), memory.take([-1, 3]))


def test_only_a_prioritized_buffer_takes_a_priority_and_only_a_good_one():
    step, buffer = (0, 0, 0, 1, False, False), PrioritizedReplayBuffer(4, NUMBER, NUMBER)
    with pytest.raises(TypeError, match="an unexpected priority="):
        ReplayBuffer(4, NUMBER, NUMBER).writer().add(*step, priority=1)
    with pytest.raises(ValueError, match="priority must hold numbers from 0"):
        buffer.writer().add(*step, priority=np.nan)
    buffer.add(*step, priority=np.nan, valid=False)
    assert len(buffer) == 0


def test_an_extra_field_may_be_called_priority_or_env():
    buffer = PrioritizedReplayBuffer(4, NUMBER, NUMBER, extra_fields={"priority": NUMBER, "env": NUMBER})
    buffer.writer().add(0, 0, 0, 1, False, False, priority=-1, env=7)
    buffer.writer().extend([0], [0], [0], [1], [0], [0], priority=[-2], env=[8], priorities=[1])
    assert_equal(buffer.rows()[6:8], ([-1, -2], [7, 8]))


@pytest.mark.parametrize(("num_envs", "env"), [(None, 1), (2, 2), (2, -1)])
def test_a_writer_is_of_one_of_the_environments(num_envs, env):
    with pytest.raises(ValueError, match="env must be at"):
        ReplayBuffer(4, NUMBER, NUMBER, num_envs=num_envs).writer(env)


def test_a_writer_outlasts_clearing_and_loading():
    buffer = ReplayBuffer(4, NUMBER, NUMBER)
    writer = buffer.writer()
    buffer.clear()
    writer.add(1, 0, 0, 2, False, False)
    buffer.load_state_dict(buffer.state_dict())
    writer.extend([2], [0], [0], [3], [False], [False])
    assert buffer.rows().obs.tolist() == [1, 2]


@pytest.mark.parametrize("kind", [ReplayBuffer, PrioritizedReplayBuffer])
def test_take_has_the_shape_of_its_indices(kind):
    buffer = kind(4, {"x": NUMBER}, NUMBER, frame_stack=2, device="cpu")
    buffer.extend({"x": np.arange(7)}, np.arange(6), np.zeros(6), None, flags(6), flags(6))
    batch = buffer.take(torch.tensor([[0, -1], [1, 1]]))
    assert batch.actions.tolist() == [[2, 5], [3, 3]]
    assert {tuple(tensor.shape[:2]) for tensor in (batch.obs["x"], *batch[4:])} == {(2, 2)}
    assert (buffer.take(1).obs["x"].tolist(), len(buffer.take([]).rewards)) == ([2, 3], 0)
    with pytest.raises(IndexError, match="indices must lie within the 4 stored rows, got 4"):
        buffer.take([4])
    with pytest.raises(TypeError, match="indices must be integers"):
        buffer.take(None)


@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_gymnasiums_stacks_come_back_as_they_were_and_are_kept_once(padding):
    env = FrameStackObservation(gymnasium.make("CartPole-v1"), 3, padding_type=padding)
    both = env.observation_space, env.action_space
    shared, plain = (
        ReplayBuffer(100, *both, frame_stack=3, stacked=True, n_step=2),
        ReplayBuffer(100, *both, n_step=2),
    )
    (obs, _), episodes = env.reset(seed=0), 1
    for t in range(100):
        next_obs, reward, terminated, truncated, _ = env.step(t % 3 % 2)
        for buffer in (shared, plain):
            buffer.add(obs, t % 3 % 2, reward, next_obs, terminated, truncated)
        obs, episodes = env.reset()[0] if terminated else next_obs, episodes + terminated
    assert shared.sample(5).obs.shape == (5, 3, 4)
    assert_equal(shared.rows(), plain.rows())
    assert episodes > 2
    assert shared.state_dict()["frame_count"] <= 100 + episodes * (1 if padding == "reset" else 2)


@pytest.mark.parametrize("padding", ["reset", "zero"])
@pytest.mark.parametrize(("kind", "steps"), [(ReplayBuffer, 1), (PrioritizedReplayBuffer, 100)])
def test_stacks_are_stacked_again_only_on_request(kind, steps, padding):
    env = FrameStackObservation(gymnasium.make("CartPole-v1"), 4, padding_type=padding)
    both = env.observation_space, env.action_space
    unsaid, asked = kind(50, *both, frame_stack=4, n_step=2), kind(50, *both, frame_stack=4, stacked=False)
    assert len(unsaid.rows().obs) == 0
    obs, _ = env.reset(seed=0)
    for t in range(steps):
        next_obs, reward, terminated, truncated, _ = env.step(t % 3 % 2)
        for buffer in (unsaid, asked):
            buffer.add(obs, t % 3 % 2, reward, next_obs, terminated, truncated)
        obs = env.reset()[0] if terminated else next_obs
    for read in (lambda: unsaid.sample(2), unsaid.rows, pickle.loads(pickle.dumps(unsaid)).rows):
        with pytest.raises(ValueError, match=r"shape \(4, 4\) that are stacks already.*stacked=True"):
            read()
    assert asked.sample(2).obs.shape == (2, 4, 4, 4)


@pytest.mark.parametrize("brightest", [0, 255])
def test_a_frame_with_as_many_colours_as_the_stack_has_frames_is_one_frame(brightest):
    frames = np.random.default_rng(0).integers(0, brightest + 1, (41, 3, 5, 5))
    buffer = ReplayBuffer(50, ((3, 5, 5), "uint8"), NUMBER, frame_stack=3)
    buffer.extend(frames, np.zeros(40), np.ones(40), None, flags(40), flags(40))
    assert_array_equal(buffer.take(-1).next_obs, frames[-3:])


def test_stacks_that_share_nothing_still_fit():
    buffer, stacks = (
        ReplayBuffer(50, (4, int), NUMBER, frame_stack=4, stacked=True),
        np.arange(1600).reshape(2, 200, 4),
    )
    buffer.extend(stacks[0], np.zeros(200), np.ones(200), stacks[1], np.ones(200), np.zeros(200))
    assert_array_equal(pickle.loads(pickle.dumps(buffer)).rows().next_obs, stacks[1, 150:])


def test_what_is_no_stack_is_refused():
    with pytest.raises(ValueError, match=r"first axis of observation_space\['b'\] must have the length .* 2"):
        ReplayBuffer(4, {"a": (2, int), "b": (3, int)}, NUMBER, frame_stack=2, stacked=True)
    buffer = ReplayBuffer(4, (2, int), NUMBER, frame_stack=2, stacked=True)
    with pytest.raises(ValueError, match="next_obs must be the stack before it moved on by one frame"):
        buffer.add([2, 1], 0, 0, [3, 2], False, False)
    with pytest.raises(ValueError, match="each row of obs must be the stack before it"):
        buffer.extend([[1, 2], [2, 3], [4, 5]], [0, 0], [0, 0], None, [0, 0], [0, 0])
    assert len(buffer) == 0


def test_each_agents_rewards_have_their_own_return():
    buffer = ReplayBuffer(4, NUMBER, NUMBER, reward_shape=2, n_step=2, gamma=0.5)
    buffer.add(0, 0, [1, 3e38], 1, False, False)
    with pytest.raises(ValueError, match="reward must keep the n-step return within float32"):
        buffer.add(1, 0, [1, 3e38], 2, False, False)
    with pytest.raises(ValueError, match=r"reward must have shape \(2,\), got \(\)"):
        buffer.add(1, 0, 1, 2, False, False)
    buffer.add(1, 0, [4, -2e38], 2, True, False)
    np.testing.assert_allclose(buffer.rows().rewards, [[3, 2e38], [4, -2e38]], rtol=1e-6)
    with pytest.raises(ValueError, match="Each length in reward_shape must be at least 1"):
        ReplayBuffer(4, NUMBER, NUMBER, reward_shape=(0,))


def test_structured_actions_are_checked_and_refilled_part_by_part():
    space = spaces.Dict(move=spaces.Box(-1, 1, (2,)), say=spaces.Tuple([spaces.Discrete(3)]))
    buffer = ReplayBuffer(1, NUMBER, space)
    buffer.add(0, space.sample(), 0, 1, False, False)
    batch = buffer.sample(1)
    with pytest.raises(ValueError, match=r"action\['say'\]\[0\] must hold integers from 0 to 2, got 3"):
        buffer.add(0, {"move": [0, 0], "say": (3,)}, 0, 1, False, False)
    with pytest.raises(TypeError, match="action must be a dict with the keys"):
        buffer.add(0, 1, 0, 1, False, False)
    buffer.add(0, {"move": [0.5, 1], "say": (2,)}, 0, 1, False, False)
    assert buffer.sample(1, out=batch) is batch
    assert_equal(batch.actions, {"move": [[0.5, 1]], "say": ([2],)})
