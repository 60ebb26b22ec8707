"""Deep CFR, for OpenSpiel's games and your own.

It needs neither torch nor Numba, and importing it does not load OpenSpiel.
"""

from typing import TYPE_CHECKING, Any

from fastrl.agents.cfr._game import Game, State
from fastrl.agents.cfr._match import Match, match
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._solve import Solution, solve

if TYPE_CHECKING:
    from fastrl.agents.cfr._policy import AveragePolicy

__all__ = ["AveragePolicy", "CFRSettings", "Game", "Match", "Solution", "State", "match", "solve"]


def _load(name: str) -> Any:
    if name != "AveragePolicy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fastrl.agents.cfr._policy import AveragePolicy  # its base class is OpenSpiel's

    return AveragePolicy


if not TYPE_CHECKING:  # a type checker would take it to provide any name
    __getattr__ = _load
