"""The values that Numba freezes into a user's functions. Importing this module imports Numba.

Numba compiles globals, closure variables and attributes of modules as constants, and never reads them again.
So compiled code may be reused only while they stay the same.
"""

import dis
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.experimental.jitclass.base import JitClassType
from numba.extending import is_jitted

_LIBRARIES = ("numpy", "numba", "math", "cmath", "random")  # whose values never change
_LARGEST_COPY = 10**6  # bytes; compiled code reads a larger array where it lies

_Values = dict[str, object]  # by variable, something that stays equal for as long as its value does
_compiled_with: WeakKeyDictionary[Any, _Values] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class _Identity:
    """Compares an object by identity, and keeps it alive."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


class Captured:
    """What some functions and their helpers read now, as a key for the code that is compiled from them.

    Making one recompiles the jitted functions among them that hold older values.

    Raises:
        ValueError: A helper holds an older value, and is of a kind that Numba cannot recompile.
    """

    def __init__(self, *functions: Callable[..., Any] | None) -> None:
        self._seen: dict[FunctionType, _Values] = {}
        self._jitted: list[Any] = []
        self._values = [
            self._read(each) if isinstance(each, FunctionType) else self._key(each) for each in functions
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and self._values == other._values

    def __hash__(self) -> int:
        return 0  # the bytes of an array are far quicker to compare than to hash

    def attach(self, cfunc: Any) -> None:
        """Make `cfunc` own the arrays and helpers' code that it points to, which a later change may free."""
        cfunc.captured = self, [list(each.overloads.values()) for each in self._jitted]

    def _read(self, function: FunctionType) -> _Values:
        if function in self._seen:
            return self._seen[function]
        self._seen[function] = {}  # ends a recursion
        code, scope = function.__code__, function.__globals__
        names, attributes = _names(code)
        variables = {name: scope[name] for name in names if name in scope}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                variables[name] = cell.cell_contents
        if function.__defaults__:
            variables["a default argument"] = function.__defaults__
        values = {name: self._key(value, attributes) for name, value in variables.items()}
        values["its code"] = code
        self._seen[function] = values
        return values

    def _key(self, value: Any, attributes: frozenset[str] = frozenset()) -> object:
        if isinstance(value, np.ndarray | np.generic):
            content = value.tobytes() if value.nbytes <= _LARGEST_COPY else _Identity(value)
            return type(value), value.dtype, value.shape, content
        if isinstance(value, float | complex):
            return repr(value)  # NaN is itself, and -0.0 is not 0.0
        if isinstance(value, int | str | bytes | None):
            return type(value), value
        if isinstance(value, tuple):
            return type(value), [self._key(item, attributes) for item in value]
        if isinstance(value, ModuleType):
            used = () if _is_library(value.__name__) else attributes.intersection(vars(value))
            return value, {name: self._key(getattr(value, name), attributes - {name}) for name in used}
        if isinstance(value, JitClassType):
            kind = value.class_type
            groups = kind.jit_methods, kind.jit_static_methods, *kind.jit_props.values()
            return value, [self._key(method) for group in groups for method in group.values()]
        source = getattr(value, "__wrapped__", value) if callable(value) else None
        if not isinstance(source, FunctionType) or _is_library(source.__module__):
            return _Identity(value)
        if is_jitted(value):
            self._jitted.append(value)
        if values := self._read(source):  # empty inside its own recursion
            _bring_up_to_date(value, values)
        return ref(value), values


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that `code` and the functions inside it read, and all names that may be attributes."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    attributes = set(code.co_names)
    for inner_names, inner_attributes in (_names(each) for each in code.co_consts if type(each) is CodeType):
        names |= inner_names
        attributes |= inner_attributes
    return frozenset(names), frozenset(attributes)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _bring_up_to_date(helper: Any, values: _Values) -> None:
    before = _compiled_with.setdefault(helper, values)
    if before == values:
        return
    changed = ", ".join(sorted(name for name in before | values if before.get(name) != values.get(name)))
    if not is_jitted(helper):
        try:
            cpu_target.typing_context.resolve_value_type(helper)
        except (NumbaError, ValueError):  # plain Python, as an `objmode` block calls, which freezes nothing
            return
        raise ValueError(
            f"{helper.__name__} depends on {changed}, which changed after Numba compiled it. "
            "Decorate it with numba.njit, or define it again."
        )
    try:
        with global_compiler_lock:
            helper.recompile()
    except NumbaError as error:
        raise TypeError(f"Numba could not compile {helper.__name__} after {changed} changed.") from error
    _compiled_with[helper] = values
