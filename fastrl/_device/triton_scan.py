"""The recurrence of scan.py as one Triton kernel, from the arguments as they came to the results.

A program takes some neighbouring environments, and goes through their steps from the last, a tile at a time.
Within a tile the scan is parallel. A step needs the sum of the steps after it, so a tile reads its rows
twice: moved by one step for the scan, and then in place for the results.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fastrl._device.scan import Recurrence

TILE, TILE_ENVS, WARPS = 2048, 32, 8  # a row of 32 floats is one memory transaction


@triton.jit
def _read(source, at, inside, SHARED_BY: tl.constexpr, REAL: tl.constexpr):
    """`SHARED_BY` elements have one value. With 0 all have, and with -1 `source` is that value itself."""
    if SHARED_BY == -1:
        value = tl.zeros(at.shape, REAL) + source
    elif SHARED_BY == 0:
        value = tl.zeros(at.shape, REAL) + tl.load(source).to(REAL)
    else:
        value = tl.load(source + at // SHARED_BY, mask=inside, other=0).to(REAL)
    return value


@triton.jit
def _combine(later_weight, later_sum, weight, term):
    """A negative weight marks an episode's end, which selects, so that no NaN crosses it."""
    total = tl.where(weight < 0, term, term + weight * later_sum)
    return tl.where((weight < 0) | (later_weight < 0), -1.0, weight * later_weight), total


@triton.jit(do_not_specialize=["steps"])
def kernel(
    advantages, returns, rewards, values, next_values, final_values, log_ratios,
    terminated, truncated, gammas, lams, rho_clips, c_clips, steps, envs,
    TERMINATED: tl.constexpr, TRUNCATED: tl.constexpr, GAMMAS: tl.constexpr, LAMS: tl.constexpr,
    RHO_CLIPS: tl.constexpr, C_CLIPS: tl.constexpr,
    KIND: tl.constexpr, STEPS: tl.constexpr, ENVS: tl.constexpr,
):  # fmt: skip
    REAL: tl.constexpr = returns.dtype.element_ty
    row = tl.arange(0, STEPS)[:, None]
    env = (tl.program_id(0).to(tl.int64) * ENVS + tl.arange(0, ENVS))[None, :]
    carry = tl.zeros((ENVS,), REAL)
    for done in range(0, steps, STEPS):
        for shift in tl.static_range(1, -1, -1):
            t = (steps - 1 - done - row + shift).to(tl.int64)
            at = t * envs + env
            inside = (t >= 0) & (t < steps) & (env < envs)
            has_next = inside & (t < steps - 1)

            ended = _read(terminated, at, inside, TERMINATED, REAL)
            cut = _read(truncated, at, inside, TRUNCATED, REAL)
            gamma = _read(gammas, at, inside, GAMMAS, REAL)
            lam = _read(lams, at, inside, LAMS, REAL)
            good = ((ended == 0) | (ended == 1)) & ((cut == 0) | (cut == 1))
            good = good & (gamma >= 0) & (gamma <= 1) & (lam >= 0) & (lam <= 1)
            linked = has_next & (ended == 0) & (cut == 0)

            if KIND == "retrace":
                following = _read(next_values, at, inside, 1, REAL)
            else:
                last = _read(next_values, env, env < envs, 1, REAL)
                following = tl.where(has_next, _read(values, at + envs, has_next, 1, REAL), last)
                if final_values is None:
                    following = tl.where(cut == 0, following, float("nan"))
                else:
                    following = tl.where(cut == 0, following, _read(final_values, at, inside, 1, REAL))

            rho = tl.full(at.shape, 1, REAL)
            trace = rho
            if KIND == "retrace":
                ratio = tl.exp(_read(log_ratios, at + envs, has_next, 1, REAL))
                trace = tl.where(ratio > 1, 1.0, ratio)
            if KIND == "vtrace":
                ratio = tl.exp(_read(log_ratios, at, inside, 1, REAL))
                rho_clip = _read(rho_clips, at, inside, RHO_CLIPS, REAL)
                c_clip = _read(c_clips, at, inside, C_CLIPS, REAL)
                good = good & (rho_clip >= 0) & (c_clip >= 0)
                rho = tl.where(ratio > rho_clip, rho_clip, ratio)
                trace = tl.where(ratio > c_clip, c_clip, ratio)

            target = _read(rewards, at, inside, 1, REAL) + tl.where(ended == 0, gamma * following, 0.0)
            target = tl.where(good, target, float("nan"))
            error = target - _read(values, at, inside, 1, REAL)
            if shift == 1:
                weights = tl.where(linked, gamma * lam * trace, -1.0)
                weights, ahead = tl.associative_scan((weights, rho * error), 0, _combine)
                ahead = tl.where(weights < 0, ahead, ahead + weights * carry[None, :])
                carry = tl.sum(tl.where(row == STEPS - 1, ahead, 0.0), 0)
            else:
                carried = gamma * lam * ahead
                if KIND != "retrace":
                    tl.store(advantages + at, rho * (error + tl.where(linked, carried, 0.0)), mask=inside)
                if KIND == "vtrace":
                    target += (rho - 1) * error
                tl.store(returns + at, target + tl.where(linked, trace * carried, 0.0), mask=inside)


def launch_of(job: Recurrence, results: list[Tensor]) -> tuple[int, list[Any]]:
    """The number of programs, and the kernel's arguments."""
    size, steps = job.values.numel(), job.values.shape[0]
    envs = size // steps
    tile_envs = min(TILE_ENVS, 1 << (envs - 1).bit_length())
    tile_steps = min(TILE // tile_envs, max(16, 1 << (steps - 1).bit_length()))
    arrays = job.rewards, job.values, job.next_values, job.final_values, job.log_ratios
    truncated = 0.0 if job.truncated is None else job.truncated
    shared = job.terminated, truncated, job.gamma, job.lam, job.rho_clip, job.c_clip
    return -(-envs // tile_envs), [
        results[0],
        results[-1],
        *[value.contiguous() if isinstance(value, torch.Tensor) else value for value in (*arrays, *shared)],
        steps,
        envs,
        *[-1 if isinstance(value, float) else size // value.numel() if value.ndim else 0 for value in shared],
        job.kind,
        tile_steps,
        tile_envs,
    ]


def run(job: Recurrence) -> list[Tensor]:
    """On the current device and stream. Floats in `job` are rounded to float32."""
    results = job.new_results()
    programs, arguments = launch_of(job, results)
    kernel[(programs,)](*arguments, num_warps=WARPS)
    return results
