from typing import Any

def gae(
    rewards: object,
    values: object,
    terminated: object,
    last_values: object,
    gamma: object,
    lam: object,
    truncated: object,
    final_values: object,
    out: object,
) -> tuple[Any, Any]: ...
def vtrace(
    rewards: object,
    values: object,
    terminated: object,
    last_values: object,
    log_ratios: object,
    rho_clip: object,
    c_clip: object,
    gamma: object,
    lam: object,
    truncated: object,
    final_values: object,
    out: object,
) -> tuple[Any, Any]: ...
def retrace(
    rewards: object,
    q_values: object,
    next_values: object,
    terminated: object,
    log_ratios: object,
    gamma: object,
    lam: object,
    truncated: object,
    out: object,
) -> Any: ...
