"""A check that the optical modules share."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from fastrl._core.checks import as_iterable, describe

T = TypeVar("T")


def as_list(name: str, values: Iterable[T], expected: str = "a list") -> list[T]:
    """Entries in the caller's order, which a set does not have. Text and dicts iterate only by mistake."""
    if isinstance(values, str | bytes | bytearray | set | frozenset | Mapping):
        raise TypeError(f"{name} must be {expected}, got {describe(values)}.")
    return list(as_iterable(name, values, expected))
