"""What the torch learners share: the network, its optimiser and torch's global state."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.checks import as_device, as_int
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import State
from fastrl.agents._choice import SMALL_NETWORK
from fastrl.agents._numpy_network import NumpyNetwork
from fastrl.agents._policy import Policy
from fastrl.agents._settings import Settings
from fastrl.agents._spaces import Array
from fastrl.agents._torch.adam import FlatAdam
from fastrl.agents._torch.networks import (
    CUSTOM_PREFIX,
    BuiltIn,
    as_input,
    as_module,
    check_module,
    load_weights,
    weights_of,
)

_FEW_ROWS = 32


class TorchLearner:
    """`extras` are trained beside the network's parameters, and saved with them."""

    name = "torch"

    def __init__(
        self,
        settings: Settings,
        architecture: Architecture,
        network: nn.Module | None,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        self.rng = rng
        self.device = as_device("device", settings.device)
        if self.device.type == "meta":
            raise ValueError("device must be one that holds data, got 'meta'.")
        self.custom = network is not None
        self._architecture = architecture
        if network is None:
            network = BuiltIn(architecture, weights)
        self._was_training = as_module(network).training
        self.network = network.to(self.device)
        try:
            check_module(network.eval(), architecture, self.device)
        finally:
            network.train(self._was_training)
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        if {parameter.dtype for parameter in parameters} != {torch.float32}:
            found = sorted({str(parameter.dtype) for parameter in parameters})
            raise ValueError(
                f"network must have float32 parameters to train, got {', '.join(found) or 'none'}."
            )
        extras = {name: x for name, x in weights.items() if name == "log_std"}
        self.extras = {
            name: torch.tensor(x, device=self.device, requires_grad=True) for name, x in extras.items()
        }
        self.optimizer = FlatAdam(
            [*parameters, *self.extras.values()], eps=settings.adam_eps, max_grad_norm=settings.max_grad_norm
        )
        small = sum(parameter.numel() for parameter in network.parameters()) < SMALL_NETWORK
        self._threads = settings.threads or (1 if small else torch.get_num_threads())
        self._numpy_view = None
        if small and architecture.kind == "mlp" and self.device.type == "cpu":
            views = {name: weight.numpy() for name, weight in network.state_dict().items()}
            self._numpy_view = NumpyNetwork(architecture, views)

    def numpy_view(self, obs: Array) -> NumpyNetwork | None:
        """The same weights seen through NumPy, where that is the faster way to act on `obs`."""
        return self._numpy_view if len(obs) <= _FEW_ROWS else None

    @contextmanager
    def running(self, poll: Callable[[], None]) -> Iterator[None]:
        threads = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        self.network.eval()
        try:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.default_generator.manual_seed(int(self.rng.integers(1 << 62)))  # for dropout
                yield
        finally:
            torch.set_num_threads(threads)
            self.network.train(self._was_training)
            for parameter in self.network.parameters():  # no longer views of the optimiser's vectors
                parameter.data, parameter.grad = parameter.data.clone(), None

    def policy(self, weights: Weights | None = None) -> Policy:
        if weights is None:
            weights = weights_of(self.network, CUSTOM_PREFIX if self.custom else "")
            weights |= {name: to_numpy(name, value).copy() for name, value in self.extras.items()}
        return Policy(self._architecture, weights, self.network if self.custom else None)

    def state(self) -> State:
        return {
            **weights_of(self.network, "network."),
            **{name: to_numpy(name, tensor.detach()) for name, tensor in self._other_tensors().items()},
            "adam.updates": self.optimizer.updates,
            "rng": self.rng.bit_generator.state,
            "torch_rng": torch.get_rng_state().numpy(),
        }

    def restore(self, state: State) -> None:
        load_weights(self.network, state, "network.")
        for name, tensor in self._other_tensors().items():
            tensor.detach().copy_(torch.from_numpy(state[name]))
        self.optimizer.updates = as_int("adam.updates", state["adam.updates"], 0, 1 << 62)
        self.rng.bit_generator.state = state["rng"]
        if "torch_rng" in state:  # the native learner has none
            torch.set_rng_state(torch.from_numpy(state["torch_rng"]))

    def _other_tensors(self) -> dict[str, Tensor]:
        return {"adam.mean": self.optimizer.mean, "adam.square": self.optimizer.square, **self.extras}

    def training_mode(self) -> AbstractContextManager[None]:
        """Turns on a user's dropout and batch statistics, which stay off while acting."""
        return _training(self.network) if self.custom else nullcontext()

    def input(self, obs: Array) -> Tensor:
        return as_input(obs, self.device)

    def tensor(self, array: Array) -> Tensor:
        return to_tensor(array, self.device)


@contextmanager
def _training(module: nn.Module) -> Iterator[None]:
    module.train()
    try:
        yield
    finally:
        module.eval()
