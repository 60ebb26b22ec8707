"""Loading OpenSpiel's games, and refusing those that Deep CFR cannot play."""

import difflib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fastrl._util.extras import require


def load(text: str) -> Any:
    """The game that a string such as "kuhn_poker(players=3)" names."""
    pyspiel = require("pyspiel", extra="games", purpose="Loading a game by name")
    text = text.strip()
    short_name = text.partition("(")[0]
    if short_name not in pyspiel.registered_names() or "python_" in text:
        import_module("open_spiel.python.games")  # registers those that are written in Python
    if short_name not in pyspiel.registered_names():
        suitable = [kind.short_name for kind in pyspiel.registered_games() if not _obstacle(kind, "")]
        close = difflib.get_close_matches(short_name[:100].lower(), suitable, cutoff=0.45)
        hint = " or ".join(close or ["kuhn_poker", "leduc_poker"])
        raise ValueError(f"OpenSpiel has no game {short_name!r:.100}. Try {hint}.")
    try:
        with _silenced():
            game = pyspiel.load_game(text)
            game.new_initial_state()
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split()).partition(" Available games are")[0]
        raise ValueError(f"OpenSpiel cannot load the game {text!r:.500}: {reason:.500}") from None
    return game


def is_game(game: object) -> bool:
    pyspiel = sys.modules.get("pyspiel")
    return pyspiel is not None and isinstance(game, pyspiel.Game)


def name(game: Any) -> str:
    return str(game).removesuffix("()")


def same_game(first: str, second: str) -> bool:
    """Whether two of the names that `name` gives stand for one game, with defaults spelt out or not."""
    if first == second or first.partition("(")[0] != second.partition("(")[0]:
        return first == second
    try:
        return _parameters(first) == _parameters(second)
    except ValueError:  # a game that was built in code may have a name that does not load
        return False


def _parameters(text: str) -> dict[str, Any]:
    """All of them, at any depth. Only the loaded game knows a default that follows another parameter."""
    game = load(text)
    parameters = game.get_type().parameter_specification | game.get_parameters()
    for key, value in parameters.items():
        if isinstance(value, dict) and value:
            inner = sys.modules["pyspiel"].game_parameters_to_string(value)
            parameters[key] = value["name"], _parameters(inner)
    return parameters


def hides_chance(game: Any) -> bool:
    """Whether chance draws from the game's own generator, instead of listing its outcomes."""
    return game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC"


def check_suitable(game: Any) -> None:
    if obstacle := _obstacle(game.get_type(), str(game)):
        raise ValueError(f"Deep CFR cannot play {name(game)}: {obstacle}")


def _obstacle(kind: Any, text: str) -> str | None:
    if kind.dynamics.name == "SIMULTANEOUS":
        hint = f" turn_based_simultaneous_game(game={text}) plays them in turns."
        return "it has simultaneous moves." + hint * kind.provides_information_state_tensor
    if kind.dynamics.name != "SEQUENTIAL":
        return "it is a mean-field game, not one in which players take turns."
    if not kind.provides_information_state_tensor:
        return "it has no information-state tensor."
    return None


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenSpiel's C++ prints each error as well as raising it."""
    with open(os.devnull, "wb") as nowhere:
        stderr = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
