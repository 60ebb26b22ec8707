"""The one-step targets and regret matching, in torch operations."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastrl._core import checks
from fastrl._core.shapes import Shape, has_critics_apart, wrong_critics
from fastrl._device.arguments import Arguments
from fastrl._device.rows import Rows


class Batch(Arguments):
    def read_steps(self, shape: Shape, rewards: Any, terminated: Any, gamma: Any, ndim: int) -> None:
        """`shape` is that of the rewards, and `ndim` counts the axes of the result."""
        self.rows = rows = Rows(ndim, self.dtype)
        self.rewards = rows.aligned(self.floats("rewards", rewards, shape))
        self.terminated = rows.flags(self.leading("terminated", terminated, shape))
        self.gamma = rows.numbers(self.fractions("gamma", gamma, shape))

    def choose(self, means: Tensor, legal: Any) -> tuple[Tensor, Tensor]:
        """The highest legal mean, which is NaN if one is or none is legal, and the first action with it."""
        if legal is None:
            best, actions = means.max(-1)
            return best, actions
        mask = self.rows.mask(self.tensor("legal", legal, means.shape))
        best, actions = torch.where(mask, means, -math.inf).max(-1)
        found, first = mask.to(torch.uint8).max(-1)
        return best.masked_fill(found == 0, math.nan), torch.where(best == -math.inf, first, actions)

    def discounted(self, future: Tensor) -> Tensor:
        if isinstance(self.gamma, Tensor):
            targets = torch.addcmul(self.rewards, self.gamma, future)
        else:
            targets = torch.add(self.rewards, future, alpha=self.gamma)
        return self.rows.spoilt(torch.where(self.terminated, self.rewards, targets))


def q_targets(
    rewards: Any, terminated: Any, next_q_target: Any, next_q_online: Any, gamma: Any, legal: Any, out: Any
) -> Tensor:
    batch = Batch("next_q_target", next_q_target, rewards)
    target = batch.values
    if target.ndim < 2 or target.shape[-1] == 0:
        shape = tuple(target.shape)
        raise ValueError(f"next_q_target must have shape (B, A), A > 0, or (B, ..., A), got {shape}.")
    batch.read_steps(target.shape[:-1], rewards, terminated, gamma, target.ndim - 1)
    if next_q_online is None:
        future, _ = batch.choose(target.to(batch.dtype), legal)
    else:
        best, actions = batch.choose(batch.floats("next_q_online", next_q_online, target.shape), legal)
        future = torch.where(best.isnan(), best, target.gather(-1, actions.unsqueeze(-1)).squeeze(-1))
    return batch.answer(batch.discounted(future), out)


class Distributions(Batch):
    def __init__(self, name: str, target: Any, rewards: Any, terminated: Any, gamma: Any) -> None:
        super().__init__(name, target, rewards)
        self.name, shape = name, self.values.shape
        if len(shape) < 3 or shape[-2] == 0 or shape[-1] == 0:
            raise ValueError(f"{name} must have shape (B, A, K), A > 0, K > 0, got {tuple(shape)}.")
        self.read_steps(shape[:-2], rewards, terminated, gamma, len(shape) - 1)

    def chosen(self, online: Any, legal: Any, support: Tensor | None = None) -> Tensor:
        """The target network's distribution for the best action. No `@`, which autocast would round."""
        target = self.values
        chooser = target if online is None else self.tensor(f"{self.name}_online", online, target.shape)
        means = (chooser if support is None else chooser * support).sum(-1, dtype=self.dtype)
        best, actions = self.choose(means, legal)
        chosen = target.gather(-2, actions[..., None, None].expand(*actions.shape, 1, target.shape[-1]))
        return chosen.squeeze(-2).to(self.dtype).masked_fill(best.isnan().unsqueeze(-1), math.nan)

    def support(self, support: Any) -> Tensor:
        atoms = self.floats("support", support, self.values.shape[-1:])
        if len(atoms) < 2:
            raise ValueError("support must have 2 atoms or more, got 1.")
        if not isinstance(support, Tensor) and not self.compiling:
            given = checks.as_floats("support", support)
            wrong = ~np.isfinite(given) | np.append(False, given[1:] <= given[:-1])
            checks.refuse_values("support", given, wrong, "finite numbers in rising order")
        return atoms


