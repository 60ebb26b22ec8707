"""Reset steps of vector environments, in every buffer that takes `autoreset`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

import fastrl
from tests.buffers.samples import observation

NUMBER = ((), "float32")


class Replay:
    kind, options = fastrl.ReplayBuffer, ()

    def __init__(self, envs, space=NUMBER, **options):
        self.buffer = self.kind(1000, space, ((), int), num_envs=envs, **dict(self.options), **options)

    def add(self, obs, actions, rewards, next_obs, terminated, truncated, **valid):
        self.buffer.add(obs, actions, rewards, next_obs, terminated, truncated, **valid)

    def stored(self):
        """Each step's action is its number."""
        return sorted(self.buffer.state_dict()["rows.actions"])


class Prioritized(Replay):
    kind, options = fastrl.PrioritizedReplayBuffer, (("n_step", 3), ("frame_stack", 2))


class Rollout:
    def __init__(self, envs, space=NUMBER, **options):
        self.buffer, self.zeros = (
            fastrl.VectorRolloutBuffer(250, envs, space, ((), int), **options),
            [0] * envs,
        )

    def add(self, obs, actions, rewards, next_obs, terminated, truncated, **valid):
        zeros = self.zeros
        self.buffer.add(
            obs, actions, rewards, terminated, truncated, zeros, zeros, final_value=zeros, **valid
        )

    def stored(self):
        self.buffer.finish(self.zeros)
        return sorted(next(self.buffer.batches(1000)).actions)


@pytest.fixture(params=[Replay, Prioritized, Rollout])
def make(request):
    return request.param


def play_cartpole(make, **options):
    """The stored steps, and the real ones, which pay 1."""
    envs, real = fastrl.make_vec("CartPole-v1", 4, max_episode_steps=15), []
    store, rng = make(4, envs.single_observation_space, **options), np.random.default_rng(0)
    obs, _ = envs.reset(seed=0)
    for numbers in np.arange(800).reshape(200, 4):
        next_obs, rewards, terminated, truncated, _ = envs.step(rng.integers(2, size=4))
        store.add(obs, numbers, rewards, next_obs, terminated, truncated)
        obs, real = next_obs, [*real, *numbers[rewards == 1]]
    return store.stored(), real


@pytest.mark.parametrize("mode", ["NextStep", AutoresetMode.NEXT_STEP])
def test_reset_steps_are_left_out(make, mode):
    stored, real = play_cartpole(make, autoreset=mode)
    assert len(real) < 760
    assert_array_equal(stored, real)


def test_without_the_mode_they_are_refused(make):
    with pytest.raises(ValueError, match=r"looks like a reset step.*autoreset='NextStep'.*valid="):
        play_cartpole(make)


def after_an_end(make, **options):
    store = make(2, **options)
    store.add([0, 0], [0, 1], [1, 1], [1, 1], [False, True], [False, False])
    return store


def add_next(store, obs=1, reward=0, terminated=False, **valid):
    store.add([1, obs], [2, 3], [0, reward], [2, 0], [False, terminated], [False, False], **valid)


def test_the_refusal_changes_nothing(make):
    store = after_an_end(make)
    before = pickle.dumps(store.buffer)
    with pytest.raises(ValueError, match="environment 1 looks like"):
        add_next(store)
    assert pickle.dumps(store.buffer) == before


@pytest.mark.parametrize(
    ("mode", "step"),
    [
        ("SameStep", {}),
        (AutoresetMode.DISABLED, {}),
        ("NextStep", {"terminated": True}),
        (None, {"valid": [True, True]}),
        (None, {"reward": 1}),
        (None, {"terminated": True}),
    ],
)
def test_a_real_step_after_an_end_is_stored(make, mode, step):
    store = after_an_end(make, autoreset=mode)
    add_next(store, **step)
    assert store.stored() == [0, 1, 2, 3]


@pytest.mark.parametrize("make", [Replay, Prioritized])
def test_a_replay_buffer_tells_a_real_step_by_its_observation(make):
    store = after_an_end(make)
    add_next(store, obs=7)
    assert store.stored() == [0, 1, 2, 3]


def test_a_single_environment_may_start_where_it_was_cut_short_or_always_look_the_same():
    store = Replay(None)
    for obs, next_obs, terminated, truncated in [(0, 0, 0, 1), (0, 1, 1, 0), (1, 1, 0, 0), (1, 2, 1, 0)]:
        store.add(obs, 0, 0, next_obs, terminated, truncated)
    with pytest.raises(ValueError, match="autoreset"):
        store.add(2, 0, 0, 0, False, False)
    store = Replay(None, autoreset="NextStep")
    for number in range(3):
        store.add(0, number, 0, 0, number == 0, False)
    assert store.stored() == [0, 2]


def test_a_pending_reset_step_outlasts_clearing_and_a_checkpoint(make, tmp_path):
    store = after_an_end(make, autoreset="NextStep")
    store.buffer.clear()
    store.buffer.save(tmp_path / "buffer.npz")
    store.buffer = type(store.buffer).load(tmp_path / "buffer.npz")
    add_next(store, reward=np.nan)
    assert store.stored() == [2]


def test_valid_leaves_out_further_steps(make):
    store = after_an_end(make, autoreset="NextStep")
    add_next(store, valid=[False, True])
    assert store.stored() == [0, 1]


def test_an_unknown_mode_is_named(make):
    with pytest.raises(ValueError, match="autoreset must be one of 'NextStep'"):
        make(2, autoreset=True)


def test_a_buffer_of_version_1_goes_on_storing_every_step():
    stored = pickle.loads((Path(__file__).parent / "stored" / "all-v1.pickle").read_bytes())
    replay, rollout, obs, no = stored["replay"], stored["vector_rollout"], observation(0), [0, 0]
    replay.clear(), rollout.clear()
    for terminated in ([1, 1], no):
        replay.add(obs, no, no, obs, terminated, no)
        rollout.add(obs, no, no, terminated, no, no, no)
    assert len(replay) == len(rollout) == 4
