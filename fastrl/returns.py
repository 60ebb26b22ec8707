"""Advantages and returns of a rollout.

The functions take arrays, lists or tensors. They answer with tensors when the values or `rewards` are one, in
float32 when the values are float32 or narrower, and otherwise in float64. They compute on the values' device.
"""

from typing import Any

from numpy import ndarray
from numpy.typing import ArrayLike

from fastrl._core import returns as _compiled
from fastrl._device import kernels_for

__all__ = ["gae", "retrace", "vtrace"]


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    terminated: ArrayLike,
    last_values: ArrayLike,
    *,
    gamma: float | ArrayLike = 0.99,
    lam: float | ArrayLike = 0.95,
    truncated: ArrayLike | None = None,
    final_values: ArrayLike | None = None,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """Generalised advantage estimates, not normalised, and the returns that go with them.

    ``A[t] = r[t] + gamma * V' - V[t] + gamma * lam * A[t + 1]``, where V' is 0 after a termination,
    ``final_values[t]`` after a truncation and ``V[t + 1]`` otherwise. The last term stops at either kind of
    end, so nothing crosses into an earlier episode, not even a NaN. A step with both flags is terminated.
    Schulman et al. (2016), High-Dimensional Continuous Control Using Generalized Advantage Estimation.

    Args:
        rewards: (T, ...), such as (T, N) or (T, N, agents); row t is the reward for action t.
        values: The value of the state in which action t was taken; the shape of `rewards`.
        terminated: True where action t led to a terminal state. It may have only the leading axes of
            `rewards`, as may `truncated`, `gamma` and `lam`.
        last_values: The value of the state after the last step; the shape of a row of `rewards`.
        gamma: Discount, in [0, 1]; a number, or one for each step.
        lam: Trace decay, in [0, 1]; likewise.
        truncated: True where the episode was cut short after action t, as by a time limit.
        final_values: The value of the final observation; the shape of `rewards`, read only where truncated.
        out: Two arrays to write the results into.

    Returns:
        `(advantages, returns)`, each with the shape of `rewards`; returns are advantages plus values.

    Example:
        >>> advantages, returns = gae([1, 1], [0, 0], [False, True], 5, gamma=0.9, lam=0.8)
        >>> returns.round(2).tolist()
        [1.72, 1.0]
    """
    kernels = _compiled
    if type(values) is not ndarray:
        others = terminated, last_values, gamma, lam, truncated, final_values
        kernels = kernels_for(kernels, values, rewards, *others)
    return kernels.gae(rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out)


def vtrace(
    rewards: ArrayLike,
    values: ArrayLike,
    terminated: ArrayLike,
    last_values: ArrayLike,
    log_ratios: ArrayLike,
    *,
    rho_clip: float = 1.0,
    c_clip: float = 1.0,
    gamma: float | ArrayLike = 0.99,
    lam: float | ArrayLike = 0.95,
    truncated: ArrayLike | None = None,
    final_values: ArrayLike | None = None,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """V-trace: `gae` for steps that another policy took. On-policy, the two give the same results.

    With ``rho = min(rho_clip, ratio)``, ``c = min(c_clip, ratio)`` and the TD error d,
    ``v[t] = V[t] + rho * d[t] + gamma * lam * c * (v[t + 1] - V[t + 1])`` and
    ``A[t] = rho * (d[t] + gamma * lam * (v[t + 1] - V[t + 1]))``. Pass ``lam=1`` for the form in
    Espeholt et al. (2018), IMPALA, section 4.

    Args:
        log_ratios: log(learner's probability / actor's probability) of action t; the shape of `rewards`.
        rho_clip: The cap on the ratio that weights each TD error, at least 0; `math.inf` for none.
        c_clip: The cap on the ratio that carries errors backwards, likewise.

    The other arguments are those of `gae`.

    Returns:
        `(advantages, returns)`: the policy-gradient advantages A and the value targets v.
    """
    kernels = _compiled
    if type(values) is not ndarray:
        others = terminated, last_values, log_ratios, rho_clip, c_clip, gamma, lam, truncated, final_values
        kernels = kernels_for(kernels, values, rewards, *others)
    return kernels.vtrace(
        rewards, values, terminated, last_values, log_ratios, rho_clip, c_clip, gamma, lam, truncated,
        final_values, out,
    )  # fmt: skip


def retrace(
    rewards: ArrayLike,
    q_values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    log_ratios: ArrayLike,
    *,
    gamma: float | ArrayLike = 0.99,
    lam: float | ArrayLike = 1.0,
    truncated: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """Retrace: multi-step targets for the Q-values of actions that another policy took.

    ``G[t] = r[t] + gamma * (next_values[t] + lam * min(1, ratio[t + 1]) * (G[t + 1] - q_values[t + 1]))``,
    without the last term where step t is the last or truncated, and ``G[t] = r[t]`` where it is terminated.
    Munos et al. (2016), Safe and Efficient Off-Policy Reinforcement Learning.

    Args:
        q_values: The value of action t in the state where it was taken; the shape of `rewards`.
        next_values: The target policy's expected value of the state that action t led to, which after a
            truncation is the final observation; the shape of `rewards`.
        log_ratios: log(target policy's probability / actor's probability) of action t; likewise.
        out: An array to write the result into.

    The other arguments are those of `gae`.

    Returns:
        The targets G, with the shape of `rewards`.

    Example:
        >>> retrace([1, 1], [0, 1], [2, 4], [False, False], [0, 0], gamma=0.5).tolist()
        [3.0, 3.0]
    """
    kernels = _compiled
    if type(q_values) is not ndarray:
        others = next_values, terminated, log_ratios, gamma, lam, truncated
        kernels = kernels_for(kernels, q_values, rewards, *others)
    return kernels.retrace(rewards, q_values, next_values, terminated, log_ratios, gamma, lam, truncated, out)