def quantile_targets(
    rewards: Any, terminated: Any, next_quantiles: Any, online: Any, gamma: Any, legal: Any, out: Any
) -> Tensor:
    batch = Distributions("next_quantiles", next_quantiles, rewards, terminated, gamma)
    return batch.answer(batch.discounted(batch.chosen(online, legal)), out)


def categorical_targets(
    rewards: Any,
    terminated: Any,
    next_probs: Any,
    support: Any,
    online: Any,
    gamma: Any,
    legal: Any,
    out: Any,
) -> Tensor:
    batch = Distributions("next_probs", next_probs, rewards, terminated, gamma)
    atoms = batch.support(support)
    gaps = atoms.diff()
    probs = torch.where(batch.terminated, atoms == atoms[0], batch.chosen(online, legal, atoms))
    batch.rows.spoil(~gaps.log().sum().isfinite())  # unless every gap is positive and finite
    points = batch.discounted(atoms).clamp(atoms[0], atoms[-1]).contiguous()
    below = torch.bucketize(points, atoms[1:-1].contiguous(), right=True)
    risen = probs * ((points - atoms[below]) / gaps[below])
    targets = torch.zeros_like(points).scatter_add(-1, below, probs - risen).scatter_add(-1, below + 1, risen)
    return batch.answer(targets.masked_fill(risen.isnan().any(-1, keepdim=True), math.nan), out)


def _column(batch: Batch, name: str, value: Any, rows: int) -> Tensor:
    tensor = batch.floats(name, value)
    return tensor.squeeze(1) if tensor.shape == (rows, 1) else batch.tensor(name, tensor, (rows,))


def soft_targets(
    rewards: Any, terminated: Any, next_q: Any, next_log_probs: Any, alpha: Any, gamma: Any, out: Any
) -> Tensor:
    apart = has_critics_apart(next_q)
    batch = Batch("next_q", next_q[0] if apart else next_q, rewards)
    first = batch.values.to(batch.dtype)
    critics = first.shape[1] if first.ndim == 2 else 1
    if not 1 <= first.ndim <= 2 or critics == 0 or (apart and critics > 1):
        raise wrong_critics(tuple(first.shape), apart)
    rows = first.shape[0]
    batch.read_steps((rows,), rewards, terminated, gamma, 1)
    future = first.amin(1) if critics > 1 else first.reshape(rows)
    for critic in next_q[1:] if apart else ():
        future = torch.minimum(future, _column(batch, "next_q", critic, rows))
    alpha = batch.rows.numbers(batch.number("alpha", alpha), math.inf)
    if next_log_probs is not None:
        logs = _column(batch, "next_log_probs", next_log_probs, rows)
        if isinstance(alpha, Tensor):
            future = torch.addcmul(future, alpha, logs, value=-1)
        else:
            future = torch.sub(future, logs, alpha=alpha)
    return batch.answer(batch.discounted(future), out)


def regret_matching(regrets: Tensor, legal: Any) -> Tensor:
    given = Arguments("regrets", regrets, None)
    values, rows = given.values.to(given.dtype), Rows(2, given.dtype)
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(f"regrets must have shape (B, A), got {tuple(values.shape)}.")
    mask = rows.mask(given.tensor("legal", legal, values.shape))
    values = torch.where(mask, values, 0)
    rows.spoil(~values.isfinite().all(1))
    largest = values.amax(1, keepdim=True)
    shares = torch.where(largest > 0, values.clamp(min=0) / largest, mask)  # whose sum cannot overflow
    return rows.spoilt(shares / shares.sum(1, keepdim=True))
