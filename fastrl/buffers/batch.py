"""The named tuples that buffers return."""

from collections import namedtuple
from functools import cache
from typing import Any


@cache
def batch_type(names: tuple[str, ...]) -> type[Any]:
    """A named tuple with these fields. Unlike most classes made at run time, it pickles."""

    class Batch(namedtuple("Batch", names)):  # type: ignore[misc]
        __slots__ = ()

        def __reduce__(self) -> tuple[Any, ...]:
            return _rebuild, (names, tuple(self))

    return Batch


def _rebuild(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return batch_type(names)(*values)
