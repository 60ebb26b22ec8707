"""Serialisation between the caller and its workers."""

import io
import pickle
import sys
import weakref
from typing import Any

import cloudpickle

# A class that comes back by value would have its methods replaced by copies, which see stale globals. So
# each class is marked when first pickled or unpickled, and those defined in this process are left alone.
_FILL_CLASS = "_class_setstate"
_FILL_MARK = _FILL_CLASS.encode()
_defined_here: "weakref.WeakKeyDictionary[type, bool]" = weakref.WeakKeyDictionary()
_CHILD_MAIN = "__mp_main__"  # a script's name in the children that multiprocessing spawns


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            _defined_here.setdefault(value, True)
        return reduced


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != _FILL_CLASS:
            return found
        return lambda cls, state: cls if _defined_here.setdefault(cls, False) else found(cls, state)


def _by_value(value: object) -> bytes:
    script = sys.modules.get(_CHILD_MAIN)
    if script is not None and script.__name__ == _CHILD_MAIN:
        cloudpickle.register_pickle_by_value(script)  # which it does by itself only for __main__
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()


def dumps(value: object) -> bytes:
    """Plain pickle where that is enough, since it is several times faster on small messages.

    Workers never import the caller's script, so whatever that defines is pickled by value.
    """
    try:
        data = pickle.dumps(value, 5)
    except (pickle.PicklingError, AttributeError, TypeError):
        return _by_value(value)
    return _by_value(value) if b"_main__" in data else data  # under either of its names


def loads(data: bytes | bytearray) -> Any:
    return _Unpickler(io.BytesIO(data)).load() if _FILL_MARK in data else pickle.loads(data)


def dumps_argument(name: str, value: object) -> bytes:
    """`dumps` for the user's argument `name`."""
    try:
        return dumps(value)
    except Exception as error:
        raise TypeError(f"{name} must be picklable to reach a worker: {error}") from error
