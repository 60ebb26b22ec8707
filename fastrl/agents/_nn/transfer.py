"""The weights of a policy or of a torch module, as those of a built-in network."""

import sys

import numpy as np

from fastrl._core.checks import describe, refuse_values
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.normalization import STATISTICS, make_normalizer
from fastrl.agents._nn.policy import Policy


def weights_from(name: str, source: object, architecture: Architecture, extras: Weights) -> Weights:
    """Refuses a `source` that would compute something else in `architecture` than it does now.

    It may also have any of the `extras`, which are trained beside the network.
    """
    if architecture.actor is None:
        raise ValueError(f"{name} must be None beside network, which starts from its own weights.")
    layers = None
    if isinstance(source, Policy):
        actor, head = source._architecture.actor, source._architecture.head
        if actor is None:
            raise ValueError(
                f"{name} must have a built-in network, got a custom one. Pass the module itself."
            )
        if head is not architecture.head:
            raise ValueError(f"{name} must have a {architecture.head.value} head, got {head.value}.")
        weights, activations = source._weights, {actor.activation}
    elif "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from fastrl.agents._nn.torch.start_from import ModuleLayers

        layers = ModuleLayers(name, source, architecture)
        weights, activations = layers.weights, layers.activations
    else:
        raise TypeError(f"{name} must be a Policy or a torch.nn.Module, got {describe(source)}.")

    activation = architecture.actor.activation
    if others := activations - {activation}:
        raise ValueError(f"{name} must have the activation {activation!r}, got {min(others)!r}.")
    shapes = architecture.shapes() | {key: x.shape for key, x in extras.items() if key in weights}
    normalizer = make_normalizer(architecture)
    if (normalized := STATISTICS[0] in weights) != (normalizer is not None):
        raise ValueError(
            f"{name} was made for {'normalised' if normalized else 'raw'} observations, so "
            f"normalize_observations must be {normalized}, got {architecture.normalized}."
        )
    if normalizer is not None:
        shapes |= {key: x.shape for key, x in normalizer.state().items()}
    for key in shapes | weights:
        expected, found = shapes.get(key), weights[key].shape if key in weights else None
        if found != expected:
            raise ValueError(
                f"{name} must fit these settings, in which {key} has shape {expected}, got {found}."
            )
        refuse_values(f"{name}'s {key}", weights[key], ~np.isfinite(weights[key]), "finite numbers")
    if layers is not None:
        layers.check_same_function()
    return weights
