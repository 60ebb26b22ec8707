"""What a network is fitted to: Q-learning targets, and strategies from regrets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl._core.checks import as_flags, as_floats, check_shape, in_kind
from fastrl._core.targets import q_targets as _q_targets

__all__ = ["q_targets", "regret_matching"]


def q_targets(
    rewards: ArrayLike,
    terminated: ArrayLike,
    next_q_target: ArrayLike,
    *,
    next_q_online: ArrayLike | None = None,
    gamma: float | ArrayLike = 0.99,
    legal: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Q-learning targets: ``r + gamma * next_q_target[a]``, or ``r`` where terminated.

    The action `a` is the first best legal one under `next_q_online` if that is given (Double DQN; van Hasselt
    et al., 2016), and otherwise under `next_q_target`. A NaN among the values that `a` is chosen from makes
    that row's target NaN, unless the row is terminated. A truncated step is not terminated.

    Args:
        rewards: (B,).
        terminated: (B,) bool.
        next_q_target: (B, A); the target network's values of the next state.
        next_q_online: (B, A); the online network's.
        gamma: A discount in [0, 1], or (B,) of them, such as the `discounts` of an n-step batch.
        legal: (B, A) bool; the actions allowed in the next state. Only a terminated row may have none.
        out: A (B,) array to write the result into.

    Returns:
        (B,), a tensor when `next_q_target` or `rewards` is one; float32 when `next_q_target` is float32 or
        narrower, and otherwise float64.

    Example:
        >>> q_targets([1], [False], [[10, 2]], next_q_online=[[1, 5]], gamma=0.9).tolist()
        [2.8]
    """
    return _q_targets(rewards, terminated, next_q_target, next_q_online, gamma, legal, out)


def regret_matching(regrets: ArrayLike, legal: ArrayLike) -> Any:
    """Strategies that play each legal action in proportion to its positive regret.

    A row with no positive regret among its legal actions is uniform over them. Hart and Mas-Colell (2000).

    Args:
        regrets: (B, A); finite wherever legal.
        legal: (B, A) bool, or 0 and 1; each row allows at least one action.

    Returns:
        (B, A) probabilities, of the kind and precision of `regrets`.

    Example:
        >>> regret_matching([[3, 1, -2, 9]], [[1, 1, 1, 0]]).tolist()
        [[0.75, 0.25, 0.0, 0.0]]
    """
    values = as_floats("regrets", regrets)
    if values.ndim != 2:
        raise ValueError(f"regrets must have shape (B, A), got {values.shape}.")
    mask = as_flags("legal", legal)
    check_shape("legal", mask, values.shape)

    from fastrl._core import recurrences
    from fastrl._core.jit import read_only

    strategies = np.empty_like(values)
    row = recurrences.regret_matching(read_only(values), read_only(mask), strategies)
    if row < 0:
        return in_kind(strategies, regrets)
    if not mask[row].any():
        raise ValueError(f"legal must allow an action in every row, got none in row {row}.")
    raise ValueError(f"regrets must be finite wherever legal, got {values[row]} in row {row}.")
