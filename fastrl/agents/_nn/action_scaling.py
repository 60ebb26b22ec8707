"""Moving a policy into its Box: a squashed one, or a Gaussian that starts near 0 with a spread near 1."""

import numpy as np

from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.encoding import ActionDecoder

_UNIT_WIDTHS = 0.5, 20.0  # an interval around 0 of such a width suits the Gaussian as it is
_UNBOUNDED = 1e5  # a wider interval stands for one without limits, and says nothing of an action's size
_NO_LIMIT = 1e30  # the largest float is often given for infinity


def is_bounded_box(actions: ActionDecoder) -> bool:
    limits = actions.space.limits
    return limits is not None and bool((abs(np.array(limits, float)) < _NO_LIMIT).all())


def onto_bounds(actions: ActionDecoder) -> Array:
    """The `scaling` that maps [-1, 1] onto a bounded Box."""
    low, high = actions.low[0].astype(float), actions.high[0].astype(float)
    return np.array([(high + low) / 2, (high - low) / 2])


def fitting_scaling(actions: ActionDecoder, means: Array | None = None) -> Array | None:
    """The `scaling` that maps [-1, 1] onto each entry of a Box that needs it; None if none does.

    Args:
        means: What a user's module gives at first. An entry that it puts well inside the Box is in the
            environment's units already.
    """
    if actions.discrete:
        return None
    low, high = (np.clip(limit[0].astype(float), -1e38, 1e38) for limit in (actions.low, actions.high))
    width, has_zero = high - low, (low <= 0) & (high >= 0)
    bounded = width <= _UNBOUNDED
    suits = has_zero & (~bounded | ((width >= _UNIT_WIDTHS[0]) & (width <= _UNIT_WIDTHS[1]))) | (width == 0)
    if means is not None:
        margin = np.where(bounded, width / 20, 0)
        suits |= ((means >= low + margin) & (means <= high - margin)).all(0)
    if suits.all():
        return None
    offset = np.where(bounded, low + width / 2, np.clip(0, low + 1, high - 1))
    return np.where(suits, [[0], [1]], [offset, np.where(bounded, width / 2, 1)])


def in_action_units(architecture: Architecture, weights: Weights) -> Weights:
    """The weights of a built-in Gaussian that gives the same actions without a `scaling`; others stay."""
    if architecture.actions.scaling is None or architecture.actor is None or architecture.head.squashes:
        return weights
    offset, scale = architecture.actions.scaling
    *_, weight, bias = architecture.actor.shapes()
    scaled = {
        weight: weights[weight] * scale[:, None],
        bias: weights[bias] * scale + offset,
        "log_std": weights["log_std"] + np.log(scale),
    }
    return weights | {name: array.astype(np.float32) for name, array in scaled.items()}
