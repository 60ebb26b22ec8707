"""A gradient step with torch's fused Adam, and the threads that torch takes for it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim.adam import adam

from fastrl._core.algorithms.errors import diverged


class Optimizer:
    """Calls torch's functional form: `torch.optim.Adam` imports the compiler, and doubles a step's cost."""

    def __init__(self, parameters: Iterable[Tensor], *, eps: float, max_grad_norm: float) -> None:
        self.parameters = list(parameters)
        self.means, self.squares = ([torch.zeros_like(x) for x in self.parameters] for _ in range(2))
        self.steps = [x.new_zeros(()) for x in self.parameters]
        self.updates = 0
        self._eps = eps
        self._max_grad_norm = max_grad_norm or math.inf

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        """One step down the gradient of `loss`. If that is not finite, raises and changes no weight."""
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()
        gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in self.parameters]
        norm = math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist())
        if not math.isfinite(norm * norm + loss.item()):
            raise diverged("the loss or its gradient")
        scale = self.steps[0].new_tensor(norm / self._max_grad_norm) if norm > self._max_grad_norm else None
        with torch.no_grad():
            adam(
                self.parameters, gradients, self.means, self.squares, [], self.steps, fused=True,
                grad_scale=scale, amsgrad=False, beta1=0.9, beta2=0.999, lr=learning_rate, weight_decay=0,
                eps=self._eps, maximize=False,
            )  # fmt: skip
        self.updates += 1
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
