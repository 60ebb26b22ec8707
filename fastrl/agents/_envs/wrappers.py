"""The wrappers of a run's environments, and the names under which its files record them."""

import pkgutil
import sys
from collections.abc import Sequence

import gymnasium as gym

from fastrl._core.checks import describe
from fastrl.envs._make import Wrapper

_GYMNASIUM = "gymnasium.wrappers."


def resolve_wrappers(wrappers: object) -> tuple[list[Wrapper], list[str]]:
    """The callables and their names. A name without a module is one of Gymnasium's wrappers."""
    if isinstance(wrappers, str) or not isinstance(wrappers, Sequence):
        raise TypeError(f"wrappers must be a list of callables or dotted names, got {describe(wrappers)}.")
    callables, names = [], []
    for wrapper in wrappers:
        name = None
        if isinstance(wrapper, str):
            name = wrapper if {".", ":"} & set(wrapper) else _GYMNASIUM + wrapper
            try:
                wrapper = pkgutil.resolve_name(name)
            except (AttributeError, ImportError, SyntaxError, ValueError, gym.error.Error) as error:
                raise ValueError(f"Cannot find the wrapper {wrapper!r:.200}: {error!s:.200}") from error
        if not callable(wrapper):
            raise TypeError(f"Each of wrappers must be a callable or name one, got {describe(wrapper)}.")
        callables.append(wrapper)
        names.append(_name_of(wrapper) if name is None else name.replace(":", "."))
    return callables, names


def recorded_wrappers(recorded: object, given: Sequence[str | Wrapper] | None) -> Sequence[str | Wrapper]:
    """The wrappers that the user has `given`, or else those that a run's files name.

    The files may be a stranger's, so they can name only Gymnasium's own, which import nothing.
    """
    if given:
        return given
    if not (isinstance(recorded, list) and all(isinstance(name, str) for name in recorded)):
        raise ValueError(f"The run's wrappers must be a list of names, got {describe(recorded)}.")
    if not all(name.startswith(_GYMNASIUM) and _gymnasiums(name[len(_GYMNASIUM) :]) for name in recorded):
        raise ValueError(
            f"The run has the wrappers {recorded!r:.400}, and no module is imported unless you name it. "
            "If you trust them, give each again with --wrapper, or in Python as wrappers."
        )
    return recorded


def _gymnasiums(name: str) -> type | None:
    found = vars(gym.wrappers).get(name)  # `getattr` would import JAX or torch for some
    return found if isinstance(found, type) and issubclass(found, gym.Wrapper) else None


def _name_of(wrapper: Wrapper) -> str:
    """What no import can find, such as a lambda or a partial, gets a description in angle brackets."""
    module, name = getattr(wrapper, "__module__", ""), getattr(wrapper, "__qualname__", "")
    if _gymnasiums(name) is wrapper:
        return _GYMNASIUM + name
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is wrapper:
        return f"{module}.{name}"
    inner = getattr(wrapper, "func", wrapper)
    return f"<{getattr(inner, '__name__', type(inner).__name__).strip('<>')}>"
