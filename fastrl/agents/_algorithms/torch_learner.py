"""What the torch learners share: the network, its optimiser and torch's global state."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.checks import as_device, as_int
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._algorithms.learner import moment_order
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.inference import CompiledNetwork
from fastrl.agents._nn.policy import Policy
from fastrl.agents._nn.torch.adam import Optimizer, training_threads
from fastrl.agents._nn.torch.modules import make_module
from fastrl.agents._nn.torch.user_module import (
    PREFIX,
    as_input,
    as_module,
    check_module,
    load_weights,
    weights_of,
)
from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.settings import Settings

_SMALL_NETWORK = 300_000  # weights; below this, waking torch's threads costs more than they save
_SMALL_BATCH = 32


class TorchLearner:
    """`extras` are trained beside the network's parameters, and saved with them."""

    name = "torch"

    def __init__(
        self,
        settings: Settings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        self.rng = rng
        self.device = as_device("device", settings.device)
        if self.device.type == "meta":
            raise ValueError("device must be one that holds data, got 'meta'.")
        self.custom = network is not None
        self._architecture = architecture
        layers = {name: weights[name] for name in architecture.shapes()}
        network = make_module(architecture, layers) if network is None else as_module(network)
        self._was_training = network.training
        self.network = network.to(self.device)
        try:
            check_module(network.eval(), architecture, self.device)
        finally:
            network.train(self._was_training)
        parameters = list(map(network.get_parameter, moment_order(architecture)))
        if self.custom:
            parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        if {parameter.dtype for parameter in parameters} != {torch.float32}:
            found = sorted({str(parameter.dtype) for parameter in parameters})
            raise ValueError(
                f"network must have float32 parameters to train, got {', '.join(found) or 'none'}."
            )
        self.extras = {
            name: torch.tensor(x, device=self.device, requires_grad=True)
            for name, x in weights.items()
            if name not in layers
        }
        self.optimizer = Optimizer(
            [*parameters, *self.extras.values()], eps=settings.adam_eps, max_grad_norm=settings.max_grad_norm
        )
        small = sum(parameter.numel() for parameter in network.parameters()) < _SMALL_NETWORK
        self._threads = settings.threads or (1 if small else torch.get_num_threads())
        self._compiled = None
        if small and architecture.kind == "mlp" and self.device.type == "cpu":
            views = {name: weight.numpy() for name, weight in network.state_dict().items()}
            self._compiled = CompiledNetwork(architecture, views)

    def compiled(self, obs: Array) -> CompiledNetwork | None:
        """The same weights in the compiled MLP, where that is the faster way to act on `obs`."""
        return self._compiled if len(obs) <= _SMALL_BATCH else None

    @contextmanager
    def running(self, poll: Callable[[], None]) -> Iterator[None]:
        self.network.eval()
        try:
            with training_threads(self._threads), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(self.rng.integers(1 << 62)))  # for dropout
                yield
        finally:
            self.network.train(self._was_training).zero_grad()

    def policy(self, weights: Weights | None = None) -> Policy:
        if weights is None:
            weights = weights_of(self.network, PREFIX if self.custom else "") | self._extra_weights()
        return Policy(self._architecture, weights, self.network if self.custom else None)

    def state(self) -> State:
        return {
            **weights_of(self.network, "network."),
            **self._extra_weights(),
            **{
                name: to_numpy(name, torch.cat([part.flatten() for part in parts]))
                for name, parts in self._moments().items()
            },
            "adam.updates": self.optimizer.updates,
            "rng": self.rng.bit_generator.state,
            "torch_rng": torch.get_rng_state().numpy(),
        }

    def restore(self, state: State) -> None:
        load_weights(self.network, state, "network.")
        for name, parts in (self._moments() | {name: [x] for name, x in self.extras.items()}).items():
            saved = torch.from_numpy(state[name]).split([part.numel() for part in parts])
            for part, values in zip(parts, saved, strict=True):
                part.detach().copy_(values.view(part.shape))
        self.optimizer.updates = as_int("adam.updates", state["adam.updates"], 0, 1 << 62)
        self.rng.bit_generator.state = state["rng"]
        if "torch_rng" in state:  # the native learner has none
            torch.set_rng_state(torch.from_numpy(state["torch_rng"]))

    def _extra_weights(self) -> Weights:
        return {name: to_numpy(name, tensor).copy() for name, tensor in self.extras.items()}

    def _moments(self) -> dict[str, list[Tensor]]:
        return {"adam.mean": self.optimizer.means, "adam.square": self.optimizer.squares}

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
