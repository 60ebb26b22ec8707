"""Advantages and returns of a rollout.

Both functions take arrays, lists or tensors. They answer with tensors when `values` or `rewards` is one, in
float32 when `values` is float32 or narrower, and otherwise in float64.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl._core import returns as _kernels
from fastrl._core.checks import as_floats, as_real, check_shape

__all__ = ["gae", "vtrace"]

_STRETCH = 1 << 22  # elements between two looks at Ctrl-C
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    terminated: ArrayLike,
    last_values: ArrayLike,
    *,
    gamma: float = 0.99,
    lam: float = 0.95,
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
        rewards: (T,) or (T, N); row t is the reward for action t.
        values: The value of the state in which action t was taken; the shape of `rewards`.
        terminated: True where action t led to a terminal state.
        last_values: A number or (N,); the value of the state after the last step.
        gamma: Discount, in [0, 1].
        lam: Trace decay, in [0, 1].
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
    return _kernels.gae(rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out)


def vtrace(
    rewards: ArrayLike,
    values: ArrayLike,
    terminated: ArrayLike,
    last_values: ArrayLike,
    log_ratios: ArrayLike,
    *,
    rho_clip: float = 1.0,
    c_clip: float = 1.0,
    gamma: float = 0.99,
    lam: float = 0.95,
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
    given = _kernels.Trajectory(
        rewards, values, terminated, last_values, gamma, lam, truncated, final_values, out
    )
    logs = as_floats("log_ratios", log_ratios, given.values.dtype)
    check_shape("log_ratios", logs, given.values.shape)
    clips = [  # finite, since an infinite ratio times an error of 0 would be NaN
        sys.float_info.max if isinstance(clip, float) and clip == np.inf else as_real(name, clip, 0)
        for name, clip in (("rho_clip", rho_clip), ("c_clip", c_clip))
    ]
    with np.errstate(over="ignore"):
        ratios = np.exp(logs, dtype=np.float64 if max(clips) > _FLOAT32_MAX else None)
    shape = (len(logs), given.last_values.size)

    from fastrl._core import recurrences
    from fastrl._core.jit import read_only

    arguments = (
        read_only(given.rewards).reshape(shape),
        read_only(given.values).reshape(shape),
        read_only(given.terminated).reshape(shape),
        read_only(given.terminated if given.truncated is None else given.truncated).reshape(shape),
        read_only(given.values if given.final_values is None else given.final_values).reshape(shape),
        read_only(given.last_values).reshape(shape[1:]),
        ratios.reshape(shape),
        given.gamma,
        given.lam,
        clips[0],
        clips[1],
        given.advantages.reshape(shape),
        given.returns.reshape(shape),
    )
    rows = max(1, _STRETCH // max(shape[1], 1))
    for stop in range(shape[0] if logs.size else 0, 0, -rows):
        recurrences.vtrace(*arguments, max(stop - rows, 0), stop)
    return given.results()
