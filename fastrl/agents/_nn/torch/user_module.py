"""Checking and calling a user's own module, in the modes that its owner set."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fastrl._core.checks import describe
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.torch.weights import copy_of, load_weights, weights_of

PREFIX = "network."  # of its weights in a policy
_OUTPUTS = {Head.SQUASHED: "means beside log standard deviations, in a tensor", Head.TANH: "actions"}


class UserModule:
    """Calls a module as the built-in networks are called: float32 goes in and comes out.

    The methods take an action mask, as those networks do, and ignore it.
    """

    def __init__(self, module: nn.Module, architecture: Architecture) -> None:
        self.module, self._architecture = module, architecture
        self._parts = list(module.modules())
        self._batch_norms = [part for part in self._parts if hasattr(part, "running_mean")]
        self.device = next(module.parameters(), torch.empty(0, device="cpu")).device
        dtypes = {parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()}
        self._dtype = dtypes.pop() if len(dtypes) == 1 else torch.float32

    def acting(self, obs: Tensor, mask: Tensor | None = None) -> Any:
        """The output in evaluation mode."""
        with self._evaluating(self._parts):
            return self._outputs(obs)

    def learning(self, obs: Tensor, mask: Tensor | None = None) -> Any:
        """The output in the owner's modes. A single row has no variance, so it gets running statistics."""
        with self._evaluating(self._batch_norms if len(obs) == 1 else ()):
            return self._outputs(obs)

    def learning_as_acting(self, obs: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`learning`, but the actor's output has the value that `acting` gives: a straight-through estimator.

        A probability ratio then compares two policies that act, and leaves out the noise of dropout and of
        batch statistics. That noise still shapes the gradient.
        """
        if not any(part.training for part in self._parts):
            return self._outputs(obs)
        with torch.no_grad():  # first, since learning moves the running statistics
            acted, _ = self.acting(obs)
        outputs, values = self.learning(obs)
        return _WithValue.apply(outputs, acted), values

    def raw_output(self, obs: Tensor) -> object:
        """Whatever the module returns in evaluation mode."""
        with torch.no_grad(), self._evaluating(self._parts):
            return self._call(obs)

    def check(self, rows: int = 2) -> None:
        """Refuse a module that does not fit the environment and the algorithm. Lazy layers get their size."""
        try:
            output = self.raw_output(obs := self._zeros(rows))
        except torch.cuda.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"network must accept {str(self._dtype).removeprefix('torch.')} observations of shape "
                f"{(rows, *self._architecture.input_shape)} in evaluation mode: {error}"
            ) from error
        shape = (len(obs), self._architecture.outputs)
        if self._architecture.head.has_critic:
            expected = f"a pair of tensors with shapes {shape} and ({rows},)"
            fits = _shapes(output) in ([shape, (rows,)], [shape, (rows, 1)])
        else:
            what = _OUTPUTS.get(self._architecture.head, "action values")
            expected, fits = f"{what} of shape {shape}", _shapes(output) == shape
        if not fits and rows > 1:  # `squeeze()` takes the batch axis from a single row, which does no harm
            raise ValueError(f"network must return {expected} for a batch of {rows}, got {_shapes(output)}.")

    def check_trainable(self) -> None:
        """Also refuse now what would fail later: acting on one observation, saving, and copying."""
        self.check()
        self.check(rows=1)
        if self._architecture.head.squashes:
            self._refuse_own_tanh()
        weights_of(self.module, PREFIX)
        twin, obs = UserModule(copy_of(self.module), self._architecture), self._zeros(2)
        before = twin.actor_output(obs)
        kept = [(x, x.data) for x in self.module.parameters() if x.is_floating_point()]
        try:
            for parameter, data in kept:
                parameter.data = torch.full_like(data, torch.nan)
            after = twin.actor_output(obs)
        finally:
            for parameter, data in kept:
                parameter.data = data
        if after.isnan().sum() > before.isnan().sum():
            raise ValueError(
                "network must have copies that use their own weights, but copy.deepcopy gives one that uses "
                "the original's. Turn a lambda or a compiled function that it holds into a method or module."
            )

    def actor_output(self, obs: Tensor) -> Tensor:
        """(B, A) logits, means or Q-values, to act on."""
        with torch.no_grad():
            output = self.acting(obs)
        return output[0] if self._architecture.head.has_critic else output

    def _refuse_own_tanh(self) -> None:
        """A second tanh would leave a quarter of the Box out of reach."""
        with torch.enable_grad():
            step = self.acting(self._zeros(2)).grad_fn
        while step is not None and step.name().startswith(("Add", "Mul", "ToCopy", "View")):
            step = next((earlier for earlier, _ in step.next_functions if earlier is not None), None)
        if step is not None and step.name().startswith("Tanh"):
            raise ValueError(
                "network must give its actions before the tanh, which fastrl applies and scales to the "
                "action space, got a module that ends with a tanh of its own."
            )

    def _zeros(self, rows: int) -> Tensor:
        return torch.zeros(rows, *self._architecture.input_shape, dtype=torch.float32, device=self.device)

    def _call(self, obs: Tensor) -> Any:
        torch.clear_autocast_cache()  # an autocast around the whole run would keep its first casts for ever
        return self.module(obs.to(self._dtype))

    def _outputs(self, obs: Tensor) -> Any:
        output, shape = self._call(obs), (len(obs), self._architecture.outputs)
        if self._architecture.head.has_critic:
            return output[0].float().reshape(shape), output[1].float()
        return output.float().reshape(shape)

    @contextmanager
    def _evaluating(self, parts: Iterable[nn.Module]) -> Iterator[None]:
        """Modes change through `train`, which a module may override. That recurses, so parents go first."""
        modes = [part.training for part in self._parts]
        try:
            for part in parts:
                if part.training:
                    part.eval()
            yield
        finally:
            for part, mode in zip(self._parts, modes, strict=True):
                if part.training != mode:
                    part.train(mode)


class _WithValue(torch.autograd.Function):
    """The second argument's value and the first's gradient. Adding a difference would turn -inf to NaN."""

    @staticmethod
    def forward(ctx: object, tensor: Tensor, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


class FrozenModule:
    """A copy of the user's module with a policy's weights. Gives (B, A) logits, means or Q-values."""

    def __init__(self, architecture: Architecture, weights: Weights, network: nn.Module) -> None:
        self.module = copy_of(as_module("network", network))
        self.module.eval()
        try:
            load_weights(self.module, weights, PREFIX)
        except RuntimeError as error:
            raise ValueError(f"network must have the saved policy's weights and shapes. {error}") from None
        self._caller = UserModule(self.module, architecture)
        self._caller.check()

    def __call__(self, obs: Array) -> Array:
        output = self._caller.actor_output(as_input(obs, self._caller.device))
        return to_numpy("the network's output", output)


def as_module(name: str, network: object) -> nn.Module:
    if not isinstance(network, nn.Module):
        raise TypeError(f"{name} must be a torch.nn.Module, got {describe(network)}.")
    if any(parameter.is_meta for parameter in network.parameters()):
        raise ValueError(f"{name} must have parameters that hold data, got some on the device 'meta'.")
    return network


def as_input(obs: Array, device: torch.device) -> Tensor:
    tensor = to_tensor(obs, device)
    return tensor if tensor.dtype is torch.float32 else tensor.float()


def _shapes(output: object) -> object:
    if isinstance(output, list | tuple):
        return [_shapes(item) for item in output]
    return tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
