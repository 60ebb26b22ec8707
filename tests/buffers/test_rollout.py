import math
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrl import RolloutBuffer, VectorRolloutBuffer
from tests.oracles import returns as oracle


class Single:
    """Drives `RolloutBuffer` with the same calls as `Vector`."""

    def __init__(self, steps):
        self.buffer = RolloutBuffer(3, 1, steps, 0.9, 0.8, "cpu", seed=0)
        self.finish, self.batches = self.buffer.compute_returns_and_advantages, self.buffer.get_batches

    def add(self, reward=1, value=0, done=False, obs=(0, 0, 0), action=0, log_prob=0, **cut):
        self.buffer.add(obs, action, log_prob, reward, done, value, **cut)

    def results(self):
        buffer = self.buffer
        return [
            array[: buffer.ptr, 0] for array in (buffer.raw_advantages, buffer.returns, buffer.advantages)
        ]


class Vector:
    def __init__(self, steps):
        self.buffer = VectorRolloutBuffer(
            steps, 1, (3, "f4"), ((), "f4"), gamma=0.9, lam=0.8, extra_fields={"t": ((), int)}, seed=0
        )
        self.finish, self.batches = self.buffer.finish, self.buffer.batches

    def add(self, reward=1, value=0, done=False, obs=(0, 0, 0), action=0, log_prob=0, truncated=False, **cut):
        step = ([obs], [action], [reward], [done], [truncated], [value], [log_prob])
        self.buffer.add(*step, t=[len(self.buffer)], **{name: [value] for name, value in cut.items()})

    def results(self):
        (batch,) = self.batches(1000)
        order = np.argsort(batch.t)
        return [self.buffer.raw_advantages[:, 0], batch.returns[order], batch.advantages[order]]


@pytest.fixture(params=[Single, Vector])
def make(request):
    return request.param


@pytest.mark.parametrize(
    ("ending", "raw", "returns"),
    [
        ({"truncated": True, "final_value": 10}, [7.56, 8, 1.6], [8.56, 10, 4.6]),
        ({"done": True}, [1.08, -1, 1.6], [2.08, 1, 4.6]),
        ({"done": True, "truncated": True}, [1.08, -1, 1.6], [2.08, 1, 4.6]),
    ],
)
def test_truncation_bootstraps_and_termination_does_not(make, ending, raw, returns):
    rollout = make(5)
    rollout.add(value=1), rollout.add(value=2, **ending), rollout.add(value=3)
    rollout.finish(4)
    assert_allclose(rollout.results(), [raw, returns, (raw - np.mean(raw)) / np.std(raw)], rtol=1e-5)


@pytest.mark.parametrize("last_value", [2, torch.tensor([2.0]), torch.tensor([[2.0]], requires_grad=True)])
def test_one_step_is_not_normalised(make, last_value):
    rollout = make(1)
    rollout.add(value=torch.tensor(0.5, requires_grad=True))
    rollout.finish(last_value)
    assert_allclose(rollout.results(), [[2.3], [2.8], [2.3]], rtol=1e-6)


@pytest.mark.parametrize(
    ("rewards", "expected"), [([0.1] * 7, [0] * 7), ([1000.1] * 7, [0] * 7), ([1e20, -1e20], [1, -1])]
)
def test_normalisation_survives_equal_and_huge_advantages(make, rewards, expected):
    rollout = make(7)
    for reward in rewards:
        rollout.add(reward, done=True)
    rollout.finish(0)
    assert rollout.results()[2].tolist() == expected


def test_a_nan_last_value_is_refused_only_where_it_is_used(make):
    rollout = make(2)
    rollout.add()
    with pytest.raises(ValueError, match="last values"):
        rollout.finish(math.nan)
    rollout.add(done=True)
    rollout.finish(math.nan)
    assert_allclose(rollout.results()[1], [1.72, 1])


def test_the_last_batch_may_have_one_row(make):
    rollout = make(5)
    for reward in range(5):
        rollout.add(reward)
    rollout.finish(0)
    batches = list(rollout.batches(2))
    assert [len(batch[0]) for batch in batches] == [2, 2, 1]
    assert all(np.isfinite(np.asarray(field)).all() for batch in batches for field in batch)
    for size in (0, -1):
        with pytest.raises(ValueError, match="batch_size must be at least 1"):
            rollout.batches(size)


