"""Reading a settings.json, which a run wrote or a user typed. Nothing that it names is imported."""

import difflib
import json
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from fastrl._core.checks import as_choice, as_int, as_text, describe, is_iterable
from fastrl._util.text import printable, read_text
from fastrl.agents._algorithms import ALGORITHMS
from fastrl.agents._run.folder import FORMAT, SETTINGS

MAX_SEEDS = 10_000
_MAX_BYTES = 64 << 20
_KEYS = ("version", "fastrl", "algorithm", "env", "env_kwargs", "wrappers", "learner", "unrecorded", "seeds")


class NotAnAgentError(ValueError):
    """The run is one of Deep CFR."""


@dataclass(frozen=True)
class Config:
    """What a settings.json says.

    Attributes:
        settings: Those that it names, each checked by itself.
        unrecorded: The arguments of `train` that the run had and the file could not hold.
        seeds: Of a folder of seeds; None for a single run.
    """

    path: Path
    algorithm: str
    env: str | None
    env_kwargs: dict[str, Any]
    wrappers: list[str]
    settings: dict[str, Any]
    unrecorded: list[str]
    seeds: list[int] | None

    def all_settings(self) -> dict[str, Any]:
        """With the defaults of any that were added since."""
        return {
            each.name: each.default for each in fields(ALGORITHMS[self.algorithm].settings)
        } | self.settings

    def trusted_env(self, how: str) -> str:
        """The id, unless it would import a module. `how` is the way in which the user can name one."""
        name = printable(str(self.path))
        if self.env is None:
            raise ValueError(f"{name} names no environment. Name one {how}.")
        if "env" in self.unrecorded:
            raise ValueError(
                f"{name} is of a run in an environment object, {printable(self.env):.200}, which no id "
                f"is known to make again. Name an id {how}."
            )
        if ":" in self.env:
            raise ValueError(
                f"{name} has the environment {printable(shlex.quote(self.env)):.200}, and no module is "
                f"imported unless you name it. If you trust it, name the environment {how}."
            )
        return self.env


def read_config(path: Path, algorithm: str | None = None) -> Config:
    """From the file, or from the one in a run's folder. It must be for `algorithm`, if that is given."""
    if path.is_dir():
        if not (path / SETTINGS).exists():
            raise FileNotFoundError(
                f"{printable(str(path))}: this folder holds no run: it has no {SETTINGS}."
            )
        path /= SETTINGS
    content = read_json(path)
    if content.get("algorithm") == "cfr":
        raise NotAnAgentError(f"{printable(str(path))}: expected a run of fastrl train, got one of Deep CFR.")
    try:
        return _config(path, content, algorithm)
    except (TypeError, ValueError) as error:
        raise ValueError(printable(f"{path}: {error}")) from None


def read_json(path: Path) -> dict[str, Any]:
    text, name = read_text(path, max_bytes=_MAX_BYTES), printable(str(path))
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{name}: line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}."
        ) from None
    except (RecursionError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{name}: expected a JSON object, got {describe(content)}.")
    return content


def as_seeds(seeds: object) -> list[int]:
    if isinstance(seeds, str | bytes | Mapping) or not is_iterable(seeds):
        raise TypeError(f"seeds must be a number of seeds or a list of them, got {describe(seeds)}.")
    given = islice(seeds, MAX_SEEDS + 1)
    numbers = [as_int("each of seeds", seed) for seed in given]
    if not 1 <= len(numbers) <= MAX_SEEDS:
        raise ValueError(f"seeds must be from 1 to {MAX_SEEDS:,} seeds, got {'more' if numbers else 'none'}.")
    if repeated := _repeated(numbers):
        raise ValueError(f"seeds must differ from each other, got {repeated[0]} more than once.")
    return numbers


def _config(path: Path, content: dict[str, Any], expected: str | None) -> Config:
    content = FORMAT.upgrade(content, FORMAT.check("it", content.get("version", FORMAT.version)))
    algorithm = as_choice("algorithm", content.get("algorithm", expected), ALGORITHMS)
    if expected not in (None, algorithm):
        raise ValueError(f"these are settings for the algorithm {algorithm}, not for {expected}.")
    checks = {each.name: each.metadata["check"] for each in fields(ALGORITHMS[algorithm].settings)}
    if misplaced := [key for key in content if key in checks and key not in _KEYS]:
        raise ValueError(f'{misplaced[0]!r} belongs in the object under "settings".')
    _check_keys("key", content, (*_KEYS, "settings"))
    settings = _entry(content, "settings", dict)
    _check_keys(f"{algorithm} setting", settings, checks)
    env, seeds = content.get("env"), content.get("seeds")
    return Config(
        path,
        algorithm,
        None if env is None else as_text("env", env),
        _entry(content, "env_kwargs", dict),
        [as_text("each of wrappers", name) for name in _entry(content, "wrappers", list)],
        {name: checks[name](name, _whole(value)) for name, value in settings.items()},
        [as_text("each of unrecorded", name) for name in _entry(content, "unrecorded", list)],
        None if seeds is None else as_seeds(_entry(content, "seeds", list)),
    )


def _entry(content: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := content.get(key, kind()), kind):
        raise ValueError(f"{key} must be {'an object' if kind is dict else 'a list'}, got {describe(value)}.")
    return value


def _whole(value: object) -> object:
    """People write a million steps as 1e6. A setting that is a real number takes an integer too."""
    if isinstance(value, list):
        return [_whole(item) if isinstance(item, float) else item for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _check_keys(what: str, keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key[:100].strip().lower(), known, 1)
            raise ValueError(
                f"unknown {what} {key!r:.100}." + (f" Did you mean {close[0]!r}?" if close else "")
            )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := _repeated(key for key, _ in pairs):
        raise ValueError(f"the key {repeated[0]!r:.100} appears twice. Keep one.")
    return dict(pairs)


def _repeated(items: Iterable[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]
