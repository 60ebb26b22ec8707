"""Prints how our player's verdicts, segment flags and rewards compare with the Java reference's.

Usage: FASTRL_REFERENCE_DATA=FOLDER python -m benchmarks.compare_player
"""

import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from fastrl import levels
from tests.levels.cases import expected, reference_level


def compare_verdicts(verdicts, surveys):
    wins = [played.playable for played in surveys]
    ever = [win for win, verdict in zip(wins, verdicts, strict=True) if verdict["winning_buttons"]]
    print(
        f"Levels won: {sum(wins)} of {len(wins)}; of the {len(ever)} that the reference ever won, {sum(ever)}"
    )
    flags = Counter()
    for verdict, played in zip(verdicts, surveys, strict=True):
        for ours, *theirs in zip(
            played.segment_playable, *filter(None, verdict["segment_playable"]), strict=False
        ):
            flags["always" if all(theirs) else "sometimes" if any(theirs) else "never", ours] += 1
    for how in ("always", "sometimes", "never"):
        print(
            f"Segments that the reference {how} passed: we pass {flags[how, True]}, fail {flags[how, False]}"
        )


def compare_term(title, ours, theirs):
    """Both are lists, with a list of segment rewards for each level."""
    a, b = np.concatenate(ours), np.concatenate(theirs)
    by_level = np.corrcoef(list(map(np.mean, ours)), list(map(np.mean, theirs)))[0, 1]
    print(
        f"{title}, {len(ours)} levels, {len(a)} segments: mean {a.mean():.3f} against {b.mean():.3f}, "
        f"absolute difference {abs(a - b).mean():.3f} (median {np.median(abs(a - b)):.3f}), "
        f"correlation {np.corrcoef(a, b)[0, 1]:.2f} by segment and {by_level:.2f} by level"
    )


def main(folder):
    verdicts = expected(folder, "verdicts.json")["levels"]
    surveys = [levels.survey(reference_level(folder, verdict["level"])) for verdict in verdicts]
    compare_verdicts(verdicts, surveys)

    cases = expected(folder, "rewards.json")["cases"]
    ours = [levels.evaluate(reference_level(folder, case["level"])) for case in cases]
    theirs = [case["presets"]["default"] for case in cases]
    for term in ("GameplaySACN", "Playability"):
        compare_term(
            f"{term} in recorded evaluations", *([each[term] for each in side] for side in (ours, theirs))
        )
    totals = ([np.sum(list(each.values()), axis=0) for each in side] for side in (ours, theirs))
    compare_term("The default preset in recorded evaluations", *totals)

    ours, theirs = [], []
    for verdict, played in zip(verdicts, surveys, strict=True):
        if verdict["winning_buttons"]:
            win = partial(levels.replay, buttons=[int(digit, 32) for digit in verdict["winning_buttons"]])
            ours.append(levels.evaluate(played)["GameplaySACN"])
            theirs.append(levels.evaluate(played.level, simulator=win)["GameplaySACN"])
    compare_term("GameplaySACN in levels that both won", ours, theirs)


if __name__ == "__main__":
    main(Path(os.environ.get("FASTRL_REFERENCE_DATA") or sys.exit(__doc__)))
