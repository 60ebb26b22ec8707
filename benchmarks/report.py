"""Turns saved benchmark runs into the table and chart of docs/performance.md.

Prints the newest run beside the one before it. With --write, the page gets the newest measurement of every
row that has one.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.rows import Figure, Race

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".png")
START, END = "<!-- results: written by make bench -->", "<!-- end of results -->"


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{number(seconds / scale)} {unit}"
    return f"{number(seconds / 1e-9)} ns"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def verdict(target, met):
    return f"{target}, met" if met else f"{target}, **missed**"


@dataclass
class Timing:
    """The contestants of one race, from one run."""

    row: Race
    seconds: dict[str, float] = field(default_factory=dict)
    columns = ("Work", "fastrl", "Peers", "Ratio", "With AVX2", "Target")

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
        ratios = [f"{number(ratio)}x" if ratio else "" for ratio in (self.ratio(), self.ratio("fastrl-avx2"))]
        return [row.work, duration(self.value), peers, *ratios, "; ".join(targets)]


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


def results_of(run):
    results = {}
    for entry in run["benchmarks"]:
        info = entry["extra_info"]
        if "figure" in info:
            results[info["figure"]["work"]] = Reading(Figure(**info["figure"]), info["value"])
        elif "race" in info:
            timing = results.setdefault(info["race"]["work"], Timing(Race(**info["race"])))
            timing.seconds[info["who"]] = entry["stats"]["median"] / info["items"]
    return {work: r for work, r in results.items() if isinstance(r, Reading) or "fastrl" in r.seconds}


def tables(results, earlier=None):
    """Markdown, by section. With `earlier`, a last column gives the change since then."""
    lines = []
    for section in dict.fromkeys(result.row.section for result in results.values()):
        lines += [f"### {section}", ""]
        for kind in (Timing, Reading):
            chosen = [r for r in results.values() if r.row.section == section and isinstance(r, kind)]
            rows = [list(kind.columns), ["---"] * len(kind.columns), *(r.cells() for r in chosen)]
            if earlier is not None:
                changes = [change(r, earlier.get(r.row.work)) for r in chosen]
                rows = [[*row, cell] for row, cell in zip(rows, ["Change", "---", *changes], strict=True)]
            if chosen:
                lines += [*(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines)


def change(now, before):
    return f"{now.value / before.value - 1:+.0%}" if before and before.value else "new"


def machine(run):
    info = run["machine_info"]
    ours = info["fastrl"]
    cpu = info["cpu"]
    packages = ", ".join(f"{name} {version}" for name, version in info["packages"].items())
    return (
        f"{cpu.get('brand_raw', info['machine'])} (family {cpu.get('family')}, model {cpu.get('model')}), "
        f"{ours['cores']} cores, SIMD level {ours['simd']}, {info['system']}, {ours['compiler']}, "
        f"Python {info['python_version']}; {packages}. "
        f"The host withheld {run['stolen']:.0%} of the CPU time that the run asked for."
    )


def draw(results):
    from matplotlib.figure import Figure as Canvas

    races = [r for r in results.values() if isinstance(r, Timing) and r.row.target and r.peers]
    canvas = Canvas(figsize=(11, 1 + 0.28 * len(races)), layout="constrained")
    axes = canvas.subplots()
    colours = ["#2a7ab0" if r.ratio() >= r.row.target else "#d9822b" for r in races]
    bars = axes.barh([r.row.work for r in races], [r.ratio() for r in races], color=colours, log=True)
    axes.bar_label(bars, [f"{number(r.ratio())}x" for r in races], padding=8, fontsize=8)
    axes.scatter([r.row.target for r in races], range(len(races)), marker="|", s=150, color="black")
    axes.set_xlabel("times faster than the fastest peer (black: target; orange: missed)")
    axes.set_xlim(min(1, *(r.ratio() for r in races)), 2.5 * max(max(r.ratio(), r.row.target) for r in races))
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.tick_params(axis="y", labelsize=8)
    canvas.savefig(CHART, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite the page and its chart")
    write = parser.parse_args().write
    runs = [json.loads(path.read_text()) for path in sorted(ROOT.glob(".benchmarks/*/*.json"))]
    if not runs:
        parser.error("there is no saved run; make bench saves one")
    earlier = {work: result for run in runs[:-1] for work, result in results_of(run).items()}
    newest = results_of(runs[-1])
    print(tables(newest, earlier))
    if write:
        results = earlier | newest
        draw(results)
        before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
        chart = f"![Speed against the fastest peer]({CHART.name})"
        body = f"{START}\n\n{machine(runs[-1])}\n\n{chart}\n\n{tables(results)}\n{END}"
        PAGE.write_text(before + body + rest.partition(END)[2], encoding="utf-8")


if __name__ == "__main__":
    main()
