"""The worker's side of a group: the members that one worker holds."""

from collections.abc import Callable, Sequence
from typing import Any

from fastrl.parallel._workers.errors import MemberError
from fastrl.parallel._workers.pickling import dumps


class Shard:
    """Members `first`, `first + 1` and so on. A request names one of this object's methods."""

    def __init__(self, factories: Sequence[Callable[[], Any]], first: int) -> None:
        self.first = first
        self.members: list[Any] = []
        for index, factory in enumerate(factories, first):
            try:
                member = factory()
                if any(member is other for other in self.members):
                    raise ValueError("Each factory must make a new object, but this one was made before.")
            except BaseException as error:
                raise MemberError(index) from error
            self.members.append(member)

    def __call__(self, method: str, *args: Any) -> Any:
        return getattr(self, method)(*args)

    def each(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[bytes]:
        """Pickles each result by itself, so that one that cannot travel is traced to its member."""
        results = []
        for index, (member, args) in enumerate(zip(self.members, arguments, strict=True), self.first):
            try:
                results.append(dumps(function(member, *args)))
            except BaseException as error:
                raise MemberError(index) from error
        return results

    def close(self) -> None:
        """Close every member that can be closed, and then raise the first error."""
        errors = []
        for index, member in enumerate(self.members, self.first):
            try:
                if hasattr(member, "close"):
                    member.close()
            except Exception as error:
                errors.append((index, error))
        if errors:
            raise MemberError(errors[0][0]) from errors[0][1]
