"""Adam with gradient clipping, over all parameters as one vector."""

import math
from collections.abc import Sequence

import torch

from fastrl._core.algorithms.errors import diverged

_BETA1, _BETA2 = 0.9, 0.999


class FlatAdam:
    """The update of `torch.optim.Adam` in a handful of operations, however many parameters there are.

    The parameters and their gradients become views of two vectors. On a small network this takes a fraction
    of the time of `torch.optim`, whose first use also imports torch's compiler.
    """

    def __init__(self, parameters: Sequence[torch.Tensor], *, eps: float, max_grad_norm: float) -> None:
        self.weights = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
        self.gradient, self.mean, self.square = (torch.zeros_like(self.weights) for _ in range(3))
        self.updates = 0
        self._eps = eps
        self._max_grad_norm = max_grad_norm or math.inf
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, data, grad in zip(
            parameters, self.weights.split(sizes), self.gradient.split(sizes), strict=True
        ):
            parameter.data, parameter.grad = data.view(parameter.shape), grad.view(parameter.shape)

    def minimize(self, loss: torch.Tensor, learning_rate: float) -> None:
        """One step down the gradient of `loss`. If that is not finite, raises and changes no weight."""
        gradient = self.gradient.zero_()
        loss.backward()
        norm = math.sqrt(gradient.dot(gradient).item())
        if not math.isfinite(norm + loss.item()):
            raise diverged("the loss or its gradient")
        if norm > self._max_grad_norm:
            gradient.mul_(self._max_grad_norm / norm)

        self.updates += 1
        self.mean.lerp_(gradient, 1 - _BETA1)
        self.square.lerp_(gradient * gradient, 1 - _BETA2)
        correction = math.sqrt(1 - _BETA2**self.updates)
        step = min(learning_rate * correction / (1 - _BETA1**self.updates), 1e38)
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(self._eps * correction), value=-step)
        if self.updates % 100 == 0:  # the moments of dead units decay into denormals, which are slow
            for moment in (self.mean, self.square):
                moment.masked_fill_(moment.abs() < 1e-30, 0)
