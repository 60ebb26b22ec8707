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
    """

    def __init__(self, parameters: Iterable[Tensor], *, eps: float, max_grad_norm: float) -> None:
        self.parameters = list(parameters)
        self.means, self.squares = ([torch.zeros_like(x) for x in self.parameters] for _ in range(2))
        self.updates = 0
        self._step, self._scale = (self.parameters[0].new_zeros(()) for _ in range(2))
        self._eps = eps
        self._max_grad_norm = max_grad_norm or math.inf

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """One step down the gradient of `loss`. If that is not finite, raises and changes no weight."""
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()
        gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in self.parameters]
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
