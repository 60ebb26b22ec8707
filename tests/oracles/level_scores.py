"""Level metrics and reward terms from their definitions. A level is a list of rows of text."""

import math
from collections import Counter
from statistics import fmean


def piece(rows, start, width=16):
    return [row[start : start + width] for row in rows]


def segments(rows):
    return [piece(rows, start) for start in range(0, len(rows[0]), 16)]


def hamming(a, b):
    return sum(x != y for x, y in zip("".join(a), "".join(b), strict=True))


def warp(a, b, cost, band):
    best = {(-1, -1): 0.0}
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            if abs(i - j) <= band:
                before = ((i - 1, j - 1), (i - 1, j), (i, j - 1))
                best[i, j] = cost(x, y) + min(best.get(place, math.inf) for place in before)
    return best[len(a) - 1, len(b) - 1]


def dtw(a, b):
    a, b = ([[row.ljust(16, "-") for row in part] for part in segments(rows)] for rows in (a, b))
    return warp(a, b, hamming, 5) / max(len(a), len(b))


def trace_divergence(a, b, window=10):
    return warp(a, b, lambda p, q: math.dist(p, q) / 16, max(window, abs(len(a) - len(b)))) / 256


def patterns(rows, size=2):
    places = ((r, c) for r in range(len(rows) - size + 1) for c in range(len(rows[0]) - size + 1))
    return Counter(tuple(piece(rows[r : r + size], c, size)) for r, c in places)


def js(a, b, size=2):
    a, b = patterns(a, size), patterns(b, size)
    both = a + b
    return sum(
        count / side.total() * math.log2(count / side.total() * both.total() / both[pattern]) / 2
        for side in (a, b)
        for pattern, count in side.items()
    )


def kl(a, b, size=2, known=()):
    a, b = patterns(a, size), patterns(b, size)
    every = {*a, *b, *known}
    shares = [(a[each] / max(a.total(), 1), b[each] / max(b.total(), 1)) for each in every]
    return (
        sum((p - q) * math.log2((p + 0.001) / (q + 0.001)) for p, q in shares) / 2 / (1 + len(every) / 1000)
    )


def novelty(items, divergence, goal, n):
    values = []
    for i in range(1, len(items)):
        caps = {k: 1 - k / (n + 1) for k in range(1, min(n, i) + 1)}
        near = [
            min(cap, 1 - abs(divergence(items[i], items[i - k]) - goal) / goal) for k, cap in caps.items()
        ]
        values.append(sum(near) / sum(caps.values()))
    return values


def band_penalty(value, low, high):
    return -(max(low - value, value - high, 0) ** 2)


def fun(rows, windows, stride):
    values = []
    for start in range(16, len(rows[0]), 16):
        known, divergences = set(), []
        for column in range(start, -1, -stride)[: windows + 1]:
            known |= set(patterns(piece(rows, column)))
            divergences.append(kl(piece(rows, start), piece(rows, column), known=known))
        values.append(band_penalty(fmean(divergences), 0.26, 0.94))
    return values


def historical_deviation(rows, m, n):
    parts, values = segments(rows), []
    known = [set(patterns(part)) for part in parts]
    for i in range(1, len(parts)):
        divergences = []
        for j in range(i - 1, max(i - n, 0) - 1, -1):
            known[i] = known[j] = known[i] | known[j]
            divergences.append(kl(parts[i], parts[j], known=known[i]))
        values.append(fmean(sorted(divergences)[:m]))
    return values


def mean_divergence_fun(rows, goal, n, stride):
    values = []
    for start in range(16, len(rows[0]), 16):
        columns = range(max(start - 16 * n, 0), start - 15, stride)
        mean = fmean(js(piece(rows, start), piece(rows, column)) for column in columns)
        values.append(band_penalty(mean, 0.26 * goal / 0.6, 0.94 * goal / 0.6))
    return values


def by_segment(trace, restarts):
    """Each result's points and whether it is playable, taking one point at a time."""
    trace, restarts, results = list(trace), list(restarts), []
    end = math.ceil(trace[-1][0] / 16)
    for boundary in [*range(16, end, 16), end]:
        points, playable, origin = [], True, trace[0][0]
        while trace and trace[0][0] < 16 * boundary:
            x, y = trace.pop(0)
            points.append([x - origin, y])
            if restarts and restarts[0] < boundary:
                playable = False
                restarts.pop(0)
        results.append((points, playable))
    return results
