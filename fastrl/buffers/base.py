"""What every buffer has: a length, a device, and ways to be stored."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastrl import _spaces
from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.forks import words_for_pickle
from fastrl._core.buffers.ring import Ring
from fastrl._core.checks import as_choice, as_device, as_int
from fastrl._core.tensors import to_tensor, to_tensors
from fastrl._spaces import Group, Leaf
from fastrl._util.files import StrPath, as_path
from fastrl.buffers import checkpoint
from fastrl.buffers.checkpoint import Snapshot
from fastrl.buffers.state import State, StateReader, copy_rows, restore_ring, ring_state

if TYPE_CHECKING:
    import torch

Seed = int | np.random.Generator | None
Self = TypeVar("Self", bound="Buffer")
Result = TypeVar("Result")

_PER_CALL = {"beta": "sample", "replace": "sample", "normalize": "finish"}  # options, and what takes them


def as_autoreset(mode: object) -> str | None:
    """The value of a `gymnasium.vector.AutoresetMode`, or None."""
    value = mode.value if isinstance(mode, Enum) else mode
    return None if mode is None else as_choice("autoreset", value, ("NextStep", "SameStep", "Disabled"))


class Buffer:
    """The base of the buffers.

    A subclass's `__init__` puts its checked arguments in `_settings`, from which a copy can be built. Its
    contents are the attributes named in `_CONTENTS`. Loading fills a copy and then adopts those, so
    a load that fails or is interrupted changes nothing.
    """

    _KIND: ClassVar[str]
    _CAPACITY: ClassVar[str] = "capacity"
    _CONTENTS: ClassVar[tuple[str, ...]] = ("_ring",)
    _DERIVED: ClassVar[tuple[str, ...]] = ()  # other attributes that `__init__` makes from the settings
    _ring: Ring
    _settings: dict[str, Any]
    _device: torch.device | None = None

    def __len__(self) -> int:
        return self._ring.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._ring.size:,} of {self._ring.capacity:,} rows>"

    if not TYPE_CHECKING:  # a type checker would take it to allow any attribute

        def __setattr__(self, name, value):
            """Refuse to take an option as an attribute, which nothing would read but a user's subclass."""
            kind = type(self)
            fixed = name[0] != "_" and "_KIND" in vars(kind) and not hasattr(kind, name)
            if fixed and name in (*self._settings, "seed", *_PER_CALL):
                taker = _PER_CALL.get(name, kind.__name__)
                raise AttributeError(f"{name} cannot be assigned; it is an argument of {taker}().")
            super().__setattr__(name, value)

    def clear(self) -> None:
        """Remove every row. The random stream is not reset."""
        with self._locked():
            self._ring.set_counts(0, 0)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the contents and the random state: numbers and arrays, or CPU tensors given a device."""
        state = self._copied_state()
        if self._device is None:
            return state
        cpu = as_device("device", "cpu")
        return {key: to_tensor(v, cpu) if isinstance(v, np.ndarray) else v for key, v in state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a `state_dict()` from a buffer with the same fields.

        The capacity may differ. If the rows do not all fit, a warning says how many were left out.
        """
        with self._next_contents() as filled:
            filled._load(state)

    def save(self, path: StrPath) -> None:
        """Write a checkpoint, atomically. Other threads that write to the buffer wait until it is done."""
        settings, beside = to_json(self._settings), as_path("path", path).resolve().parent
        self._use_state(partial(checkpoint.write, path, self._KIND, settings), beside)

    @classmethod
    def load(cls: type[Self], path: StrPath, *, capacity: int | None = None) -> Self:
        """The buffer that `save` wrote, with its own capacity unless another is given."""
        resized = {} if capacity is None else {cls._CAPACITY: as_int("capacity", capacity, 1)}
        with checkpoint.read(path, cls._KIND) as (settings, state):
            return cls._from_stored(settings, state, resized)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._locked():
            state = self._copied_state() | {"rng": words_for_pickle(self._ring).view(np.int64)}
        return _unpickle, (type(self), to_json(self._settings), state), self._users_attributes()

    def _users_attributes(self) -> dict[str, Any] | None:
        own = {"_settings", "_device", *self._CONTENTS, *self._DERIVED}
        return {name: value for name, value in vars(self).items() if name not in own} or None

    def _state(self) -> State:
        """The contents, as views."""
        return ring_state(self._ring)

    def _restore(self, reader: StateReader) -> None:
        """Fill this new buffer."""
        restore_ring(self._ring, reader)

    def _versioned_state(self) -> State:
        return {"version": checkpoint.FORMAT.version, **self._state()}

    def _use_state(self, use: Callable[[State, Callable[[], None]], Result], folder: Path | None) -> Result:
        """`use(state, verify)` reads the views, and then calls `verify`. `folder` has room for a copy."""
        with self._locked():
            return use(self._versioned_state(), lambda: None)

    def _copied_state(self) -> State:
        return self._use_state(_copy_state, None)

    def _load(self, state: Mapping[str, Any], *, upgraded: bool = False) -> None:
        if not upgraded:
            state = _upgraded(Snapshot(self._KIND, {}, state)).state
        reader = StateReader(state)
        self._restore(reader)
        reader.finish()
        self._ring.seal()

    @classmethod
    def _from_stored(
        cls: type[Self], settings: Mapping[str, Any], state: State, changes: Mapping[str, Any]
    ) -> Self:
        stored = _upgraded(Snapshot(cls._KIND, settings, state))
        buffer = cls._from_settings({**from_json(stored.settings), **changes})
        buffer._load(stored.state, upgraded=True)
        return buffer

    @contextmanager
    def _stored_in(self, path: StrPath | Files | None) -> Iterator[Files | None]:
        """The files in which to build the contents, once `_settings` are complete. None is for memory."""
        yield None

    @contextmanager
    def _next_contents(self: Self, *, stays_empty: bool = False) -> Iterator[Self]:
        """An empty buffer of the same settings, whose contents this one takes if the block ends well."""
        other = self._from_settings(self._settings)
        yield other
        self._adopt(other)

    def _adopt(self, other: Buffer) -> None:
        contents = [getattr(other, name) for name in self._CONTENTS]
        with self._locked(), other._locked():
            # Ctrl-C could break into a loop, or into our own `__setattr__`.
            list(map(object.__setattr__, repeat(self), self._CONTENTS, contents))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other threads from changing the contents."""
        while True:
            ring = self._ring
            with ring:
                if ring is self._ring:  # or else it was replaced while this thread waited
                    yield
                    return

    @classmethod
    def _from_settings(cls: type[Self], settings: Mapping[str, Any]) -> Self:
        """An empty buffer. A user's subclass may take other arguments, so its `__init__` is not called."""
        buffer = cls.__new__(cls)
        ours: Any = next(base for base in cls.__mro__ if "_KIND" in vars(base))
        ours.__init__(buffer, **{"seed": 0, **settings})
        return buffer

    def _set_device(self, device: object, fields: Iterable[Field]) -> None:
        self._device = None if device is None else as_device("device", device)
        self._settings["device"] = None if device is None else str(self._device)
        for field in fields if device is not None else ():
            if field.dtype.kind not in "biufc" or field.dtype.char in "gG":
                raise TypeError(
                    f"With a device, {field.name} must have a dtype of torch's, got {field.dtype}."
                )

    def _to_device(self, arrays: list[NDArray[Any]]) -> list[Any]:
        device = self._device
        return arrays if device is None else to_tensors(arrays, device)


