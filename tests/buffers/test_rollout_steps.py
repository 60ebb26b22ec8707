"""Reading a rollout in order, replacing its rewards and values, and several agents or objectives."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrl import VectorRolloutBuffer
from fastrl.integrations import sb3

NUMBER = ((), "int64")
EVENTS = st.sampled_from(["step"] * 3 + ["terminate", "truncate"])


def filled(steps=3, envs=2, shape=(), **options):
    buffer = VectorRolloutBuffer(steps, envs, NUMBER, NUMBER, gamma=0.5, lam=1, reward_shape=shape, **options)
    no, ones = np.zeros(envs, bool), np.ones((envs, *shape))
    for t in range(steps):
        buffer.add(10 * t + np.arange(envs), no, ones, no, no, 0 * ones, -ones)
    return buffer


def returns_of(steps, last_value):
    """With gamma 0.5 and lambda 1, summed forwards."""
    total = 0
    for ahead, step in enumerate(steps):
        total = total + 0.5**ahead * step["rewards"]
        if step["terminated"] or step["truncated"]:
            return total + 0.5 ** (ahead + 1) * step["final"] * step["truncated"]
    return total + 0.5 ** len(steps) * last_value


@given(
    rollouts=st.lists(
        st.lists(st.tuples(EVENTS, EVENTS, EVENTS), min_size=1, max_size=4), min_size=1, max_size=3
    ),
    autoreset=st.sampled_from(["NextStep", "SameStep"]),
    shape=st.sampled_from([(), (3,), (2, 1)]),
    joint=st.booleans(),
    replace=st.booleans(),
)
def test_rows_sequences_and_batches_agree_with_a_list_of_steps(rollouts, autoreset, shape, joint, replace):
    rng, actions = (
        np.random.default_rng(0),
        spaces.Dict(move=spaces.Discrete(99), aim=spaces.Box(0, 99, (1,))),
    )
    options = {"gamma": 0.5, "lam": 1, "reward_shape": shape, "extra_fields": {"tag": NUMBER}, "seed": 0}
    buffer = VectorRolloutBuffer(4, 3, {"id": NUMBER}, actions, autoreset=autoreset, **options)
    next_is, number = ["first"] * 3, 0
    for rollout in rollouts:
        steps = []
        for events in rollout:
            steps.append([])
            for env, event in enumerate(events):
                number, valid = number + 1, next_is[env] != "reset"
                step = {"tag": number, "valid": valid, "first": next_is[env] == "first", "envs": env}
                step |= {
                    "terminated": valid and event == "terminate",
                    "truncated": valid and event == "truncate",
                }
                step |= {name: rng.integers(9, size=shape) for name in ("rewards", "values", "final")}
                steps[-1].append(step | {"log_probs": rng.integers(9, size=() if joint else shape)})
                after_end = "reset" if autoreset == "NextStep" else "first"
                next_is[env] = "first" if not valid else "step" if event == "step" else after_end
        columns = {name: np.array([[step[name] for step in row] for row in steps]) for name in steps[0][0]}
        for t, tags in enumerate(columns["tag"]):
            reward, value = (columns[name][t] + replace for name in ("rewards", "values"))
            buffer.add(
                {"id": tags}, {"move": tags, "aim": tags[:, None]}, reward, columns["terminated"][t],
                columns["truncated"][t], value, columns["log_probs"][t], final_value=columns["final"][t],
                tag=tags,
            )  # fmt: skip
        buffer = pickle.loads(pickle.dumps(buffer))
        assert not buffer.rows().returns.any()
        last = rng.integers(9, size=(3, *shape))
        replaced = {name: columns[name] for name in ("rewards", "values") if replace}
        buffer.finish(last[None], normalize=False, **replaced)

        del columns["final"]
        columns["returns"], columns["advantages"] = np.zeros((2, len(steps), 3, *shape))
        for t, env in np.argwhere(columns["valid"]):
            columns["returns"][t, env] = returns_of([row[env] for row in steps[t:]], last[env])
            columns["advantages"][t, env] = columns["returns"][t, env] - columns["values"][t, env]
        epoch = list(buffer.sequences(2))
        assert sorted(env for batch in epoch for env in batch.envs[0]) == [0, 1, 2]
        for batch in [buffer.rows(), *epoch]:
            for name, column in columns.items():
                assert getattr(batch, name).tolist() == column[:, batch.envs[0]].tolist(), name
            for leaf in (batch.obs["id"], batch.actions["move"], batch.actions["aim"][..., 0]):
                assert_array_equal(leaf, batch.tag)
        for batch in buffer.batches(99):
            order = np.argsort(batch.actions["move"])
            for name in ("tag", "log_probs", "values", "returns", "advantages"):
                assert getattr(batch, name)[order].tolist() == columns[name][columns["valid"]].tolist(), name
        buffer.clear()


def test_sequences_are_shuffled_anew_by_the_seed_and_are_the_callers():
    buffer = filled(envs=20, seed=1, device="cpu")
    with pytest.raises(ValueError, match=r"Call finish\(\)"):
        buffer.sequences(4)
    buffer.finish(torch.zeros(1, 20))
    twin = pickle.loads(pickle.dumps(buffer))
    epochs = [source.sequences(8) for source in (buffer, buffer, twin)]
    buffer.clear()
    first, second, repeated = (torch.cat([batch.obs for batch in epoch], 1) for epoch in epochs)
    assert first.shape == (3, 20)
    assert torch.equal(first, repeated)
    assert not torch.equal(first, second)


def test_each_environment_is_equally_likely_to_come_first():
    buffer = filled(1, 4, seed=0)
    buffer.finish(np.zeros(4))
    counts = np.bincount([next(buffer.sequences(4)).envs[0, 0] for _ in range(400)])
    assert_allclose(counts, 100, atol=30)


def test_rows_of_an_empty_buffer_and_of_a_stale_estimate():
    buffer = VectorRolloutBuffer(2, 2, (3, "f4"), NUMBER)
    assert buffer.rows().obs.shape == (0, 2, 3)
    step = np.ones((2, 3)), [0, 0], [1, 2], [0, 0], [0, 0], [0, 0], [0, 0]
    buffer.add(*step)
    buffer.finish([0, 0])
    buffer.add(*step)
    assert not buffer.rows().returns.any()
    assert not buffer.rows().advantages.any()


def test_an_extra_field_may_have_a_name_that_only_rows_use():
    buffer = VectorRolloutBuffer(1, 1, NUMBER, NUMBER, extra_fields={"first": NUMBER})
    buffer.add([0], [0], [0], [0], [0], [0], [0], first=[7])
    assert buffer.rows().first.tolist() == [[7]]


def test_advantages_of_all_agents_are_normalised_together():
    buffer = filled(1, 2, (2,))
    buffer.finish(np.zeros((2, 2)), rewards=[[[1, 3], [1, 3]]])
    assert_allclose(buffer.rows().advantages, [[[-1, 1], [-1, 1]]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewards": np.ones((2, 3))}, r"rewards must have shape \(3, 2\).*swapped"),
        ({"values": np.ones((3, 2, 1))}, r"values must have shape \(3, 2\).*squeeze"),
        (
            {"rewards": np.full((3, 2), 5), "values": np.full((3, 2), np.nan)},
            "values must hold finite numbers",
        ),
        ({"rewards": np.full((3, 2), 5), "last_values": [0, np.nan]}, "last values"),
        ({"last_values": np.zeros((2, 2))}, r"last_values must have shape \(2,\)"),
    ],
)
def test_a_refused_finish_changes_nothing(options, message):
    buffer = filled()
    buffer.finish([0, 0])
    before = repr(buffer.rows())
    with pytest.raises(ValueError, match=message):
        buffer.finish(**{"last_values": [0, 0]} | options)
    assert repr(buffer.rows()) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": [1, 1]}, r"reward must have shape \(2, 3\)"),
        ({"log_prob": [0, 0]}, r"log_prob must have shape \(2, 3\), as in this rollout's earlier steps"),
        ({"truncated": [0, 1], "final_value": [[np.nan] * 3, [0, 0, np.inf]]}, r"inf at index \(1, 2\)"),
        ({"reward": [[0, 0, 0], [1, 1, 1]], "terminated": [0, 0]}, "environment 0 looks like a reset step"),
    ],
)
def test_a_refused_step_of_several_agents(changes, message):
    buffer, ones = VectorRolloutBuffer(3, 2, NUMBER, NUMBER, reward_shape=3), np.ones((2, 3))
    step = dict.fromkeys(["obs", "action", "truncated"], (0, 0)) | {"terminated": [1, 0]}
    step |= dict.fromkeys(["reward", "value", "log_prob"], ones)
    buffer.add(**step)
    with pytest.raises(ValueError, match=message):
        buffer.add(**step | changes)
    buffer.add(**step | {"reward": [[0, 0, 1]] * 2, "terminated": [0, 0]})
    assert len(buffer) == 4


@pytest.mark.parametrize("done", [False, True])
def test_the_adapter_for_sb3_refuses_a_last_value_that_is_not_finite(done):
    buffer = sb3.RolloutBuffer(1, spaces.Discrete(2), spaces.Discrete(2), "cpu")
    buffer.add([0], [0], [1], [True], torch.zeros(1, 1), torch.zeros(1))
    with pytest.raises(ValueError, match="last_values must hold finite numbers, got nan"):
        buffer.compute_returns_and_advantage(torch.full((1, 1), torch.nan), np.array([done]))


def test_the_example_of_recurrent_ppo_learns_to_recall():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert (
            runpy.run_path(str(Path(__file__).parents[2] / "examples" / "recurrent_ppo.py"))["main"](25) > 0.8
        )
    finally:
        torch.set_num_threads(threads)
