"""What the functions must do on any device. `move` puts a CPU tensor there."""

import io
import math

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from tests.device.remote import fetched, moved


def example(name, steps=6, envs=3):
    """Arguments with an array wherever one may stand, in float32."""
    rng = np.random.default_rng(0)
    rewards, values, others, logs, gamma, lam = rng.random((6, steps, envs), np.float32)
    ends, cuts = rng.random((2, steps, envs)) < 0.15
    step = {"rewards": rewards, "terminated": ends, "gamma": gamma}
    trace = step | {"lam": lam, "truncated": cuts}
    gae = trace | {"values": values, "last_values": others[0], "final_values": others}
    row = {key: value[:, 0] for key, value in step.items()}
    target, online = rng.dirichlet(np.ones(5), (2, steps, envs)).astype(np.float32)
    choice = row | {"legal": (others < 0.7) | (np.arange(envs) == 0)}
    support = np.linspace(-2, 2, 5, dtype=np.float32)
    return {
        "gae": gae,
        "vtrace": gae | {"log_ratios": logs - 0.5, "rho_clip": math.inf},
        "retrace": trace | {"q_values": values, "next_values": others, "log_ratios": logs - 0.5},
        "q_targets": choice | {"next_q_target": values, "next_q_online": logs},
        "soft_targets": row
        | {"next_q": (values[:, :1], others[:, 0]), "next_log_probs": logs[:, 0], "alpha": lam[0, :1]},
        "categorical_targets": choice
        | {"next_probs": target, "next_probs_online": online, "support": support},
        "quantile_targets": choice | {"next_quantiles": target, "next_quantiles_online": online**2},
        "regret_matching": {"regrets": logs - 0.5, "legal": choice["legal"]},
    }[name]


def matches_the_definition(name, case, move):
    case.check(fetched(getattr(fastrl, name)(**moved(case.arguments, move))))


def takes_narrow_and_strided_tensors(name, dtype, move):
    """All in `dtype`, the flags too, as in a script that keeps `dones` as floats."""
    function = getattr(fastrl, name)
    narrow = moved(example(name), lambda tensor: tensor.to(dtype))
    strided = moved(example(name), lambda tensor: move(torch.stack([tensor, tensor], -1).to(dtype))[..., 0])
    actual = np.array(fetched(function(**strided)))
    assert_allclose(actual, np.array(fetched(function(**narrow))), atol=1e-5, strict=True)


def bad_values(name):
    """Each argument that can hold a bad value, with such a value."""
    bad = {"terminated": 0.5, "truncated": math.nan, "gamma": 1.5, "lam": -0.5, "legal": 2}
    return [(name, key, value) for key, value in bad.items() if key in example(name)]


def gives_nan_in_a_bad_row(name, key, value, move):
    function, arguments = getattr(fastrl, name), example(name)
    expected = np.array(function(**arguments))
    spoilt = np.float32(arguments[key])
    spoilt[(0,) * spoilt.ndim] = value
    actual = np.array(fetched(function(**moved(arguments | {key: spoilt}, move))))
    expected[{"gae": np.s_[:, 0, 0], "vtrace": np.s_[:, 0, 0], "retrace": (0, 0)}.get(name, 0)] = math.nan
    assert_allclose(actual, expected, atol=1e-5)


def keeps_a_nan_in_its_episode(name, steps, move):
    arguments = example(name, steps) | {"lam": 0.01, "truncated": None}  # whose powers underflow
    arguments["terminated"] = np.arange(steps) == 2
    arguments["rewards"][-2, 1] = math.nan
    results = fetched(getattr(fastrl, name)(**moved(arguments, move)))
    expected = np.zeros((steps, 3), bool)
    expected[3:-1, 1] = True
    assert_array_equal(np.isnan(results), np.broadcast_to(expected, np.shape(results)))


def spoils_a_truncation_without_its_value(move):
    steps = [np.ones(3), np.zeros(3), np.array([False, False, True]), np.zeros(())]
    _, returns = fastrl.gae(
        *moved(steps, move), truncated=move(torch.tensor([True, False, True])), lam=1, gamma=1
    )
    assert_array_equal(fetched(returns), [math.nan, 2, 1])


def ring(device):
    fields = {"flag": ((), "bool"), "x": ((3,), "float64"), "none": ((0,), "int16"), "half": ((), "float16")}
    buffer = fastrl.RingBuffer(50, fields, device=device, seed=0)
    numbers = np.arange(50)
    buffer.extend(numbers % 3 == 0, numbers[:, None] * [1, 2, 3], np.zeros((50, 0), np.int16), numbers)
    return lambda: buffer.sample(7)


def prioritized(device):
    frames = ((5, 3), "uint8")
    buffer = fastrl.PrioritizedReplayBuffer(50, frames, ((), int), frame_stack=2, device=device, seed=0)
    for step in range(50):
        buffer.add(np.full((5, 3), step), step, step / 2, np.full((5, 3), step + 1), False, False)
    return lambda: buffer.sample(7)


def sequences(device):
    buffer = fastrl.SequenceBuffer(50, {"x": ((2,), "float32")}, length=3, device=device, seed=0)
    buffer.extend(np.arange(100).reshape(50, 2))
    return lambda: buffer.sample(7)


def rollout(device):
    buffer = fastrl.VectorRolloutBuffer(4, 2, ((3,), "float32"), ((), int), device=device, seed=0)
    for step in range(4):
        buffer.add(np.full((2, 3), step), [0, 1], [step, 1], [0, 0], [0, 0], [1, 2], [0, 0])
    buffer.finish([0, 0])
    return lambda: next(buffer.batches(3))


DRAWS = [ring, prioritized, sequences, rollout]


def draws_what_the_cpu_draws(draw, device, batches):
    """All are drawn before any is read, so a later batch would show in an earlier one."""
    on_device, on_cpu = draw(device), draw(None)
    drawn = [on_device() for _ in range(batches)]
    for batch in drawn:
        for actual, expected in zip(batch, on_cpu(), strict=True):
            assert_array_equal(actual.cpu().numpy(), expected, strict=True)
    first, *_, last = batch
    torch.save(tuple(batch), io.BytesIO())
    loss = (first * torch.ones((), requires_grad=True, device=first.device)).sum()
    last.zero_()
    loss.backward()
