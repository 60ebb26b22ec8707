"""Whole calls on float32 tensors that are on the GPU already, each followed by a wait for the device."""

import timeit
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils._pytree import tree_map_only

import fastrl
from fastrl._bench.cases.test_targets import torch_projection
from fastrl._bench.rows import BUFFERS, RETURNS, Figure, Race

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

DEVICE = "cuda"
OUR_GAE = "fastrl's `gae`"
GAE = Race(RETURNS, "CUDA: GAE, 128 × 4,096", peer_targets={"torch loop": 100})
GAE_TIME = Figure(RETURNS, "CUDA: one call of GAE, 128 × 4,096", "µs", at_most=30)  # on an H100
ATARI = Race(BUFFERS, "CUDA: sample 256 Atari transitions, 4 × 84 × 84", 3)


def synchronized(function):
    def run():
        result = function()
        torch.cuda.synchronize()
        return result

    return run


def rand(*shape):
    return torch.rand(shape, device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(len(shape)))


def check(result, call):
    """`result` must be what `call` gives on the CPU."""
    args, options = tree_map_only(torch.Tensor, torch.Tensor.cpu, (call.args, call.keywords))
    torch.testing.assert_close(result, call.func(*args, **options), atol=1e-4, rtol=1e-4, check_device=False)


def recurrence(name):
    rewards, values, logs, ends = rand(4, 128, 4096)
    if name == "retrace":
        return partial(fastrl.retrace, rewards, values, values, ends < 0.01, logs - 0.5)
    more = [logs - 0.5] if name == "vtrace" else []
    return partial(getattr(fastrl, name), rewards, values, ends < 0.01, values[0], *more)


def torch_loop(rewards, values, terminated, last_values):
    """With only the recurrence in the loop."""
    discounts = 0.99 * ~terminated
    advantages = rewards + discounts * torch.cat([values[1:], last_values[None]]) - values
    rows, decays = advantages.unbind(), (0.95 * discounts).unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(decays[t], rows[t + 1])
    return advantages, advantages + values


def script_loop(rewards, values, terminated, last_values):
    """As PPO scripts have it."""
    advantages, ahead, following, alive = torch.zeros_like(rewards), 0, last_values, 1 - terminated.float()
    for t in reversed(range(len(rewards))):
        error = rewards[t] + 0.99 * following * alive[t] - values[t]
        advantages[t] = ahead = error + 0.99 * 0.95 * alive[t] * ahead
        following = values[t]
    return advantages, advantages + values


LOOPS = {"torch loop": script_loop, "tuned torch loop": torch_loop}


@pytest.mark.parametrize("who", ["fastrl", *LOOPS])
def test_gae(race, who):
    call = recurrence("gae")
    check(race(GAE, who, synchronized(partial(LOOPS.get(who, fastrl.gae), *call.args))), call)


def test_gae_time(record):
    call = recurrence("gae")
    check(call(), call)
    record(GAE_TIME, lambda: 1e6 * np.median(timeit.repeat(synchronized(call), number=1, repeat=1000)))


@pytest.mark.parametrize("who", ["fastrl", OUR_GAE])
@pytest.mark.parametrize("name", ["vtrace", "retrace"])
def test_off_policy_returns(race, name, who):
    call = recurrence("gae" if who == OUR_GAE else name)
    row = Race(RETURNS, f"CUDA: `{name}`, 128 × 4,096", peer_targets={OUR_GAE: 0.7})
    check(race(row, who, synchronized(call)), call)


def target_calls(name):
    """Ours, and the usual lines."""
    rewards, ends, logs = rand(3, 4096)
    ended, index = ends < 0.05, torch.arange(4096, device=DEVICE)
    ours = partial(getattr(fastrl, name), rewards, ended)
    if name == "q_targets":
        target, online = rand(2, 4096, 18)
        return partial(
            ours, target, next_q_online=online
        ), lambda: rewards + 0.99 * target.gather(1, online.argmax(1, keepdim=True)).squeeze(1) * ~ended
    if name == "soft_targets":
        q1, q2 = rand(2, 4096)
        return partial(
            ours, (q1, q2), logs, alpha=0.2
        ), lambda: rewards + 0.99 * (torch.min(q1, q2) - 0.2 * logs) * ~ended
    if name == "quantile_targets":
        quantiles = (rand(4096, 18, 200) * 64).floor()  # whose sums are exact in any order
        return partial(
            ours, quantiles
        ), lambda: rewards[:, None] + 0.99 * quantiles[index, quantiles.mean(2).argmax(1)] * ~ended[:, None]
    probs, support = (9 * rand(4096, 18, 51)).softmax(2), torch.linspace(-10, 10, 51, device=DEVICE)
    return partial(ours, probs, support), torch_projection(rewards, ended, probs, support)


@pytest.mark.parametrize("who", ["fastrl", "torch"])
@pytest.mark.parametrize("name", ["q_targets", "soft_targets", "categorical_targets", "quantile_targets"])
def test_targets(race, name, who):
    ours, usual = target_calls(name)
    row = Race(RETURNS, f"CUDA: `{name}`, batch size 4,096", 1)
    check(race(row, who, synchronized(ours if who == "fastrl" else usual)), ours)


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
def test_atari(race, sized, who):
    """Each frame is filled with the number of its step, modulo 251."""
    capacity, actions = sized(20_000, 100), spaces.Discrete(4)
    stacks = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    if who == "SB3":
        kind = pytest.importorskip("stable_baselines3.common.buffers").ReplayBuffer
        buffer = kind(capacity, stacks, actions, DEVICE)
    else:
        buffer = fastrl.ReplayBuffer(capacity, ((84, 84), "uint8"), actions, frame_stack=4, device=DEVICE)
    for step in range(capacity):
        obs, next_obs = (np.full(stacks.shape, number % 251, np.uint8) for number in (step, step + 1))
        if who == "SB3":
            buffer.add(obs[None], next_obs[None], np.zeros(1), np.zeros(1), np.zeros(1), [{}])
        else:
            buffer.add(obs[0], 0, 0.0, next_obs[0], False, False)
    batch = race(ATARI, who, synchronized(lambda: buffer.sample(256)))
    obs, next_obs = (
        (batch.observations, batch.next_observations) if who == "SB3" else (batch.obs, batch.next_obs)
    )
    assert obs.device.type == DEVICE
    assert ((obs[:, -1] + 1) % 251 == next_obs[:, -1]).all()
