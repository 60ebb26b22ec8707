"""The presets, and a level's rewards under one."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TypeAlias

import numpy as np

from fastrl._core.checks import as_choice, as_floats, describe, is_iterable
from fastrl.levels._game import Simulator
from fastrl.levels._level import SEGMENT_WIDTH, Level
from fastrl.levels._survey import Survey, survey
from fastrl.levels._terms import Fun, GameplaySACN, HistoricalDeviation, LevelSACN, Playability, Term

Preset: TypeAlias = str | Iterable[Term]

_MULTI_FACET = (LevelSACN(), GameplaySACN(), Playability())
PRESETS: Mapping[str, tuple[Term, ...]] = MappingProxyType(
    {
        "default": _MULTI_FACET,
        "lgp": _MULTI_FACET,
        "fhp": (Fun(30, windows=21), HistoricalDeviation(3), Playability(3)),
        "fp": (Fun(200), Playability(10)),
        "hp": (HistoricalDeviation(), Playability()),
        "lp": (LevelSACN(2), Playability(2)),
        "gp": (GameplaySACN(2), Playability(2)),
    }
)


def evaluate(
    level: Level | str | Survey, preset: Preset = "default", *, simulator: Simulator | None = None
) -> dict[str, list[float]]:
    """For each term by name, the reward of each segment after the first.

    A segment's reward is the sum over the terms, and a level's score the sum of everything.

    Args:
        level: A level, its text, or a `Survey` of it, which is then not played again.
        preset: A name in `PRESETS`, or a list of terms.
        simulator: Plays in place of our player; see `survey`.
    """
    terms = as_terms("preset", preset)
    if isinstance(level, Survey) and simulator is not None:
        raise ValueError("simulator must be None when level is a Survey, which has been played already.")
    played = level if isinstance(level, Survey) else survey(level, simulator=simulator)
    return {term.name: rewards_of(term, played) for term in terms}


def rewards_of(term: Term, played: Survey) -> list[float]:
    name, count = f"The values of {term.name}", (played.level.width - 1) // SEGMENT_WIDTH
    values = as_floats(name, term.values(played), np.dtype(np.float64))
    if values.shape != (count,):
        raise ValueError(
            f"{name} must be {count} numbers, one for each segment after the first, got shape {values.shape}."
        )
    return (term.magnitude * values + 0.0).tolist()  # the sum turns -0.0 into 0.0


def as_terms(name: str, preset: Preset) -> tuple[Term, ...]:
    if isinstance(preset, str):
        return PRESETS[as_choice(name, preset, PRESETS)]
    terms = tuple(preset) if is_iterable(preset) else ()
    if not terms or not all(isinstance(term, Term) for term in terms):
        raise TypeError(f"{name} must be a preset's name or a list of Term objects, got {describe(preset)}.")
    names = [term.name for term in terms]
    if repeated := [each for each in names if names.count(each) > 1]:
        raise ValueError(f"{name} has two terms called {repeated[0]!r}. Give one another name=.")
    return terms