def _upgraded(stored: Snapshot) -> Snapshot:
    """`stored` in the current format, without its entry "version"."""
    version = checkpoint.FORMAT.check("state", StateReader(stored.state).count("version"))
    state = {key: value for key, value in stored.state.items() if key != "version"}
    return checkpoint.FORMAT.upgrade(stored._replace(state=state), version)


def _copy_state(state: State, verify: Callable[[], None]) -> State:
    copy = {key: _copy(key, v) if isinstance(v, np.ndarray) else v for key, v in state.items()}
    verify()
    return copy


def _copy(key: str, array: NDArray[Any]) -> NDArray[Any]:
    copy = np.empty(array.shape, array.dtype)
    copy_rows(copy, array, slice, key)
    return copy


def to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v.to_json() if isinstance(v, Leaf | Group) else v for name, v in settings.items()}


def from_json(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: _spaces.from_json(v) if isinstance(v, dict) else v for name, v in stored.items()}
    if settings.get("device") is not None:
        try:
            as_device("device", settings["device"])
        except ValueError:
            warnings.warn(f"Device {settings['device']!r} is not available; using the CPU.", stacklevel=4)
            settings["device"] = "cpu"
    return settings


def _unpickle(cls: type[Self], settings: Mapping[str, Any], state: State) -> Self:
    """Stored pickles name this function, so it keeps its name and its place."""
    return cls._from_stored(settings, state, {})
