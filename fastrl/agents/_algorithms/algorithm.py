"""What `train` asks of an algorithm, and the choice of the learner that runs its network."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from fastrl._core.algorithms.trainer import Trainer
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.memory import BufferMemory
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.agents._nn.initialization import initial_weights
from fastrl.agents._nn.normalization import STATISTICS
from fastrl.agents._nn.transfer import weights_from
from fastrl.agents._run.progress import Progress
from fastrl.agents._run.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from fastrl.agents._envs.view import Envs

S = TypeVar("S", bound=Settings)
L = TypeVar("L", bound=Learner)
M = TypeVar("M", bound=BufferMemory)

MAX_AUTO_NATIVE = 1_000_000  # weights; above this, torch's threads outrun the native learner's two


@dataclass(frozen=True, kw_only=True)
class Algorithm(Generic[S, L, M]):
    """The parts of an algorithm with settings S, learners L and memory M.

    Attributes:
        summary: Its line in the command's help.
        needs: The action spaces that `fits` accepts, in words.
        metrics: Names of the values that a learner gives for each gradient step.
        architecture: The network's inputs and head. The last argument says whether the layers are built in.
        extra_weights: The initial values of whatever is trained beside the network.
        torch_learner: Imports torch when it is called, and not before.
    """

    settings: type[S]
    summary: str
    needs: str = "any actions"
    fits: Callable[[ActionDecoder], bool] = lambda actions: True
    metrics: tuple[str, ...]
    architecture: Callable[[S, ObsEncoder, ActionDecoder, bool], Architecture]
    extra_weights: Callable[[S, Architecture], Weights] = lambda settings, architecture: {}
    native_learner: Callable[[S, Architecture, Weights, np.random.Generator], L] | None
    torch_learner: Callable[[S, Architecture, Weights, np.random.Generator, nn.Module | None], L]
    memory: Callable[[S, Envs, np.random.Generator], M]
    loop: Callable[[S, Progress, Trainer, L, M], None]

    def make_learner(
        self,
        settings: S,
        observations: ObsEncoder,
        actions: ActionDecoder,
        rng: np.random.Generator,
        network: nn.Module | None = None,
        start_from: object = None,
    ) -> L:
        """`network` and `start_from` are those of `train`."""
        architecture = self.architecture(settings, observations, actions, network is None)
        architecture = replace(architecture, normalized=settings.normalize_observations)
        if network is None:
            architecture = architecture.with_layers(
                settings.architecture, settings.hidden, settings._critic_hidden, settings.activation
            )
        extras = self.extra_weights(settings, architecture)
        given = {} if start_from is None else weights_from("start_from", start_from, architecture, extras)
        native = self._runs_native(settings, architecture)
        weights = initial_weights(architecture, settings.init, rng) | extras | given
        weights = {name: weight for name, weight in weights.items() if name not in STATISTICS}
        if native and self.native_learner:
            learner = self.native_learner(settings, architecture, weights, rng)
        else:
            learner = self.torch_learner(settings, architecture, weights, rng, network)
        if given and learner.normalizer is not None:
            learner.normalizer.restore(given)
        return learner

    def _runs_native(self, settings: S, architecture: Architecture) -> bool:
        if self.native_learner is None:
            obstacle = f"the algorithm {settings.algorithm!r}"
        elif architecture.actor is None:
            obstacle = "your own module as network"
        elif architecture.images:
            obstacle = "architecture 'cnn'"
        elif settings.device not in ("cpu", "cpu:0"):
            obstacle = f"device {settings.device!r}"
        elif settings.learner == "auto":
            return sum(map(math.prod, architecture.shapes().values())) <= MAX_AUTO_NATIVE
        else:
            return settings.learner == "native"
        if settings.learner == "native":
            raise ValueError(
                f"learner 'native' runs the networks 'mlp' and 'candidates' on the CPU, got {obstacle}. "
                "Use learner 'auto' or 'torch'."
            )
        return False
