"""What a run asks of the object that owns the network. Only NumPy arrays cross this line."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from fastrl._core.algorithms.learner import Learner as Kernel
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.normalization import ObsNormalizer
from fastrl.agents._nn.policy import Policy
from fastrl.agents._run.checkpoint import Stateful


class Learner(Stateful, Protocol):
    """Its `state` has the networks, the optimiser and the random streams, and is used while `running`.

    Both learners of an algorithm lay their state out alike, so either resumes the other's run.
    """

    name: str
    normalizer: ObsNormalizer | None  # the loops update it, and the kernel applies it

    @property
    def kernel(self) -> Kernel:
        """What acts and learns in the compiled loops."""

    def running(self, poll: Callable[[], None]) -> AbstractContextManager[None]:
        """Sets up whatever is global to the process, such as threads, and puts it back afterwards.

        A learner may call `poll` during a long call, before it changes a weight. What that raises passes on.
        """

    def policy(self, weights: Weights | None = None) -> Policy:
        """A copy of the network as it is now, or with the `weights` of an earlier policy."""


def moment_order(architecture: Architecture) -> list[str]:
    """A checkpoint holds each of Adam's moments as one vector: each layer's bias, then its weight."""
    names = list(architecture.shapes())
    names[::2], names[1::2] = names[1::2], names[::2]
    return names
