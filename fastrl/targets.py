"""What a network is fitted to: one-step targets, and strategies from regrets."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from fastrl._core import targets as _compiled
from fastrl._core.checks import as_flags, as_floats, check_shape, in_kind
from fastrl._core.shapes import has_critics_apart
from fastrl._core.targets import q_targets as _q_targets
from fastrl._device import kernels_for

__all__ = ["categorical_targets", "q_targets", "quantile_targets", "regret_matching", "soft_targets"]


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
        rewards: (B,), or (B, ...) for several agents or objectives.
        terminated: Booleans with the shape of `rewards`, or only its leading axes.
        next_q_target: (B, ..., A); the target network's values of the next state.
        next_q_online: (B, ..., A); the online network's.
        gamma: A discount in [0, 1], or an array shaped as `terminated` may be, such as the `discounts` of
            an n-step batch.
        legal: (B, ..., A) bool; the actions allowed in the next state. Only a terminated row may have none.
        out: An array to write the result into.

    Returns:
        The shape of `rewards`, a tensor when `next_q_target` or `rewards` is one; float32 when
        `next_q_target` is float32 or narrower, and otherwise float64.

    Example:
        >>> q_targets([1], [False], [[10, 2]], next_q_online=[[1, 5]], gamma=0.9).tolist()
        [2.8]
    """
    if type(next_q_target) is ndarray:  # a small batch takes so little time that a lookup would show
        return _q_targets(rewards, terminated, next_q_target, next_q_online, gamma, legal, out)
    kernels = kernels_for(_compiled, next_q_target, rewards, terminated, next_q_online, gamma, legal)
    return kernels.q_targets(rewards, terminated, next_q_target, next_q_online, gamma, legal, out)


def soft_targets(
    rewards: ArrayLike,
    terminated: ArrayLike,
    next_q: ArrayLike | tuple[ArrayLike, ...],
    next_log_probs: ArrayLike | None = None,
    *,
    alpha: float | ArrayLike = 0.0,
    gamma: float | ArrayLike = 0.99,
    out: Any = None,
) -> Any:
    """SAC's targets: ``r + gamma * (min(next_q) - alpha * next_log_probs)``, or ``r`` where terminated.

    Without `next_log_probs` they are TD3's. A NaN from any critic makes that row's target NaN, unless the row
    is terminated. Haarnoja et al. (2018), Soft Actor-Critic Algorithms and Applications; Fujimoto et al.
    (2018), Addressing Function Approximation Error in Actor-Critic Methods.

    Args:
        rewards: (B,).
        next_q: The target critics' values of the next state and action: (B, critics), or a tuple of each
            critic's (B,) or (B, 1).
        next_log_probs: (B,) or (B, 1); the policy's log-probability of that action.
        alpha: The entropy's weight, at least 0: a number, or a tensor of one element.

    The other arguments are those of `q_targets`.

    Returns:
        (B,), of the kind and precision of `next_q`.

    Example:
        >>> soft_targets([1], [False], ([4], [3]), [-2], alpha=0.5, gamma=0.5).tolist()
        [3.0]
    """
    kernels = _compiled
    if type(next_q) is not ndarray:
        critics: Any = next_q if has_critics_apart(next_q) else (next_q,)
        if type(critics[0]) is not ndarray:
            kernels = kernels_for(
                kernels, critics[0], rewards, terminated, next_log_probs, alpha, gamma, *critics
            )
    return kernels.soft_targets(rewards, terminated, next_q, next_log_probs, alpha, gamma, out)


def categorical_targets(
    rewards: ArrayLike,
    terminated: ArrayLike,
    next_probs: ArrayLike,
    support: ArrayLike,
    *,
    next_probs_online: ArrayLike | None = None,
    gamma: float | ArrayLike = 0.99,
    legal: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """C51's targets: the distribution of ``r + gamma * z`` for the best next action, projected on `support`.

    Each atom's probability is shared between the two atoms around its target, by nearness, and a target
    outside the support goes to its end. A terminated row has all its mass at ``r``. The action is chosen as
    in `q_targets`, by expected value. Bellemare et al. (2017), A Distributional Perspective on Reinforcement
    Learning, algorithm 1.

    Args:
        next_probs: (B, A, K); the target network's probabilities for the next state, not its logits.
        support: (K,); the atoms z, in rising order. They need not be evenly spaced.
        next_probs_online: (B, A, K); the online network's probabilities, which then choose the action.

    The other arguments are those of `q_targets`.

    Returns:
        (B, K) probabilities, of the kind and precision of `next_probs`.

    Example:
        >>> categorical_targets([0.5], [False], [[[0.5, 0, 0.5]]], [0, 1, 2], gamma=0.5).tolist()
        [[0.25, 0.5, 0.25]]
    """
    kernels = _compiled
    if type(next_probs) is not ndarray:
        kernels = kernels_for(
            kernels, next_probs, rewards, terminated, support, next_probs_online, gamma, legal
        )
    return kernels.categorical_targets(
        rewards, terminated, next_probs, support, next_probs_online, gamma, legal, out
    )


def quantile_targets(
    rewards: ArrayLike,
    terminated: ArrayLike,
    next_quantiles: ArrayLike,
    *,
    next_quantiles_online: ArrayLike | None = None,
    gamma: float | ArrayLike = 0.99,
    legal: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """QR-DQN's targets: ``r + gamma * next_quantiles[a]``, or ``r`` for each quantile where terminated.

    The action `a` is chosen as in `q_targets`, by the mean of its quantiles. Dabney et al. (2018),
    Distributional Reinforcement Learning with Quantile Regression, algorithm 1.

    Args:
        next_quantiles: (B, A, K); the target network's quantiles for the next state.
        next_quantiles_online: (B, A, K); the online network's, which then choose the action.

    The other arguments are those of `q_targets`.

    Returns:
        (B, K), of the kind and precision of `next_quantiles`.

    Example:
        >>> quantile_targets([1], [False], [[[0, 10], [4, 8]]], gamma=0.5).tolist()
        [[3.0, 5.0]]
    """
    kernels = _compiled
    if type(next_quantiles) is not ndarray:
        kernels = kernels_for(
            kernels, next_quantiles, rewards, terminated, next_quantiles_online, gamma, legal
        )
    return kernels.quantile_targets(
        rewards, terminated, next_quantiles, next_quantiles_online, gamma, legal, out
    )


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
    kernels = kernels_for(_compiled, regrets, None, legal)
    if kernels is not _compiled:
        return kernels.regret_matching(regrets, legal)
    values = as_floats("regrets", regrets)
    if values.ndim != 2:
        raise ValueError(f"regrets must have shape (B, A), got {values.shape}.")
    mask = as_flags("legal", legal)
    check_shape("legal", mask, values.shape)

    from fastrl._core.jit import read_only
    from fastrl._core.regrets import match_regrets

    strategies = np.empty_like(values)
    row = match_regrets(read_only(values), read_only(mask), strategies)
    if row < 0:
        return in_kind(strategies, regrets)
    if not mask[row].any():
        raise ValueError(f"legal must allow an action in every row, got none in row {row}.")
    raise ValueError(f"regrets must be finite wherever legal, got {values[row]} in row {row}.")