def test_calls_out_of_order_are_refused(make):
    rollout = make(2)
    with pytest.raises(ValueError, match="empty"):
        rollout.finish(0)
    rollout.add(), rollout.finish(0), rollout.add()
    with pytest.raises(ValueError, match="before asking for batches"):
        rollout.batches(1)
    with pytest.raises(ValueError, match="full"):
        rollout.add()
    rollout.finish(0), rollout.buffer.clear(), rollout.add(100, done=True)
    with pytest.raises(ValueError, match="before asking for batches"):
        rollout.batches(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": 7}, "(state|obs) must have shape"),
        ({"action": [1, 2]}, "action.* must have shape"),
        ({"log_prob": [0, 0]}, "log_prob must have shape"),
        ({"reward": None}, "reward must hold numbers"),
        ({"reward": math.nan}, "reward.* must hold finite numbers"),
        ({"value": math.inf}, "value.* must hold finite numbers"),
        ({"done": 2}, "(done|terminated) must hold .*0 or 1"),
        ({"truncated": True}, "final_value must be the value"),
        ({"truncated": True, "final_value": math.nan}, "final_value must .*finite"),
    ],
)
def test_a_bad_step_is_named_and_changes_nothing(make, change, message):
    rollout = make(2)
    rollout.add(), rollout.finish(0)
    before = pickle.dumps(rollout.buffer)
    with pytest.raises((TypeError, ValueError), match=message):
        rollout.add(**change)
    assert pickle.dumps(rollout.buffer) == before


def test_rates_outside_the_unit_interval_are_refused():
    with pytest.raises(ValueError, match="gamma"):
        RolloutBuffer(3, 1, 4, 1.5, 0.8, "cpu")
    with pytest.raises(ValueError, match="gae_lambda"):
        RolloutBuffer(3, 1, 4, 0.9, -1, "cpu")
    with pytest.raises(ValueError, match="lam"):
        VectorRolloutBuffer(4, 1, (3, "f4"), (1, "f4"), lam=-1)


def test_the_single_buffer_hands_out_columns_and_shows_its_arrays():
    buffer = RolloutBuffer(3, 2, 4, 0.9, 0.8, "cpu")
    for step in range(4):
        assert (buffer.ptr, buffer.full) == (step, False)
        buffer.add(torch.full((1, 3), step), np.ones(2), np.array([-1.0]), np.float32(2), np.True_, 0)
    assert (buffer.full, buffer.steps, buffer.gamma, buffer.gae_lambda, buffer.device) == (
        True,
        4,
        0.9,
        0.8,
        "cpu",
    )
    buffer.rewards *= 3
    buffer.rewards[0] = 1
    buffer.compute_returns_and_advantages(0)
    (batch,) = buffer.get_batches(4)
    assert [(t.shape, t.dtype) for t in batch] == [((4, n), torch.float32) for n in (3, 2, 1, 1, 1)]
    assert buffer.returns.tolist() == [[1], [6], [6], [6]]
    assert_array_equal(batch[3], buffer.returns[batch[0][:, 0].long()])


def test_the_global_numpy_seed_repeats_a_run():
    def run(seed):
        np.random.seed(seed)
        buffer = RolloutBuffer(1, 1, 30, 0.9, 0.8, "cpu")
        for step in range(30):
            buffer.add(step, 0, 0, 0, False, 0)
        buffer.compute_returns_and_advantages(0)
        return next(buffer.get_batches(30))[0].tolist()

    assert run(1) == run(1) != run(2)


