from collections.abc import Iterable

from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring

@disjoint_base
class Frames:
    @property
    def ring(self) -> Ring: ...
    @property
    def used(self) -> int: ...
    def __new__(cls, fields: Iterable[Field], expected: int, spare: int, what: str) -> Self: ...
