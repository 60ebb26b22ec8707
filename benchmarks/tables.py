"""The results of a saved benchmark run, and their Markdown tables."""

from dataclasses import dataclass, field

from benchmarks.rows import Figure, Growth, Race


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{number(seconds / scale)} {unit}"
    return f"{number(seconds / 1e-9)} ns"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def times(ratio):
    return f"{number(ratio)}x" if ratio else ""


def verdict(target, met):
    return f"{target}, met" if met else f"{target}, **missed**"


@dataclass
class Timing:
    """The contestants of one race, from one run."""

    row: Race
    seconds: dict[str, float] = field(default_factory=dict)
    columns = ("Work", "fastrl", "Peers", "Ratio", "Target")

    @property
    def value(self):
        return self.seconds["fastrl"]

    @property
    def peers(self):
        peers = {who: time for who, time in self.seconds.items() if not who.startswith("fastrl")}
        peers |= {f"{who} (another run)": time for who, time in self.row.recorded.items()}
        return dict(sorted(peers.items(), key=lambda item: item[1]))

    def ratio(self, who="fastrl"):
        return min(self.peers.values()) / self.seconds[who] if self.peers and who in self.seconds else None

    def cells(self):
        row, targets = self.row, []
        if row.target and self.peers:
            targets.append(verdict(f"{row.target:g}x", self.ratio() >= row.target))
        for peer, target in row.peer_targets.items():
            if peer in self.peers:
                ratio = self.peers[peer] / self.value
                targets.append(verdict(f"{target:g}x {peer} ({number(ratio)}x)", ratio >= target))
        peers = ", ".join(f"{who} {duration(time)}" for who, time in self.peers.items())
        return [row.work, duration(self.value), peers, times(self.ratio()), "; ".join(targets)]


@dataclass
class Reading:
    """One figure, from one run."""

    row: Figure
    value: float
    columns = ("Figure", "Measured", "Target")

    def cells(self):
        row, targets = self.row, []
        if row.at_most is not None:
            targets.append(verdict(f"at most {row.at_most:g}", self.value <= row.at_most))
        if row.at_least is not None:
            targets.append(verdict(f"at least {row.at_least:g}", self.value >= row.at_least))
        return [row.work, f"{number(self.value)} {row.unit}", "; ".join(targets)]


@dataclass
class Scaling:
    """The seconds and the extra bytes of one call, at its usual size and at ten times that."""

    row: Growth
    usual: tuple[float, float]
    tenfold: tuple[float, float]
    columns = ("Call, at its usual size", "Time", "At ten times", "Growth", "Extra memory, MB", "Target")

    @property
    def value(self):
        return self.tenfold[0]

    def cells(self):
        growth, bound = self.tenfold[0] / self.usual[0], 2 * self.row.needed
        memory = " and ".join(f"{nbytes / 1e6:,.1f}" for _, nbytes in (self.usual, self.tenfold))
        target = verdict(f"at most {bound:g}x", growth <= bound)
        return [self.row.work, duration(self.usual[0]), duration(self.value), times(growth), memory, target]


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


def tables(results, earlier=None):
    """Markdown, by section. With `earlier`, a last column gives the change since then."""
    lines = []
    for section in dict.fromkeys(result.row.section for result in results.values()):
        lines += [f"### {section}", ""]
        for kind in (Timing, Reading, Scaling):
            chosen = [r for r in results.values() if r.row.section == section and isinstance(r, kind)]
            rows = [list(kind.columns), ["---"] * len(kind.columns), *(r.cells() for r in chosen)]
            if earlier is not None:
                changes = [change(r, earlier.get(r.row.work)) for r in chosen]
                rows = [[*row, cell] for row, cell in zip(rows, ["Change", "---", *changes], strict=True)]
            if chosen:
                lines += [markdown(rows), ""]
    return "\n".join(lines)


def avx512_table(results):
    """The races that were also run with the kernels held to AVX2, or None if the CPU has no AVX-512."""
    both = [r for r in results.values() if isinstance(r, Timing) and "fastrl-avx2" in r.seconds]
    rows = [["Work", "With AVX-512", "Ratio", "Held to AVX2", "Target"], ["---"] * 5]
    for race in both:
        work, seconds, _, ratio, target = race.cells()
        rows.append([work, seconds, ratio, times(race.ratio("fastrl-avx2")), target])
    return markdown(rows) if both else None


def markdown(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def change(now, before):
    return f"{now.value / before.value - 1:+.0%}" if before and before.value else "new"
