"""The bar chart of the headline rows: how many times faster fastrl is than the fastest peer."""

from matplotlib.figure import Figure

from fastrl._bench.results import Timing
from fastrl._bench.rows import SECTIONS
from fastrl._bench.units import times


def draw_headlines(results, path):
    races = [
        race for race in results.values() if isinstance(race, Timing) and race.row.headline and race.peers
    ]
    races.sort(key=lambda race: SECTIONS.index(race.row.section))
    ratios = [race.ratio() for race in races]
    canvas = Figure(figsize=(8, 0.7 + 0.27 * len(races)), layout="constrained")
    axes = canvas.subplots()
    axes.barh([race.row.headline for race in races], ratios, color="#2a7ab0", log=True)
    for y, (race, ratio) in enumerate(zip(races, ratios, strict=True)):
        axes.text(1.08 * ratio, y, f"{times(ratio)} {next(iter(race.peers))}", va="center", fontsize=9)
    axes.set_xlim(min(1, *ratios), 4 * max(ratios))
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times faster, on one thread")
    canvas.savefig(path, dpi=100)
