"""The results of a saved benchmark run. Each gives its cells for a table, and its targets."""

from dataclasses import dataclass, field
from typing import Any

from fastrl._bench.rows import HELD_TO_AVX2, LIMIT, Figure, Growth, Race, Target
from fastrl._bench.units import duration, number, times


@dataclass
class Timing:
    """The contestants of one race, from one run.

    Attributes:
        simd: The level that fastrl ran at.
        seconds: For an item. For a contestant that took turns with fastrl, fastrl's times their ratio.
        noise: Of each such ratio, as a share of it.
    """

    row: Race
    simd: str
    seconds: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    columns = ("Work", "fastrl", "Compared with (fastrl's speed-up)")

    @property
    def value(self) -> float:
        return self.seconds["fastrl"]

    @property
    def others(self) -> dict[str, float]:
        """The seconds of each peer, and of each other call of fastrl's that the row names, fastest first."""
        others = {
            who: time for who, time in self.seconds.items() if who not in ("fastrl", HELD_TO_AVX2, LIMIT)
        }
        others |= {f"{who}†": time for who, time in self.row.recorded.items()}
        return dict(sorted(others.items(), key=lambda item: item[1]))

    @property
    def peers(self) -> dict[str, float]:
        return {who: time for who, time in self.others.items() if not who.startswith("fastrl")}

    @property
    def share_of_limit(self) -> float | None:
        return self.seconds[LIMIT] / self.value if LIMIT in self.seconds else None

    def ratio(self, who: str = "fastrl") -> float:
        return min(self.peers.values()) / self.seconds[who]

    def cells(self) -> list[str]:
        others = (
            f"{who} {duration(time)} (**{times(time / self.value)}**)" for who, time in self.others.items()
        )
        return [self.row.work, duration(self.value), ", ".join(others)]

    def targets(self) -> dict[str, bool]:
        """Whether each target was met, by its description."""
        others, met = self.others, {}
        aims: list[tuple[Target, str, float]] = [
            (target, f" {who}", others[who]) for who, target in self.row.peer_targets.items() if who in others
        ]
        if self.row.target and self.peers:
            aims.append((self.row.target, "", min(self.peers.values())))
        for target, against, seconds in aims:
            wide, narrow = (target, target) if isinstance(target, int | float) else target
            factor = wide if self.simd == "avx512" else narrow
            met[f"{factor:g}x{against}"] = seconds / self.value >= factor
            if HELD_TO_AVX2 in self.seconds:
                met[f"{narrow:g}x{against} at AVX2"] = seconds / self.seconds[HELD_TO_AVX2] >= narrow
        return met


@dataclass
class Reading:
    """One figure, from one run."""

    row: Figure
    value: float
    columns = ("Measure", "Value")

    def cells(self) -> list[str]:
        space = "" if self.row.unit.startswith(("x", "%")) else " "
        return [self.row.work, f"{number(self.value)}{space}{self.row.unit}"]

    def targets(self) -> dict[str, bool]:
        row, targets = self.row, {}
        if row.at_most is not None:
            targets[f"at most {row.at_most:g}"] = self.value <= row.at_most
        if row.at_least is not None:
            targets[f"at least {row.at_least:g}"] = self.value >= row.at_least
        return targets


@dataclass
class Scaling:
    """The seconds and the extra bytes of one call, at its usual size and at ten times that."""

    row: Growth
    usual: tuple[float, float]
    tenfold: tuple[float, float]
    columns = ("Call, at its usual size", "Time at 10x the size", "Growth in time", "Extra MB at 1x and 10x")

    @property
    def value(self) -> float:
        return self.tenfold[0]

    @property
    def growth(self) -> float:
        return self.tenfold[0] / self.usual[0]

    def cells(self) -> list[str]:
        memory = " and ".join(f"{nbytes / 1e6:,.1f}" for _, nbytes in (self.usual, self.tenfold))
        return [self.row.work, duration(self.value), times(self.growth), memory]

    def targets(self) -> dict[str, bool]:
        """Twice the growth of the work, since larger data leave the caches."""
        return {f"at most {2 * self.row.needed:g}x": self.growth <= 2 * self.row.needed}


Result = Timing | Reading | Scaling


def results_of(run: dict[str, Any]) -> dict[str, Result]:
    """By the row's work. `run` is what pytest-benchmark saves."""
    results: dict[str, Any] = {}
    for entry in run["benchmarks"]:
        info = entry["extra_info"]
        if "figure" in info:
            results[info["figure"]["work"]] = Reading(Figure(**info["figure"]), info["value"])
        elif "growth" in info:
            results[info["growth"]["work"]] = Scaling(Growth(**info["growth"]), *info["sizes"])
        elif "race" in info:
            row, who = Race(**info["race"]), info["who"]
            timing = results.setdefault(row.work, Timing(row, run["machine_info"]["fastrl"]["simd"]))
            if "ratio" in info:
                timing.seconds[who], timing.noise[who] = timing.value * info["ratio"], info["noise"]
            else:
                timing.seconds[who] = entry["stats"]["median"] / info["items"]
    return {work: r for work, r in results.items() if not isinstance(r, Timing) or "fastrl" in r.seconds}
