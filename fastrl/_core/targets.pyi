from typing import Any

def q_targets(
    rewards: object,
    terminated: object,
    next_q_target: object,
    next_q_online: object,
    gamma: object,
    legal: object,
    out: object,
) -> Any: ...
def categorical_targets(
    rewards: object,
    terminated: object,
    next_probs: object,
    support: object,
    next_probs_online: object,
    gamma: object,
    legal: object,
    out: object,
) -> Any: ...
def quantile_targets(
    rewards: object,
    terminated: object,
    next_quantiles: object,
    next_quantiles_online: object,
    gamma: object,
    legal: object,
    out: object,
) -> Any: ...
def soft_targets(
    rewards: object,
    terminated: object,
    next_q: object,
    next_log_probs: object,
    alpha: object,
    gamma: object,
    out: object,
) -> Any: ...
