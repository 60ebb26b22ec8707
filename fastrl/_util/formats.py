"""Versions of stored formats, and the steps that bring an older one up to date."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Content = TypeVar("Content")


@dataclass(frozen=True)
class Format(Generic[Content]):
    """A stored format. To change it, append an upgrade: that raises the version that is written.

    Attributes:
        upgrades: The first turns the content of version 1 into that of version 2, and so on.
    """

    name: str
    upgrades: Sequence[Callable[[Content], Content]] = ()

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def check(self, subject: str, version: object) -> int:
        """Refuse a version that this release cannot read. `subject` is what the message calls the file."""
        if type(version) is not int or not 1 <= version <= self.version:
            raise ValueError(
                f"{subject} has {self.name} format version {version!r:.20}; "
                f"this fastrl reads up to version {self.version}."
            )
        return version

    def upgrade(self, content: Content, version: int) -> Content:
        """What was stored under a checked `version`, as this release would have stored it."""
        for step in self.upgrades[version - 1 :]:
            content = step(content)
        return content
