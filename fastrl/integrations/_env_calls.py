"""What the SB3 adapter asks of an environment in a worker.

These live outside `fastrl.integrations.sb3` so that a worker need not import SB3 and torch to run them.
"""

from collections.abc import Callable
from typing import Any

import gymnasium


def repeat(env: Any, times: int, function: Callable[..., Any], *args: Any) -> list[Any]:
    return [function(env, *args) for _ in range(times)]


def has_attr(env: Any, name: str) -> bool:
    return env.has_wrapper_attr(name)


def get_attr(env: Any, name: str) -> Any:
    return env.get_wrapper_attr(name)


def call(env: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return env.get_wrapper_attr(name)(*args, **kwargs)


def is_wrapped(env: Any, wrapper_class: type) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, wrapper_class):
            return True
        env = env.env
    return False
