"""How objects travel between the caller and its workers."""

import pickle
from typing import Any

import cloudpickle


def dumps(value: object) -> bytes:
    """Plain pickle where that is enough, since it is several times faster on small messages.

    Workers never import the caller's script, so whatever that defines has to travel by value.
    """
    try:
        data = pickle.dumps(value, 5)
    except (pickle.PicklingError, AttributeError, TypeError):
        return cloudpickle.dumps(value, 5)
    return cloudpickle.dumps(value, 5) if b"__main__" in data else data


def loads(data: bytes | bytearray) -> Any:
    return pickle.loads(data)


def sendable(name: str, value: object) -> bytes:
    """`dumps` for something that the caller gave."""
    try:
        return dumps(value)
    except Exception as error:
        raise TypeError(f"{name} must be picklable to reach a worker: {error}") from error
