"""The worker's side of a group: the environments that one worker holds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from fastrl.parallel._workers.errors import EnvError
from fastrl.parallel._workers.pickling import dumps


class Shard:
    """Environments `first`, `first + 1` and so on. A request names one of this object's methods."""

    def __init__(self, factories: Sequence[Callable[[], Any]], first: int) -> None:
        self.first = first
        self.envs: list[Any] = []
        made = set()
        for index, factory in enumerate(factories, first):
            try:
                env = factory()
                if id(env) in made:
                    raise ValueError("Each factory must make a new object, but this one was made before.")
            except BaseException as error:
                with suppress(EnvError):
                    self.close()
                raise EnvError(index) from error
            self.envs.append(env)
            made.add(id(env))

    def __call__(self, method: str, *args: Any) -> Any:
        return getattr(self, method)(*args)

    def call(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[bytes]:
        """Pickles each result by itself, so that a pickling error is traced to its environment."""
        results = []
        for index, (env, args) in enumerate(zip(self.envs, arguments, strict=True), self.first):
            try:
                results.append(dumps(function(env, *args)))
            except BaseException as error:
                raise EnvError(index) from error
        return results

    def close(self) -> None:
        """Close every environment that can be closed, and then raise the first error."""
        errors = []
        for index, env in enumerate(self.envs, self.first):
            try:
                if hasattr(env, "close"):
                    env.close()
            except Exception as error:
                errors.append((index, error))
        if errors:
            raise EnvError(errors[0][0]) from errors[0][1]
