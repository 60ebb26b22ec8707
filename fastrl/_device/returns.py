"""GAE, V-trace and Retrace: their checks, and the choice of what runs their common recurrence."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from fastrl._core import returns as compiled
from fastrl._core.tensors import is_traced
from fastrl._device import scan
from fastrl._device.arguments import Arguments, describe
from fastrl._device.scan import Recurrence


class Trajectory(Arguments):
    def __init__(
        self, name: str, values: Any, rewards: Any, terminated: Any, truncated: Any, gamma: Any, lam: Any
    ) -> None:
        super().__init__(name, values, rewards)
        self.rewards = self.tensor("rewards", rewards)
        self.shape = shape = self.rewards.shape
        if len(shape) == 0:
            raise ValueError("rewards must have shape (T, ...), got ().")
        if self.values.shape != shape:
            self.tensor(name, self.values, shape)
        self.terminated = self.leading("terminated", terminated, shape)
        self.truncated = None if truncated is None else self.leading("truncated", truncated, shape)
        self.gamma, self.lam = self.fractions("gamma", gamma, shape), self.fractions("lam", lam, shape)

    def bootstraps(self, last_values: Any, final_values: Any) -> tuple[Tensor, Tensor | None]:
        last, row = self.tensor("last_values", last_values), self.shape[1:]
        if last.shape != row:
            last = (
                last.reshape(row)
                if last.numel() == 1 == math.prod(row)
                else self.tensor("last_values", last, row)
            )
        return last, None if final_values is None else self.tensor("final_values", final_values, self.shape)

    def clip(self, name: str, value: Any) -> float | Tensor:
        """Finite, since an infinite ratio times an error of 0 would be NaN."""
        largest = torch.finfo(self.dtype).max
        return self.number(name, largest if isinstance(value, float) and value > largest else value)

    def run(
        self,
        kind: str,
        next_values: Tensor,
        final_values: Tensor | None,
        log_ratios: Tensor | None = None,
        rho_clip: float | Tensor = 1.0,
        c_clip: float | Tensor = 1.0,
    ) -> list[Tensor]:
        traced = is_traced(self.values)
        numbers = [self.gamma, self.lam, rho_clip, c_clip]
        if traced or self.dtype == torch.float64:  # Triton would round a float to 32 bits
            numbers = [self.on_device(number) for number in numbers]
        steps = (
            self.rewards,
            self.values,
            next_values,
            self.terminated,
            self.truncated,
            final_values,
            log_ratios,
        )
        return (torch.ops.fastrl.recurrence if traced else recur)(kind, self.dtype, *steps, *numbers)

    def pair(self, results: list[Tensor], out: Any) -> tuple[Tensor, Tensor]:
        if out is None:
            return results[0], results[1]
        if not isinstance(out, (tuple, list)) or len(out) != 2:
            raise TypeError(f"out must be a pair of tensors, (advantages, returns), got {describe(out)}.")
        advantages, returns = self.out("out[0]", out[0], self.shape), self.out("out[1]", out[1], self.shape)
        if advantages is returns:
            raise ValueError("out[1] must have memory of its own, got out[0] again.")
        return advantages.copy_(results[0]), returns.copy_(results[1])


def gae(
    rewards: Any, values: Any, terminated: Any, last_values: Any, gamma: Any, lam: Any, truncated: Any,
    final_values: Any, out: Any,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    given = Trajectory("values", values, rewards, terminated, truncated, gamma, lam)
    return given.pair(given.run("gae", *given.bootstraps(last_values, final_values)), out)


def vtrace(
    rewards: Any, values: Any, terminated: Any, last_values: Any, log_ratios: Any, rho_clip: Any, c_clip: Any,
    gamma: Any, lam: Any, truncated: Any, final_values: Any, out: Any,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    given = Trajectory("values", values, rewards, terminated, truncated, gamma, lam)
    logs = given.tensor("log_ratios", log_ratios, given.shape)
    clips = given.clip("rho_clip", rho_clip), given.clip("c_clip", c_clip)
    return given.pair(given.run("vtrace", *given.bootstraps(last_values, final_values), logs, *clips), out)


def retrace(
    rewards: Any, q_values: Any, next_values: Any, terminated: Any, log_ratios: Any, gamma: Any, lam: Any,
    truncated: Any, out: Any,
) -> Tensor:  # fmt: skip
    given = Trajectory("q_values", q_values, rewards, terminated, truncated, gamma, lam)
    following = given.tensor("next_values", next_values, given.shape)
    logs = given.tensor("log_ratios", log_ratios, given.shape)
    return given.answer(given.run("retrace", following, None, logs)[0], out)


class Fused:
    """Runs the Triton kernel until it fails, as it does without a C compiler or on an old GPU."""

    def __init__(self) -> None:
        self.usable = find_spec("triton") is not None
        self.kernel: Callable[[Recurrence], list[Tensor]] | None = None

    def __call__(self, job: Recurrence) -> list[Tensor]:
        if self.usable:
            try:
                if self.kernel is None:
                    from fastrl._device.triton_scan import run

                    self.kernel = run
                with torch.cuda.device(job.values.get_device()):
                    return self.kernel(job)
            except torch.cuda.OutOfMemoryError:
                raise
            except Exception as error:
                self.usable = False
                message = (
                    f"fastrl's Triton kernel cannot run here, so torch operations replace it: {error!r:.300}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=6)
        return scan.run(job)


fused = Fused()


def recur(*arguments: Any) -> list[Tensor]:
    """The results of `Recurrence(*arguments)`, from the fastest code for its device."""
    job = Recurrence(*arguments)
    if job.values.numel() == 0:
        return job.new_results()
    if job.values.is_cuda:
        return fused(job)
    if job.values.is_cpu:
        with suppress(ValueError):  # a bad value, which in a graph gives NaN on any device
            return _on_host(job)
    return scan.run(job)


def _on_host(job: Recurrence) -> list[Tensor]:
    values = job.values.to(job.dtype)
    options = job.gamma, job.lam, job.truncated
    if job.kind == "retrace":
        return [
            compiled.retrace(
                job.rewards, values, job.next_values, job.terminated, job.log_ratios, *options, None
            )
        ]
    steps = job.rewards, values, job.terminated, job.next_values
    if job.kind == "gae":
        return list(compiled.gae(*steps, *options, job.final_values, None))
    clips = job.rho_clip, job.c_clip
    return list(compiled.vtrace(*steps, job.log_ratios, *clips, *options, job.final_values, None))


# A graph has the recurrence as one operator, whatever the number of steps.
torch.library.define(
    "fastrl::recurrence",
    "(str kind, ScalarType dtype, Tensor rewards, Tensor values, Tensor next_values, Tensor terminated, "
    "Tensor? truncated, Tensor? final_values, Tensor? log_ratios, Tensor gamma, Tensor lam, Tensor rho_clip, "
    "Tensor c_clip) -> Tensor[]",
)
torch.library.impl("fastrl::recurrence", "default", recur)
torch.library.register_fake("fastrl::recurrence", lambda *arguments: Recurrence(*arguments).new_results())
