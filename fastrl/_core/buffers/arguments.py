"""Required arguments of a compiled `add` that also takes extra fields by name.

Given a misspelt name, Cython only counts the positional arguments. So each has the default `MISSING`, and the
method reports the mistake itself.
"""

import inspect
from collections.abc import Collection
from typing import Any

MISSING = object()


def hide_defaults(method: Any) -> None:
    """Have the method's signature show those arguments as required."""
    signature = inspect.signature(method)
    parameters = [
        p.replace(default=p.empty) if p.default is MISSING else p for p in signature.parameters.values()
    ]
    method.__signature__ = signature.replace(parameters=parameters)


def wrong_arguments(
    method: Any, values: tuple[object, ...], named: Collection[str], extras: Collection[str]
) -> TypeError:
    """`values` are the required arguments, `named` the other names given, and `extras` those expected."""
    _self, *required = (p.name for p in inspect.signature(method).parameters.values() if p.default is p.empty)
    missing = [name for name, value in zip(required, values, strict=False) if value is MISSING]
    problems = [f"an unexpected {name}=" for name in named if name not in extras]
    problems += [f"no value for {name}" for name in (*missing, *extras) if name not in named]
    expected = ", ".join([*required[: len(values)], *extras])
    return TypeError(f"add() takes one value for each of {expected}; got {', '.join(problems)}.")
