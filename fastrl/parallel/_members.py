"""Access to the attributes and methods of each environment of a vector, as in Gymnasium's `SyncVectorEnv`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from fastrl._core.checks import as_text


def _call(env: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    value = env.get_wrapper_attr(name)
    return value(*args, **kwargs) if callable(value) else value


def _set_attr(env: Any, name: str, value: object) -> None:
    env.set_wrapper_attr(name, value)


class MembersVectorEnv(VectorEnv[Any, Any, NDArray[Any]], ABC):
    """The base of our vector environments, in workers or compiled."""

    @abstractmethod
    def _apply(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        """`function(env, *arguments[index])` for every environment, in order."""

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's attribute `name`, called with the arguments if it is a method."""
        return self._apply(_call, [(as_text("name", name), args, kwargs)] * self.num_envs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute: from a list or tuple with a value for each environment, or to one value."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(
                f"values must have one entry for each of {self.num_envs} environments, got {len(values)}."
            )
        self._apply(_set_attr, [(as_text("name", name), value) for value in values])

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """The environments' generators; from workers, copies of them."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")


def apply_each(
    envs: MembersVectorEnv, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]
) -> tuple[Any, ...]:
    """For adapters: `function(env, *arguments[index])` for every environment, where that lives."""
    return envs._apply(function, arguments)
