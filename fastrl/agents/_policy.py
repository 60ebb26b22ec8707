"""A trained policy. One with a built-in network acts without torch."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.checks import as_numbers
from fastrl._util.files import StrPath, as_path
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._numpy_network import NumpyNetwork
from fastrl.agents._policy_file import FILE_NAME, read_policy, write_policy
from fastrl.agents._spaces import Array, Mask

if TYPE_CHECKING:
    from torch import nn


class Policy:
    """Chooses the best action that a trained network knows. Comes from `train` or `Policy.load`."""

    def __init__(
        self, architecture: Architecture, weights: Weights, network: nn.Module | None = None
    ) -> None:
        self._architecture = architecture
        self._weights = weights
        self._scores: Callable[[Array], Array]
        if network is None:
            self._scores = NumpyNetwork(architecture, weights).scores
        else:
            from fastrl.agents._torch.networks import ModuleScores

            self._scores = ModuleScores(architecture, weights, network)

    @classmethod
    def load(cls, path: StrPath, *, network: nn.Module | None = None) -> Policy:
        """Read a policy file, or the one in a run's folder. Nothing in the file is executed.

        Args:
            path: The file or the folder.
            network: For a policy trained with your own module, a module of the same shape. It is copied.
        """
        file = as_path("path", path)
        if file.is_dir():
            file /= FILE_NAME
        architecture, weights = read_policy(file)
        if architecture.kind == "custom" and network is None:
            raise ValueError(
                f"{str(file)!r} holds the weights of a custom module: pass one like it as network."
            )
        if architecture.kind != "custom" and network is not None:
            raise ValueError(f"network must be None for {str(file)!r}, which holds a built-in network.")
        return cls(architecture, weights, network)

    @property
    def frame_stack(self) -> int:
        """How many observations `act` needs at a time."""
        return self._architecture.frame_stack

    def save(self, path: StrPath) -> None:
        """Write the policy. A reader finds the old file or the new one, never a part."""
        write_policy(path, self._architecture, self._weights)

    def to_module(self) -> nn.Module:
        """A torch module with a copy of the weights. It takes and gives what `train`'s `network` does."""
        from fastrl.agents._torch.modules import make_module
        from fastrl.agents._torch.networks import ModuleScores

        if isinstance(self._scores, ModuleScores):
            return copy.deepcopy(self._scores.module)
        return make_module(self._architecture, self._weights)

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The action for one observation, or an array of actions for a vector environment's batch.

        Args:
            obs: As the environment gives it. A "candidates" network takes any number of candidates.
                With a `frame_stack` above 1, as Gymnasium's `FrameStackObservation` gives it.
            action_mask: (A,), or (N, A) for a batch; true where an action is allowed.

        Returns:
            The highest-scoring allowed action, or the Gaussian's mean clipped to the action space.
        """
        architecture = self._architecture
        if architecture.kind == "candidates" and (obs := as_numbers("obs", obs)).ndim > 1:
            architecture = architecture.with_candidates(obs.shape[-2])
        observations, actions = architecture.observations, architecture.actions
        stack = () if self.frame_stack == 1 else (self.frame_stack,)
        axes = observations.lead(obs)
        if stack and axes[-1:] != stack:
            raise ValueError(
                f"obs must be a stack of the last {self.frame_stack} observations, as from "
                f"FrameStackObservation(env, {self.frame_stack}), got the leading axes {axes}."
            )
        lead = axes[:1] if len(axes) == len(stack) + 1 else ()
        rows = observations.encode(obs, lead + stack) if lead or stack else observations.one(obs)
        if stack:
            rows = rows.reshape(-1, *architecture.input_shape)
        if not np.isfinite(rows).all():
            raise ValueError(f"obs must be finite, got {rows[~np.isfinite(rows)][0]}.")
        mask = None if action_mask is None else actions.mask("action_mask", action_mask, lead)
        choices = self._choose(rows, mask)
        return actions.many(choices) if lead else actions.one(choices)

    def _choose(self, rows: Array, mask: Mask) -> Array:
        scores = self._scores(rows)
        return best_allowed(scores, mask) if self._architecture.actions.discrete else scores

    def __repr__(self) -> str:
        network = self._architecture
        shapes = f"{network.input_shape} -> {network.actions.size}"
        return f"<Policy: {network.kind} network, {network.head} head, {shapes}>"


def best_allowed(scores: Array, mask: Mask) -> Array:
    """For each row, the index of the highest score that the mask allows."""
    return (scores if mask is None else np.where(mask, scores, -np.inf)).argmax(1)
