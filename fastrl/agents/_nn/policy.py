"""A trained policy. One with a built-in network acts without torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.checks import as_bool, as_int, as_numbers
from fastrl._util.extras import require
from fastrl._util.files import StrPath, as_path, atomic_write
from fastrl._util.tensor_files import Description, blaming, read_tensors, write_tensors
from fastrl.agents._nn.action_scaling import in_action_units
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Mask, Weights
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.agents._nn.inference import CompiledNetwork
from fastrl.agents._nn.mlp import check_weights
from fastrl.agents._nn.normalization import make_normalizer
from fastrl.agents._nn.policy_file import FORMAT, find_policy, from_description, to_description
from fastrl.agents._nn.sampling import with_noise

if TYPE_CHECKING:
    from torch import nn

    # The format's version, the description, the weights and the user's module.
    Pickled = tuple[int, Description, Weights, nn.Module | None]


class Policy:
    """Chooses actions with a trained network. Comes from `train` or `Policy.load`."""

    def __init__(
        self, architecture: Architecture, weights: Weights, network: nn.Module | None = None
    ) -> None:
        self._architecture = architecture
        self._weights = weights
        self._module = None
        self._rank: object = None  # how its run compares it with others
        self._normalizer = make_normalizer(architecture, weights)
        self._network: Callable[[Array], Array]
        if network is None:
            self._network = CompiledNetwork(architecture, weights)
        else:
            from fastrl.agents._nn.torch.user_module import FrozenModule

            self._network = frozen = FrozenModule(architecture, weights, network)
            self._module = frozen.module

    @classmethod
    def load(cls, path: StrPath, *, network: nn.Module | None = None) -> Policy:
        """Read a policy file, or the one in a run's folder. Nothing in the file is executed.

        Args:
            path: The file or the folder.
            network: For a policy trained with your own module, a module of the same shape. It is copied.
        """
        file = find_policy(path)
        description, weights = read_tensors(file, FORMAT)
        with blaming(file, "policy"):
            architecture = from_description(description)
            check_weights(weights, architecture.shapes())
            make_normalizer(architecture, weights)
        if architecture.actor is None and network is None:
            raise ValueError(
                f"{str(file)!r} holds the weights of a custom module: pass one like it as network."
            )
        if architecture.actor is not None and network is not None:
            raise ValueError(f"network must be None for {str(file)!r}, which holds a built-in network.")
        policy = cls(architecture, weights, network)
        policy._rank = description.get("rank")
        return policy

    @property
    def frame_stack(self) -> int:
        """How many observations `act` needs at a time."""
        return self._architecture.frame_stack

    def save(self, path: StrPath) -> None:
        """Write the policy. A reader finds the old file or the new one, never a part."""
        write_tensors(path, FORMAT, self._description(), self._weights)

    def to_module(self) -> nn.Module:
        """A torch module with a copy of the weights. It takes and gives what `train`'s `network` does.

        With `normalize_observations` it is an `nn.Sequential` of the frozen normalisation and the network.
        """
        from fastrl.agents._nn.torch.modules import make_module
        from fastrl.agents._nn.torch.normalization import with_normalization
        from fastrl.agents._nn.torch.weights import copy_of

        if self._module is not None:
            module = copy_of(self._module)
        else:
            module = make_module(self._architecture, in_action_units(self._architecture, self._weights))
        return with_normalization(self._normalizer, module)

    def export(self, path: StrPath) -> None:
        """Write an ONNX model that gives the deterministic actions of `act`, for a batch of any size.

        Its input is "obs", or one such as "obs.goal" for each part of a Dict or Tuple, and "action_mask" if
        the policy was trained under masks. Its output is "action". Needs the `onnx` extra.
        """
        path = as_path("path", path)
        require("onnx", extra="onnx", purpose="Exporting a policy")
        from fastrl.agents._nn.onnx.policy import to_onnx

        model = to_onnx(self._architecture, self._weights, self._module)
        with atomic_write(path) as file:
            file.write(model.SerializeToString())

    def act(
        self,
        obs: Any,
        action_mask: Any = None,
        *,
        deterministic: bool = True,
        rng: np.random.Generator | int | None = None,
    ) -> Any:
        """The action for one observation, or an array of actions for a vector environment's batch.

        Args:
            obs: As the environment gives it. A "candidates" network takes any number of candidates.
                With a `frame_stack` above 1, as Gymnasium's `FrameStackObservation` gives it.
            action_mask: (A,), or (N, A) for a batch; true where an action is allowed. A policy that was
                trained under masks needs it. For a MultiDiscrete, its entries' masks, joined or in a tuple.
            deterministic: False samples from the policy's distribution, as training does. DQN and TD3 have
                none, and act alike either way.
            rng: Draws those samples: a generator, a seed for this one call, or None for fresh entropy.

        Returns:
            The allowed action with the highest Q-value or logit, or the Gaussian's mean, which is clipped or
            squashed into the action space.
        """
        architecture = self._architecture
        if not (rng is None or isinstance(rng, np.random.Generator)):
            rng = as_int("rng", rng)
        encoder, decoder = architecture.observations, architecture.actions
        if architecture.per_candidate:
            obs = as_numbers("obs", obs)
            if obs.ndim > 1 and (count := obs.shape[-2]) != decoder.size:
                encoder = ObsEncoder(((count, encoder.shape[1]), encoder.dtype))
                decoder = ActionDecoder(
                    replace(decoder.space, bounds=decoder.start + np.array([0, count - 1]))
                )
        stack = () if self.frame_stack == 1 else (self.frame_stack,)
        axes = encoder.lead(obs)
        if stack and axes[-1:] != stack:
            raise ValueError(
                f"obs must be a stack of the last {self.frame_stack} observations, as from "
                f"FrameStackObservation(env, {self.frame_stack}), got the leading axes {axes}."
            )
        lead = axes[:1] if len(axes) == len(stack) + 1 else ()
        rows = encoder.encode(obs, lead + stack)
        if stack:
            rows = rows.reshape(-1, *architecture.input_shape)
            if encoder.blank_padding:  # training repeats an episode's first frame instead
                first = rows.any(axis=tuple(range(2, rows.ndim))).argmax(1)[:, None]
                rows = rows[np.arange(len(rows))[:, None], np.maximum(np.arange(self.frame_stack), first)]
        if not np.isfinite(rows).all():
            raise ValueError(f"obs must be finite, got {rows[~np.isfinite(rows)][0]}.")
        mask = None if action_mask is None else decoder.mask("action_mask", action_mask, lead)
        if mask is None and architecture.actions.masked:
            raise ValueError("action_mask must be given to a policy that was trained under masks, got None.")
        if mask is not None and (dead_ends := decoder.dead_ends(mask)) is not None:
            if not lead:
                raise ValueError("action_mask must allow at least one action, got one that allows none.")
            mask = mask | dead_ends  # a vector environment needs an action for an episode that is over
        if as_bool("deterministic", deterministic):
            actions = self._greedy(rows, mask)
        else:
            actions = self._sample(rows, mask, np.random.default_rng(rng))
        return decoder.many(actions) if lead else decoder.one(actions)

    def _greedy(self, obs: Array, mask: Mask) -> Array:
        """From encoded observations to actions that are yet to be decoded."""
        return self._best(self._forward(obs), mask)

    def _sample(self, obs: Array, mask: Mask, rng: np.random.Generator) -> Array:
        return self._best(with_noise(self._architecture, self._weights, self._forward(obs), rng), mask)

    def _best(self, outputs: Array, mask: Mask) -> Array:
        actions = self._architecture.actions
        if self._architecture.head.squashes:
            return np.tanh(outputs[:, : actions.size])
        return actions.argmax(outputs, mask) if actions.discrete else outputs

    def _forward(self, obs: Array) -> Array:
        return self._network(obs if self._normalizer is None else self._normalizer(obs))

    def _description(self) -> Description:
        return to_description(self._architecture) | {"rank": self._rank}

    def __getstate__(self) -> Pickled:
        return FORMAT.version, self._description(), self._weights, self._module

    def __setstate__(self, state: Pickled) -> None:
        version, description, weights, module = state
        description, weights = FORMAT.upgrade((description, weights), FORMAT.check("The pickle", version))
        Policy.__init__(self, from_description(description), weights, module)
        self._rank = description["rank"]

    def __repr__(self) -> str:
        network = self._architecture
        shapes = f"{network.input_shape} -> {network.actions.size}"
        return f"<Policy: {network.kind} network, {network.head.value} head, {shapes}>"
