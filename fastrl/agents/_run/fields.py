"""Settings as dataclasses in which one line gives a field's default, check and help."""

from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from functools import partial
from typing import Any, ClassVar

from fastrl._core.checks import as_choice, as_int, as_real

Check = Callable[[str, Any], Any]

count = partial(as_int, low=1)
fraction = partial(as_real, low=0, high=1)
non_negative = partial(as_real, low=0)


class Default(int):
    """The default of a setting that a run may adapt, unless the user gave it."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What a `Run` knows of settings. `_length` names the field that says how long the run is."""

    algorithm: ClassVar[str]
    _length: ClassVar[str]

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if not self._left_to_the_run(each, value):
                object.__setattr__(self, each.name, each.metadata["check"](each.name, value))

    def _left_to_the_run(self, setting: Field[Any], value: object) -> bool:
        """Such a value is one of ours, and keeps its type."""
        return isinstance(value, Default) and isinstance(setting.default, Default)


def positive(name: str, value: object) -> float:
    number = as_real(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be above 0, got {number:g}.")
    return number


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def setting(default: Any, check: Check, text: str) -> Any:
    return field(default=default, metadata={"check": check, "help": text})


def choice(choices: tuple[str, ...], text: str) -> Any:
    """One of `choices`, by default the first."""
    return setting(choices[0], partial(as_choice, choices=choices), f"{text}: {', '.join(choices)}.")


def inherited(parent: type[RunSettings], name: str, default: Any) -> Any:
    """A setting of `parent` with another default."""
    return field(default=default, metadata=parent.__dataclass_fields__[name].metadata)
