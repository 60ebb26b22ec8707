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
    """One environment. With all ratios 1 this is GAE. `gamma` and `lam` may have a value for each step."""
    decays = np.broadcast_to(gamma * lam, len(rewards))
    errors = _td_errors(rewards, values, terminated, last_value, truncated, final_values, gamma)
    steps = range(len(rewards))
    corrections = [
        sum(
            np.prod(decays[t:k] * cs[t:k]) * rhos[k] * errors[k]
            for k in _episode_steps(t, terminated, truncated)
        )
        for t in steps
    ]
    ahead = [0 if terminated[t] or truncated[t] or t == steps[-1] else corrections[t + 1] for t in steps]
    return rhos * (errors + decays * np.array(ahead)), values + np.array(corrections)


def retrace(rewards, q_values, next_values, terminated, log_ratios, truncated, gamma, lam):
    """One environment."""
    errors = rewards + gamma * np.where(terminated, 0, next_values) - q_values
    decays, cs = np.broadcast_to(gamma * lam, len(rewards)), np.exp(log_ratios).clip(max=1)
    return [
        q_values[t]
        + sum(
            np.prod(decays[t:k] * cs[t + 1 : k + 1]) * errors[k]
            for k in _episode_steps(t, terminated, truncated)
        )
        for t in range(len(rewards))
    ]


def q_target(reward, terminated, target, chooser, gamma, legal):
    """One row."""
    if terminated:
        return reward
    actions = [a for a in range(len(target)) if legal[a]]
    if any(np.isnan(chooser[a]) for a in actions):
        return np.nan
    return reward + gamma * float(target[max(actions, key=lambda a: chooser[a])])


def soft_target(reward, terminated, values, log_prob, alpha, gamma):
    """One row."""
    return reward if terminated else reward + gamma * (float(np.min(values)) - alpha * log_prob)


def _chosen(target, means, legal):
    actions = [a for a in range(len(target)) if legal[a]]
    if any(np.isnan(means[a]) for a in actions):
        return np.full(target.shape[1], np.nan)
    return np.float64(target[max(actions, key=lambda a: means[a])])


def quantile_target(reward, terminated, target, chooser, gamma, legal):
    """One row."""
    if terminated:
        return np.full(target.shape[1], reward)
    return reward + gamma * _chosen(target, np.float64(chooser).mean(1), legal)


def categorical_target(reward, terminated, target, chooser, gamma, legal, support):
    """One row. An atom gets the expected value of the tent that is 1 on it and 0 on the others."""
    support = np.float64(support)
    if terminated:
        points, probs = [reward], [1]
    else:
        points, probs = reward + gamma * support, _chosen(target, (chooser * support).sum(1), legal)
    return [np.interp(points, support, tent) @ probs for tent in np.eye(len(support))]


def regret_matching(regrets, legal):
    """One row."""
    positive = [max(float(r), 0) if allowed else 0 for r, allowed in zip(regrets, legal, strict=True)]
    shares = positive if sum(positive) else [float(allowed) for allowed in legal]
    return [share / sum(shares) for share in shares]
