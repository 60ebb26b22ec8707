"""Playing one game: from recorded buttons, or with our own player."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_choice, as_dtype, as_int, describe
from fastrl._core.levels import simulator as kernel
from fastrl.levels._level import Level, as_level

BUDGET = 24_000
STATUSES = ("WIN", "LOSE", "TIME_OUT", "RUNNING")
_UINT8 = np.dtype(np.uint8)
_MASKS = bytes(range(32))
_MAX_COUNT = 1 << 30


class Button(enum.IntFlag):
    """The bits of a frame's buttons. RUN also shoots."""

    LEFT = 1
    RIGHT = 2
    DOWN = 4
    RUN = 8
    JUMP = 16


class Failure(NamedTuple):
    """The furthest that the player got, in pixels, and what it ran out of: "options" or "budget"."""

    x: float
    y: float
    reason: str

    @property
    def column(self) -> int:
        return int(self.x // 16)


@dataclass(eq=False, slots=True)
class Playthrough:
    """One game. A simulator of your own needs to fill in only `status` and `trace`.

    Attributes:
        status: "WIN", "LOSE", "TIME_OUT", or "RUNNING" if the buttons ran out first.
        trace: (F, 2) float32; the middle of Mario's feet after each frame, in pixels from the top left.
        buttons: (F,) uint8 masks of `Button`.
        modes: (F,) uint8; 0 is small, 1 large and 2 fire.
        coins: Collected by the end.
        lives: Spare lives at the end.
        ticks: Frames in which the game moved, the opening one included.
        kills: By cause: "stomp", "fire", "shell" and "fall".
        velocity: Mario's at the end, in pixels a frame.
        bodies: The kind, x and y of all else that moves, at the end.
        failure: Where and why `play` gave up; None for a win or a replay.
    """

    status: str
    trace: NDArray[np.float32] = field(repr=False)
    buttons: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8), repr=False)
    modes: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8), repr=False)
    coins: int = 0
    lives: int = 0
    ticks: int = 0
    kills: dict[str, int] = field(default_factory=dict)
    velocity: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    bodies: list[tuple[str, float, float]] = field(default_factory=list, repr=False)
    failure: Failure | None = None


Simulator: TypeAlias = Callable[[Level], Playthrough]


def replay(
    level: Level | str, buttons: Any, *, mode: int = 0, lives: int = 0, clock_ms: int | None = None
) -> Playthrough:
    """Play `buttons`, after an opening frame with none. Those left over when the game ends are dropped.

    Args:
        level: A level or its text.
        buttons: (F,) masks of `Button`, one for each frame.
        mode: How Mario starts: 0 is small, 1 large and 2 fire.
        lives: His spare lives.
        clock_ms: The time limit; a frame takes 30. By default about 20 for each cell of the level.

    Raises:
        ValueError: More than 1,024 enemies and items would be alive at once. So does `play`.

    >>> replay("----\\nXXXX", [Button.RIGHT | Button.RUN] * 20).status
    'WIN'
    """
    tiles = as_level("level", level).tiles
    masks = (
        np.frombuffer(buttons, np.uint8) if type(buttons) is bytes else as_dtype("buttons", buttons, _UINT8)
    )
    if masks.ndim != 1:
        raise ValueError(f"buttons must have shape (F,), got {masks.shape}.")
    if wrong := masks.tobytes().translate(None, _MASKS):  # several times quicker than masks.max()
        raise ValueError(f"buttons must hold masks from 0 to 31, got {wrong[0]}.")
    mode, lives = as_int("mode", mode, 0, 2), as_int("lives", lives, 0, _MAX_COUNT)
    clock = 0 if clock_ms is None else as_int("clock_ms", clock_ms, 1, _MAX_COUNT)
    return Playthrough(*kernel.replay(tiles, masks, mode, lives, clock))


def play(level: Level | str, *, budget: int = BUDGET) -> Playthrough:
    """Search for a win. The same level and budget always give the same game, and `replay` repeats it.

    Without a win, the result is the attempt that got furthest, with a `failure`. Its status is "LOSE" if
    that ends in a pit or at an enemy, and "RUNNING" if Mario is left standing.

    Args:
        level: A level or its text.
        budget: How many moves may be tried without reaching a new column; at most 2,000,000.
    """
    tiles = as_level("level", level).tiles
    buttons, exhausted = kernel.search(tiles, as_int("budget", budget, 1, kernel.LARGEST_BUDGET))
    game = Playthrough(*kernel.replay(tiles, np.frombuffer(buttons, np.uint8), 0, 0, 0))
    if game.status != "WIN":
        x, y = game.trace[game.trace[:, 0].argmax()].tolist()
        game.failure = Failure(x, y, "options" if exhausted else "budget")
    return game


def is_playable(level: Level | str, *, simulator: Simulator | None = None) -> bool:
    """Whether the player wins from the start.

    True is proof. False means that the player found no way.
    """
    level, simulator = as_level("level", level), as_simulator(simulator)
    return status_of(simulator(level)) == "WIN"


def as_simulator(simulator: Simulator | None) -> Simulator:
    if simulator is not None and not callable(simulator):
        raise TypeError(
            f"simulator must be a function from a Level to a Playthrough, got {describe(simulator)}."
        )
    return play if simulator is None else simulator


def status_of(game: Playthrough) -> str:
    """The status of what a simulator returned."""
    if not isinstance(game, Playthrough):
        raise TypeError(f"simulator must return a Playthrough, got {describe(game)}.")
    return as_choice("The simulator's status", game.status, STATUSES)
