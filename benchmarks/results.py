"""The results of a saved benchmark run. Each gives its cells for a table, and its targets."""

from dataclasses import dataclass, field

from benchmarks.pages import duration, number, times
from benchmarks.rows import HELD_TO_AVX2, Figure, Growth, Race


@dataclass
class Timing:
    """The contestants of one race, from one run."""

    row: Race
    seconds: dict[str, float] = field(default_factory=dict)
    columns = ("Work", "fastrl", "Compared with (fastrl's speed-up)")

    @property
    def value(self):
        return self.seconds["fastrl"]

    @property
    def peers(self):
        """The seconds of each, fastest first."""
        peers = {who: time for who, time in self.seconds.items() if who not in ("fastrl", HELD_TO_AVX2)}
        peers |= {f"{who}†": time for who, time in self.row.recorded.items()}
        return dict(sorted(peers.items(), key=lambda item: item[1]))

    def ratio(self, who="fastrl"):
        return min(self.peers.values()) / self.seconds[who]

    def cells(self):
        peers = (
            f"{who} {duration(time)} (**{times(time / self.value)}**)" for who, time in self.peers.items()
        )
        return [self.row.work, duration(self.value), ", ".join(peers)]

    def targets(self):
        """Whether each target was met, by its description."""
        targets = {
            f"{target:g}x {peer}": self.peers[peer] / self.value >= target
            for peer, target in self.row.peer_targets.items()
            if peer in self.peers
        }
        if self.row.target and self.peers:
            targets[f"{self.row.target:g}x"] = self.ratio() >= self.row.target
        return targets


@dataclass
class Reading:
    """One figure, from one run."""

    row: Figure
    value: float
    columns = ("Measure", "Value")

    def cells(self):
        space = "" if self.row.unit.startswith(("x", "%")) else " "
        return [self.row.work, f"{number(self.value)}{space}{self.row.unit}"]

    def targets(self):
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
    def value(self):
        return self.tenfold[0]

    @property
    def growth(self):
        return self.tenfold[0] / self.usual[0]

    def cells(self):
        memory = " and ".join(f"{nbytes / 1e6:,.1f}" for _, nbytes in (self.usual, self.tenfold))
        return [self.row.work, duration(self.value), times(self.growth), memory]

    def targets(self):
        """Twice the growth of the work, since larger data leave the caches."""
        return {f"at most {2 * self.row.needed:g}x": self.growth <= 2 * self.row.needed}


def results_of(run):
    results = {}
    for entry in run["benchmarks"]:
        info = entry["extra_info"]
        if "figure" in info:
            results[info["figure"]["work"]] = Reading(Figure(**info["figure"]), info["value"])
        elif "growth" in info:
            results[info["growth"]["work"]] = Scaling(Growth(**info["growth"]), *info["sizes"])
        elif "race" in info:
            timing = results.setdefault(info["race"]["work"], Timing(Race(**info["race"])))
            timing.seconds[info["who"]] = entry["stats"]["median"] / info["items"]
    return {work: r for work, r in results.items() if not isinstance(r, Timing) or "fastrl" in r.seconds}


def best_of(runs):
    """The results of repeated runs: every contestant's best time, and the last run's other figures."""
    results = results_of(runs[-1])
    for run in runs[:-1]:
        for work, earlier in results_of(run).items():
            result = results.get(work)
            if isinstance(result, Timing):
                result.seconds = {
                    who: min(t, earlier.seconds.get(who, t)) for who, t in result.seconds.items()
                }
            elif isinstance(result, Scaling):
                result.usual = min(result.usual, earlier.usual)
                result.tenfold = min(result.tenfold, earlier.tenfold)
    return results
