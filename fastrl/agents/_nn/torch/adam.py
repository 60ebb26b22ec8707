"""A gradient step with torch's fused Adam, and the threads that torch takes for it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors

from fastrl._core.algorithms.errors import diverged


class Optimizer:
    """Clips the gradient's norm, and calls the kernel behind `torch.optim.Adam(fused=True)`.

    That class imports torch's compiler, and on a small network spends five times as long around the kernel.

    Args:
        frozen: Parameters that join the others, at their end, once they require a gradient.
    """

    def __init__(
        self, parameters: Iterable[Tensor], *, eps: float, max_grad_norm: float, frozen: Iterable[Tensor] = ()
    ) -> None:
        self.parameters: list[Tensor] = []
        self.means: list[Tensor] = []
        self.squares: list[Tensor] = []
        self._add(parameters)
        self._frozen = list(frozen)
        self.updates = 0
        self._step, self._scale = (self.parameters[0].new_zeros((), dtype=torch.float32) for _ in range(2))
        self._eps = eps
        self._max_grad_norm = max_grad_norm or math.inf

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """One step down the gradient of `loss`. If that is not finite, raises and changes no weight."""
        if self._frozen:
            self._add(x for x in self._frozen if x.requires_grad)
            self._frozen = [x for x in self._frozen if not x.requires_grad]
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()
        gradients = [self._no_gradient(x) if x.grad is None else x.grad for x in self.parameters]
        gradient = _flatten_dense_tensors(gradients)
        norm = math.sqrt(gradient.dot(gradient).item())
        if not math.isfinite(norm + loss.item()):
            raise diverged("the loss or its gradient")
        scale = self._scale.fill_(norm / self._max_grad_norm) if norm > self._max_grad_norm else None
        self.updates += 1
        steps = [self._step.fill_(self.updates)] * len(gradients)
        with torch.no_grad():
            torch._fused_adam_(
                self.parameters, gradients, self.means, self.squares, [], steps, lr=learning_rate, beta1=0.9,
                beta2=0.999, weight_decay=0.0, eps=self._eps, amsgrad=False, maximize=False, grad_scale=scale,
            )  # fmt: skip
        if self.updates % 100 == 0:  # the moments of dead units decay into denormals, which are slow
            for moment in self.means + self.squares:
                moment.masked_fill_(moment.abs() < 1e-30, 0)

    def _add(self, parameters: Iterable[Tensor]) -> None:
        for parameter in parameters:
            mean = torch.zeros_like(parameter)
            if mean.stride() != parameter.stride():  # a view with gaps, which the kernel would not skip
                parameter.data = torch.empty_like(mean).copy_(parameter.detach())
            self.parameters.append(parameter)
            self.means.append(mean)
            self.squares.append(mean.clone())

    def _no_gradient(self, parameter: Tensor) -> Tensor:
        """Zeros. A parameter that was frozen during the run also loses its momentum, so that it stays put."""
        if not parameter.requires_grad:
            next(m for x, m in zip(self.parameters, self.means, strict=True) if x is parameter).zero_()
        return torch.zeros_like(parameter)


@contextmanager
def training_threads(count: int) -> Iterator[None]:
    """Gives torch this many threads, and gradients even under the caller's `no_grad`."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)
