"""What the rest of the package may use of a buffer beyond its public methods."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import ArrayLike, NDArray

from fastrl._core.buffers.layout import Layout
from fastrl.buffers.base import Buffer
from fastrl.buffers.state import State


class Table(Protocol):
    """A buffer's rows by slot, for a caller that chooses them itself.

    Slots [0, size) are filled, and a FIFO buffer writes slot `ptr` next. `with table:` makes other threads'
    writes wait. Loading or clearing the buffer may replace its table.
    """

    @property
    def size(self) -> int: ...
    @property
    def ptr(self) -> int: ...
    @property
    def batch_layout(self) -> Layout:
        """The fields of `take`, and the bytes of one row of them."""

    @property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        """A writable view of each stored field, over all slots. Shared observations are frame indices."""

    def take(self, slots: ArrayLike, until: str | None = None) -> list[NDArray[Any]]:
        """A copy of these slots: an array for each field, or for those before the one named `until`."""

    def __enter__(self) -> None: ...
    def __exit__(self, *_error: object) -> None: ...


def table_of(buffer: Buffer) -> Table:
    return buffer._ring


def state_views(buffer: Buffer) -> State:
    """As `state_dict()`, but with views, which change as the buffer does."""
    return buffer._versioned_state()


def with_extra_field(buffer: Buffer, name: str, values: NDArray[Any]) -> Buffer:
    """A copy of a replay buffer, with one more extra field that has these values, in slot order."""
    extras = {**buffer._settings["extra_fields"].parts, name: (values.shape[1:], values.dtype)}
    copy = buffer._from_settings({**buffer._settings, "extra_fields": extras})
    copy._load(buffer._versioned_state() | {f"rows.{name}": values})
    return copy


def restore(buffer: Buffer, state: Mapping[str, Any]) -> None:
    """As `load_state_dict()`, but in place. The buffer must be new, and is of no use after an error."""
    buffer._load(state)
