"""Plain NumPy versions of the kernels, quick enough to check a benchmark's result at its full size."""

import numpy as np


def vtrace(rewards, values, terminated, last_values, rhos=1.0, gamma=0.99, lam=0.95):
    """The value targets, with the ratios `rhos` already clipped. At 1 they are GAE's returns."""
    rhos, discounts = np.broadcast_to(rhos, rewards.shape), gamma * ~terminated
    errors = rewards + discounts * np.vstack([values[1:], last_values]) - values
    corrections, ahead = np.empty(rewards.shape), 0
    for t in reversed(range(len(rewards))):
        corrections[t] = ahead = rhos[t] * (errors[t] + discounts[t] * lam * ahead)
    return values + corrections


def double_q_targets(rewards, terminated, target, online, gamma=0.99):
    return rewards + gamma * target[np.arange(len(rewards)), online.argmax(1)] * ~terminated


def dtw(a, b, *, squared=False, window=None):
    """Of two sequences of equal length, by anti-diagonals. Each has its cell of row i at index i + 1."""
    n = len(a)
    before, last = np.full((2, n + 1), np.inf)
    before[0] = 0
    for diagonal in range(2 * n - 1):
        i = np.arange(max(0, diagonal - n + 1), min(n, diagonal + 1))
        i = i if window is None else i[abs(2 * i - diagonal) <= window]
        costs = np.square(a[i] - b[diagonal - i]).sum(1) ** (1 if squared else 0.5)
        new = np.full(n + 1, np.inf)
        new[i + 1] = costs + np.minimum(before[i], np.minimum(last[i], last[i + 1]))
        before, last = last, new
    return last[n]


def hamming_to_each(x, ys):
    return (ys != x).sum(1)


def cartpole_step(obs, actions):
    """The (N, 4) states that follow `obs`."""
    _, speed, angle, spin = np.float64(obs).T
    sine, cosine = np.sin(angle), np.cos(angle)
    drive = (20 * actions - 10 + 0.05 * spin**2 * sine) / 1.1
    turn = (9.8 * sine - cosine * drive) / (2 / 3 - 0.05 * cosine**2 / 1.1)
    return obs + 0.02 * np.stack([speed, drive - 0.05 * turn * cosine / 1.1, spin, turn], 1)


def follows_cartpole(before, actions, after):
    """Whether each row of `after` follows that of `before`, or starts an episode, as few may."""
    stepped = np.isclose(after, cartpole_step(before, actions), atol=1e-5).all(1)
    return (stepped | (abs(after) <= 0.05).all(1)).all() and stepped.mean() >= 0.5


def are_rows_of(rows, table):
    return set(map(bytes, np.asarray(rows))) <= set(map(bytes, table))