def test_the_vector_buffer_keeps_integers_and_structure_and_has_flat_scalars():
    observations = spaces.Dict(
        image=spaces.Box(0, 255, (2, 2), np.uint8), pair=spaces.Tuple([spaces.Discrete(3)])
    )
    buffer = VectorRolloutBuffer(1, 4, observations, spaces.Discrete(2**25), device="cpu")
    obs, zeros = {"image": np.ones((4, 2, 2), np.uint8), "pair": ([2] * 4,)}, np.zeros(4)
    with pytest.raises(ValueError, match=r"action\[2\] must hold integers from 0 to 33554431, got -1"):
        buffer.add(obs, [0, 0, -1, 0], *[zeros] * 5)
    buffer.add(obs, [16777217] * 4, *[zeros] * 5)
    buffer.finish(zeros)
    (batch,) = buffer.batches(4)
    assert batch.actions.tolist() == [16777217] * 4
    assert (batch.obs["image"].dtype, batch.obs["pair"][0].tolist()) == (torch.uint8, [2] * 4)
    assert (
        batch.log_probs.shape == batch.values.shape == batch.returns.shape == batch.advantages.shape == (4,)
    )


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 5), st.integers(1, 20))
def test_an_epoch_shows_each_valid_step_once_as_if_the_resets_were_not_there(seed, steps, envs, batch_size):
    rng = np.random.default_rng(seed)
    rewards, values, finals = rng.normal(size=(3, steps, envs))
    terminated, truncated = rng.random((2, steps, envs)) < 0.2
    valid, numbers = np.ones((steps, envs), bool), np.arange(steps * envs).reshape(steps, envs)
    buffer = VectorRolloutBuffer(steps, envs, ((), int), ((), int), gamma=0.9, lam=0.8, seed=seed)
    for t in range(steps):
        valid[t] = ~(valid[t - 1] & (terminated[t - 1] | truncated[t - 1])) if t else True
        step = (np.where(valid[t], rewards[t], np.nan), terminated[t], truncated[t], values[t], values[t])
        buffer.add(numbers[t], numbers[t], *step, final_value=finals[t], valid=valid[t])
    buffer.finish(np.ones(envs))

    expected = np.zeros((2, steps, envs))
    for n in range(envs):
        r, v, end, cut, f = (a[valid[:, n], n] for a in (rewards, values, terminated, truncated, finals))
        expected[:, valid[:, n], n] = oracle.vtrace(r, v, end, 1, cut, f, 0.9, 0.8, *np.ones((2, len(r))))
    assert_allclose(buffer.raw_advantages, expected[0], atol=1e-5)
    obs, _, _, _, returns, advantages = map(np.concatenate, zip(*buffer.batches(batch_size), strict=True))
    assert sorted(obs) == numbers[valid].tolist()
    assert_allclose(returns, expected[1].flat[obs], atol=1e-5)
    raw = expected[0].flat[obs]
    assert_allclose(advantages, (raw - raw.mean()) / raw.std() if len(raw) > 1 else raw, atol=1e-3)


def test_a_misspelt_argument_is_named():
    with pytest.raises(TypeError, match=r"got an unexpected logp=, no value for log_prob\.$"):
        Vector(1).buffer.add([[0] * 3], *[[0]] * 5, logp=[0], t=[0])


def test_the_single_buffer_is_true_when_empty_and_its_pointer_can_be_set():
    rollout = Single(2)
    buffer = rollout.buffer
    assert buffer
    for names in (["ptr"], ["ptr", "full"], ["full", "ptr"]):
        rollout.add(truncated=True, final_value=5), rollout.add(), rollout.finish(0)
        for name in names:
            setattr(buffer, name, 0)
        assert (len(buffer), buffer.full) == (0, False)
    buffer.ptr += 2
    buffer.full = True
    rollout.finish(0)
    assert_allclose(rollout.results()[1], [1.72, 1])
    with pytest.raises(ValueError, match="ptr must be at most 2"):
        buffer.ptr = 3


@pytest.mark.parametrize("advantage", [0, 5])
def test_a_subclass_that_fills_the_advantages_gets_its_batches(advantage):
    class MonteCarlo(RolloutBuffer):
        def compute_returns_and_advantages(self, last_value):
            self.advantages[: self.ptr] = advantage

    buffer = MonteCarlo(1, 1, 4, 0.9, 0.8, "cpu")
    for steps in (1, 2):
        buffer.add(0, 0, 0, 1, False, 0)
        assert buffer.advantages[steps - 1] == 0
        with pytest.raises(ValueError, match="before asking for batches"):
            buffer.get_batches(4)
        buffer.compute_returns_and_advantages(0)
        assert next(buffer.get_batches(4))[4].tolist() == [[advantage]] * steps
