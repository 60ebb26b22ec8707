"""The one reverse linear scan behind GAE, V-trace and Retrace, in torch operations.

With the TD error d, each of them needs ``D[t] = rho[t] * d[t] + gamma * lam * trace[t] * D[t + 1]``, without
the last term at an episode's end. In GAE, rho and the trace are 1. In Retrace rho is 1, and the trace comes
from the next step's ratio.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fastrl._device.rows import Rows


class Recurrence(NamedTuple):
    """Arguments whose shapes and devices are checked. They may have any dtype and strides.

    `next_values` is (T, ...) for Retrace, and for the others only the last row. The flags, `gamma` and `lam`
    may lack trailing axes.
    """

    kind: str
    dtype: torch.dtype
    rewards: Tensor
    values: Tensor
    next_values: Tensor
    terminated: Tensor
    truncated: Tensor | None
    final_values: Tensor | None
    log_ratios: Tensor | None
    gamma: float | Tensor
    lam: float | Tensor
    rho_clip: float | Tensor
    c_clip: float | Tensor

    def new_results(self) -> list[Tensor]:
        """Advantages and returns, or for Retrace only returns."""
        count = 1 if self.kind == "retrace" else 2
        return [self.values.new_empty(self.values.shape, dtype=self.dtype) for _ in range(count)]


def scan(terms: Tensor, weights: Tensor, linked: Tensor) -> Tensor:
    """``D[t] = terms[t] + weights[t] * D[t + 1]`` where linked, for T terms and T - 1 links.

    Each round doubles the number of steps that a row has summed, so there are log T of them.
    """
    sums, span = terms.clone(), 1
    while span < len(terms):
        sums[:-span] += torch.where(linked, weights * sums[span:], 0)
        weights, linked = weights[:-span] * weights[span:], linked[:-span] & linked[span:]
        span *= 2
    return sums


def run(job: Recurrence) -> list[Tensor]:
    rows, shape = Rows(job.values.ndim, job.dtype), job.values.shape
    values, following = job.values.to(job.dtype), job.next_values.to(job.dtype)
    gamma, lam = rows.numbers(job.gamma), rows.numbers(job.lam)
    terminated = ended = rows.flags(job.terminated)
    if job.kind != "retrace":
        following = torch.cat([values[1:], following[None]])
    if job.truncated is not None:
        truncated = rows.flags(job.truncated)
        ended = terminated | truncated
        if job.kind != "retrace":
            finals = math.nan if job.final_values is None else job.final_values.to(job.dtype)
            following = torch.where(truncated, finals, following)

    rho = trace = None
    if job.log_ratios is not None:
        ratios = job.log_ratios.to(job.dtype).exp()
        trace = ratios.clamp(max=rows.numbers(job.c_clip, math.inf))
        trace = trace[1:] if job.kind == "retrace" else trace[:-1]
        if job.kind == "vtrace":
            rho = ratios.clamp(max=rows.numbers(job.rho_clip, math.inf))
    targets = rows.spoilt(job.rewards.to(job.dtype) + torch.where(terminated, 0, gamma * following))
    errors, linked = targets - values, ~ended[:-1]
    decays = (values.new_ones(()) * gamma * lam).expand(shape)[:-1]
    sums = scan(errors if rho is None else rho * errors, decays if trace is None else decays * trace, linked)
    carried = torch.where(linked, decays * sums[1:], 0)

    # Not values + sums, which loses a small return in a state of large value.
    returns = (targets if rho is None else targets + (rho - 1) * errors).contiguous()
    returns[:-1] += carried if trace is None else torch.where(linked, trace * carried, 0)
    if job.kind == "retrace":
        return [returns]
    errors[:-1] += carried
    return [(errors if rho is None else rho * errors).contiguous(), returns]
