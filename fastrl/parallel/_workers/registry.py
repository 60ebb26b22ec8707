"""Gives a fresh worker the Gymnasium registry of its caller, and imports nothing that its work does not."""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

from fastrl.parallel._workers.pickling import dumps, loads

Result = TypeVar("Result")
Registration = dict[str, Any]  # a spec's `_NAMES`, and the whole of it as "pickled"

_NAMES = ("id", "namespace", "name", "version")  # what Gymnasium reads of every spec, to find one
_caller_specs: dict[str, Any] = {}  # in a worker


def registrations() -> list[Registration]:
    """All that this process has registered, since even Gymnasium's own ids may have been changed."""
    found = []
    for spec in list(getattr(sys.modules.get("gymnasium"), "registry", {}).values()):
        with suppress(Exception):  # a worker can do without one that cannot be pickled, unless it is used
            found.append({name: getattr(spec, name) for name in _NAMES} | {"pickled": dumps(spec)})
    return found


def with_registrations(specs: list[Registration], factory: Callable[[], Result]) -> Result:
    """In a worker: `factory()`, with the caller's specs registered now or once Gymnasium is imported."""
    if "gymnasium" in sys.modules:
        _register(specs)
    else:
        sys.meta_path.insert(0, _OnImport(specs))
    return factory()


def restore_registry() -> None:
    """Put back the caller's specs, over any that a module has registered on import since."""
    if _caller_specs:
        sys.modules["gymnasium"].registry.update(_caller_specs)


class _OnImport:
    """An import hook that registers `specs` as soon as Gymnasium has loaded."""

    def __init__(self, specs: list[Registration]) -> None:
        self._specs = specs

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != "gymnasium" or (found := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = found.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            _register(self._specs)

        loader.exec_module = execute_and_register
        return found


def _register(specs: list[Registration]) -> None:
    from gymnasium.envs.registration import EnvSpec

    class LazySpec(EnvSpec):
        """Becomes the spec on first use, since unpickling an entry point may import a great deal."""

        def __getattribute__(self, name: str) -> Any:
            if name not in _NAMES:
                state = object.__getattribute__(self, "__dict__")
                state.update(vars(loads(state["pickled"])))
                del state["pickled"]
                object.__setattr__(self, "__class__", EnvSpec)
            return object.__getattribute__(self, name)

    for registration in specs:
        spec = _caller_specs[registration["id"]] = object.__new__(LazySpec)
        object.__setattr__(spec, "__dict__", registration)
    warnings.filterwarnings("ignore", ".*Overriding environment")  # when a module registers its own again
    restore_registry()
