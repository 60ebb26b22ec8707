"""What the torch learners share: the network, its optimiser and torch's global state."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.algorithms.learner import PythonLearner
from fastrl._core.checks import as_device, as_int
from fastrl._core.cores import usable_cores
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._algorithms.learner import moment_order
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights, uncompiled
from fastrl.agents._nn.inference import CompiledNetwork
from fastrl.agents._nn.normalization import make_normalizer, statistics_of
from fastrl.agents._nn.policy import Policy
from fastrl.agents._nn.torch.adam import Optimizer, training_threads
from fastrl.agents._nn.torch.modules import make_module
from fastrl.agents._nn.torch.user_module import PREFIX, UserModule, as_input, as_module
from fastrl.agents._nn.torch.weights import copy_of, load_weights, weights_of
from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.settings import Settings

_SMALL_NETWORK = 300_000  # weights; below this, waking torch's threads costs more than they save
_SMALL_BATCH = 32
_CPU_DTYPES = {torch.float32, torch.float64, torch.bfloat16}  # only there does fused Adam take a mixture

Forward = Callable[[Tensor, Tensor | None], Any]  # from observations and their action mask


class TorchLearner:
    """The base of each algorithm's torch learner, which adds the methods that `PythonLearner` calls.

    Attributes:
        custom: Calls the network, if that is a user's module.
        acting: The network's output for choosing actions and for targets.
        learning: Its output for a loss.
        extras: Trained beside the network's parameters, and saved with them.
    """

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
        self.normalizer = make_normalizer(architecture)
        self.device = as_device("device", settings.device)
        if self.device.type == "meta":
            raise ValueError("device must be one that holds data, got 'meta'.")
        self._architecture = architecture
        layers = {name: weights[name] for name in architecture.shapes()}
        self.network: nn.Module
        self.custom: UserModule | None = None
        self.acting: Forward
        self.learning: Forward
        if network is None:
            self.network = network = make_module(architecture, layers).to(self.device)
            self.acting = self.learning = network.forward
            parameters = list(map(network.get_parameter, moment_order(architecture)))
        else:
            self.network = network = as_module("network", network).to(self.device)
            self.custom = UserModule(network, architecture)
            self.custom.check_trainable()
            self.acting, self.learning = self.custom.acting, self.custom.learning
            parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._saved = {"network.": network}
        dtypes = {parameter.dtype for parameter in parameters}
        if not dtypes or not dtypes <= (_CPU_DTYPES if self.device.type == "cpu" else {torch.float32}):
            raise ValueError(
                "network must have float32 parameters to train, or on the CPU float64 or bfloat16 ones, got "
                f"{', '.join(sorted(map(str, dtypes))) or 'none'}."
            )
        self.extras = {
            name: torch.tensor(x, device=self.device, requires_grad=True)
            for name, x in weights.items()
            if name not in layers
        }
        self.optimizer = Optimizer(
            [*parameters, *self.extras.values()],
            eps=settings.adam_eps,
            max_grad_norm=settings.max_grad_norm,
            frozen=[parameter for parameter in network.parameters() if not parameter.requires_grad],
        )
        self._saved_moments = slice(len(self.optimizer.parameters))  # a resumed run starts with no others
        small = sum(parameter.numel() for parameter in network.parameters()) < _SMALL_NETWORK
        self._threads = settings.threads or (1 if small else min(torch.get_num_threads(), usable_cores()))
        self._generators = {"torch_rng": torch.device("cpu")}  # their devices, by name in a checkpoint
        if self.device.type != "cpu":
            self._generators[f"torch_rng.{self.device.type}"] = self.device
        self._compiled = None
        if small and architecture.kind == "mlp" and self.device.type == "cpu":
            views = {name: weight.numpy() for name, weight in network.state_dict().items()}
            self._compiled = CompiledNetwork(architecture, views)

    @property
    def kernel(self) -> PythonLearner:
        return PythonLearner(self, self.normalizer)

    def add_target(self) -> tuple[nn.Module, Forward]:
        """A target network, which is saved with the other, and its `acting`."""
        self._saved["target."] = target = copy_of(self.network)
        target.eval()
        for parameter in target.parameters():
            parameter.detach_()
        return target, UserModule(target, self._architecture).acting if self.custom else target.forward

    def compiled(self, obs: Array) -> CompiledNetwork | None:
        """The same weights in the compiled MLP, where that is the faster way to act on `obs`."""
        return self._compiled if len(obs) <= _SMALL_BATCH else None

    @contextmanager
    def running(self, poll: Callable[[], None]) -> Iterator[None]:
        device = self.device
        with ExitStack() as stack:
            stack.callback(self.network.zero_grad)
            stack.enter_context(training_threads(self._threads))
            if not self.custom and torch.amp.is_autocast_available(device.type):
                stack.callback(
                    torch.set_autocast_enabled, device.type, torch.is_autocast_enabled(device.type)
                )
                torch.set_autocast_enabled(device.type, False)
            seed = int(self.rng.integers(1 << 62))  # for dropout
            for each in self._generators.values():
                stack.callback(_set_rng_state, each, _rng_state(each))
                _set_rng_state(each, torch.Generator(each).manual_seed(seed).get_state())
            yield

    def policy(self, weights: Weights | None = None) -> Policy:
        if weights is None:
            weights = weights_of(self.network, PREFIX if self.custom else "") | self._extra_weights()
        return Policy(self._architecture, uncompiled(weights), self.network if self.custom else None)

    def state(self) -> State:
        return {
            **{k: x for prefix, each in self._saved.items() for k, x in weights_of(each, prefix).items()},
            **self._extra_weights(),
            **{
                name: to_numpy(name, torch.cat([part.flatten() for part in parts]))
                for name, parts in self._moments().items()
            },
            "adam.updates": self.optimizer.updates,
            "rng": self.rng.bit_generator.state,
            **{name: _rng_state(device).numpy() for name, device in self._generators.items()},
        }

    def restore(self, state: State) -> None:
        for prefix, each in self._saved.items():
            load_weights(each, state, prefix)
        for name, parts in (self._moments() | {name: [x] for name, x in self.extras.items()}).items():
            saved = torch.from_numpy(state[name]).split([part.numel() for part in parts])
            for part, values in zip(parts, saved, strict=True):
                part.detach().copy_(values.view(part.shape))
        self.optimizer.updates = as_int("adam.updates", state["adam.updates"], 0, 1 << 62)
        self.rng.bit_generator.state = state["rng"]
        if self.normalizer is not None:
            self.normalizer.restore(state)
        for name, device in self._generators.items():
            if name in state:  # the native learner has none
                _set_rng_state(device, torch.from_numpy(state[name]))

    def _extra_weights(self) -> Weights:
        extras = {name: to_numpy(name, tensor).copy() for name, tensor in self.extras.items()}
        return extras | statistics_of(self.normalizer)

    def _moments(self) -> dict[str, list[Tensor]]:
        optimizer, saved = self.optimizer, self._saved_moments
        return {"adam.mean": optimizer.means[saved], "adam.square": optimizer.squares[saved]}

    def input(self, obs: Array) -> Tensor:
        return as_input(obs, self.device)

    def tensor(self, array: Array) -> Tensor:
        return to_tensor(array, self.device)


def _rng_state(device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    return torch.get_device_module(device).get_rng_state(device)


def _set_rng_state(device: torch.device, state: Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)
