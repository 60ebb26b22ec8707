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
