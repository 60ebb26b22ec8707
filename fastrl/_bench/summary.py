"""A run as `fastrl bench` prints and saves it."""

import json
import sys
from dataclasses import asdict, dataclass, fields
from typing import Any

from fastrl._bench.results import Timing
from fastrl._bench.rows import BASELINE
from fastrl._bench.run import Run
from fastrl._util.formats import Format
from fastrl._util.text import printable, read_text

FORMAT: Format[dict[str, Any]] = Format("benchmark")
_KIND = "fastrl bench"


@dataclass(frozen=True)
class Machine:
    cpu: str
    simd: str
    python: str
    numpy: str
    fastrl: str
    compiler: str


@dataclass(frozen=True)
class Row:
    """fastrl's time for one call, beside the fastest peer.

    Attributes:
        ratio: The peer's time over fastrl's.
        noise: How far off that may be, as a share of it.
        baseline_ratio: NumPy's time over fastrl's.
        share_of_limit: The time of the machine's limit over fastrl's, if the row has one.
    """

    name: str
    seconds: float
    peer: str
    ratio: float
    noise: float
    baseline_ratio: float | None
    share_of_limit: float | None

    @classmethod
    def of(cls, timing: Timing) -> "Row":
        ratios = {who: seconds / timing.value for who, seconds in timing.peers.items()}
        peer = next(iter(ratios))
        name, noise = name_of(timing.row.work), timing.noise[peer]
        return cls(name, timing.value, peer, ratios[peer], noise, ratios.get(BASELINE), timing.share_of_limit)


@dataclass(frozen=True)
class Summary:
    machine: Machine
    rows: list[Row]

    @classmethod
    def of(cls, run: Run) -> "Summary":
        ours = {
            name: run.machine["fastrl"][name] for name in ("simd", "python", "numpy", "fastrl", "compiler")
        }
        cpu = run.machine["cpu"]
        model = f" (family {cpu['family']}, model {cpu['model']})" if {"family", "model"} <= set(cpu) else ""
        machine = Machine((cpu.get("brand_raw") or run.machine["machine"]) + model, **ours)
        return cls(machine, [*map(Row.of, run.timings.values())])

    def as_json(self) -> dict[str, Any]:
        return {"format": _KIND, "version": FORMAT.version, **asdict(self)}

    @classmethod
    def read(cls, path: str) -> "Summary":
        text, shown = read_text(path, max_bytes=1 << 22), printable(path)
        refusal = f"{shown}: expected a file that `fastrl bench --save` wrote"
        try:
            content = json.loads(text)
        except (RecursionError, ValueError) as error:
            raise ValueError(f"{refusal}, got text that is not JSON ({error}).") from None
        if not isinstance(content, dict) or content.get("format") != _KIND:
            raise ValueError(f'{refusal}, got JSON without "format": "{_KIND}".')
        content = FORMAT.upgrade(content, FORMAT.check(shown, content.get("version")))
        machine = _checked(Machine, content.get("machine"), f"{refusal}, but the machine")
        if not isinstance(rows := content.get("rows"), list):
            raise ValueError(f"{refusal}, but it has no list of rows.")
        return cls(machine, [_checked(Row, row, f"{refusal}, but row {n}") for n, row in enumerate(rows, 1)])


def name_of(work: str) -> str:
    """Without the Markdown that the manual shows, and with plain spaces."""
    return " ".join(work.replace("`", "").split())


def _checked(kind: Any, values: object, subject: str) -> Any:
    """The dataclass `kind` from a JSON object, whose other keys are ignored."""
    if not isinstance(values, dict):
        raise ValueError(f"{subject} is no object.")
    for field in fields(kind):
        value = values.get(field.name)
        if field.type is str:
            expected, valid = "text", isinstance(value, str)
        elif value is None:
            expected, valid = "a number", field.type is not float
        else:
            least = 0 if field.name == "noise" else sys.float_info.min
            expected = "a positive number"
            valid = type(value) in (int, float) and least <= value <= sys.float_info.max
        if not valid:
            raise ValueError(f"{subject} must have {expected} as {field.name}, got {value!a:.40}.")
    return kind(**{field.name: values.get(field.name) for field in fields(kind)})
