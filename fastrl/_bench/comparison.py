"""Whether rows have lost speed since a saved run.

Seconds say little across runs, so a row's speed is its ratio to a peer that took turns with it. That leaves
the luck of a process, such as where its arrays lie, so a row that looks slower is timed again in new ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

from fastrl._bench.results import Timing
from fastrl._bench.rows import BASELINE
from fastrl._bench.summary import Machine, Row, name_of

TOLERANCE = 1.35  # a busy neighbour on the same core can move a ratio by a quarter, in every process
RETRIES = 3
_LABELS = {"cpu": "CPU", "simd": "SIMD level", "python": "Python", "numpy": "NumPy"}


@dataclass(frozen=True)
class Change:
    """`factor` is fastrl's time now over the saved one, each measured in the time of `peer`."""

    peer: str
    factor: float
    noise: float

    @classmethod
    def of(cls, saved: Row, now: Timing) -> "Change | None":
        """By the saved row's own peer, if that is installed here, and otherwise by NumPy."""
        for peer, ratio in (saved.peer, saved.ratio), (BASELINE, saved.baseline_ratio):
            if ratio and peer in now.noise:
                return cls(peer, ratio * now.value / now.seconds[peer], max(saved.noise, now.noise[peer]))
        return None

    @property
    def slower(self) -> bool:
        return self.factor > TOLERANCE * (1 + self.noise)


def compare(
    saved: list[Row], timings: dict[str, Timing], time_again: Callable[[dict[str, str]], dict[str, Timing]]
) -> dict[str, Change]:
    """The change of each row that both runs have, by name. Of a row's several, the most favourable.

    `time_again` takes the peer for each row's work, and gives the new timings of those rows.
    """
    before = {name_of(row.name): row for row in saved}

    def changes_in(timings: dict[str, Timing]) -> dict[str, Change]:
        shared = {work: before[name_of(work)] for work in timings if name_of(work) in before}
        return {work: change for work, row in shared.items() if (change := Change.of(row, timings[work]))}

    changes = changes_in(timings)
    for _ in range(RETRIES):
        if suspects := {work: change.peer for work, change in changes.items() if change.slower}:
            for work, change in changes_in(time_again(suspects)).items():
                changes[work] = min(changes[work], change, key=lambda each: each.factor)
    return {name_of(work): change for work, change in changes.items()}


def differences(saved: Machine, now: Machine) -> list[str]:
    """What else than fastrl's code may have moved the ratios."""
    pairs = {field.name: (getattr(saved, field.name), getattr(now, field.name)) for field in fields(Machine)}
    return [
        f"another {_LABELS.get(name, name)}: {then}, where this run has {here}"
        for name, (then, here) in pairs.items()
        if then != here and name != "fastrl"
    ]
