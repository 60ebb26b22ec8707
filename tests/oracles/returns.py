"""Advantages and targets, as forward sums in float64."""

import numpy as np


def _episode_steps(start, terminated, truncated):
    """The steps from `start` to the end of its episode or of the rollout."""
    for t in range(start, len(terminated)):
        yield t
        if terminated[t] or truncated[t]:
            return


def _td_errors(rewards, values, terminated, last_value, truncated, final_values, gamma):
    following = np.where(truncated, final_values, np.append(values[1:], last_value))
    return rewards + gamma * np.where(terminated, 0, following) - values


def vtrace(rewards, values, terminated, last_value, truncated, final_values, gamma, lam, rhos, cs):
    """One environment. With all ratios 1 this is GAE."""
    errors = _td_errors(rewards, values, terminated, last_value, truncated, final_values, gamma)
    steps = range(len(rewards))
    corrections = [
        sum(
            (gamma * lam) ** (k - t) * np.prod(cs[t:k]) * rhos[k] * errors[k]
            for k in _episode_steps(t, terminated, truncated)
        )
        for t in steps
    ]
    ahead = [0 if terminated[t] or truncated[t] or t == steps[-1] else corrections[t + 1] for t in steps]
    return rhos * (errors + gamma * lam * np.array(ahead)), values + np.array(corrections)


def q_target(reward, terminated, target, chooser, gamma, legal):
    """One row."""
    if terminated:
        return reward
    actions = [a for a in range(len(target)) if legal[a]]
    if any(np.isnan(chooser[a]) for a in actions):
        return np.nan
    return reward + gamma * float(target[max(actions, key=lambda a: chooser[a])])


def regret_matching(regrets, legal):
    """One row."""
    positive = [max(float(r), 0) if allowed else 0 for r, allowed in zip(regrets, legal, strict=True)]
    shares = positive if sum(positive) else [float(allowed) for allowed in legal]
    return [share / sum(shares) for share in shares]
