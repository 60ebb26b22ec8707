"""Bar charts of how many times faster fastrl is than the fastest peer."""

from matplotlib.figure import Figure

from benchmarks.tables import Timing, times

# The README's chart: how a row's work begins, and a shorter name for it.
HEADLINES = {
    "DQN on CartPole, whole run, native": "DQN on CartPole, whole run",
    "PPO on CartPole, whole run, native": "PPO on CartPole, whole run",
    "Add a row, from arrays": "Add a row to a buffer",
    "Sample 256 rows": "Sample 256 rows of 1M",
    "Prioritized": "Prioritized sample and update",
    "GAE, 128": "GAE, 128 × 64",
    "DTW, all pairs of 128 of 100 × 2 float64, squared": "DTW, all pairs, squared cost",
    "64 native CartPoles": "Step 64 CartPoles",
    "A traversal of Leduc": "Deep CFR traversal, Leduc",
}


def draw_targets(results, path):
    """Every race that has a target."""
    races = [r for r in results.values() if isinstance(r, Timing) and r.row.target and r.peers]
    canvas, axes = bars({r.row.work.replace("`", ""): r for r in races}, width=11, marked=True)
    for bar, race in zip(axes.patches, races, strict=True):
        if race.ratio() < race.row.target:
            bar.set_color("#d9822b")
    axes.scatter([r.row.target for r in races], range(len(races)), marker="|", s=150, color="black")
    axes.set_xlabel("times faster than the fastest peer (black: target; orange: missed; *: another run)")
    canvas.savefig(path, dpi=100)


def draw_headlines(results, path):
    races = {
        name: r for start, name in HEADLINES.items() for r in results.values() if r.row.work.startswith(start)
    }
    canvas, axes = bars(races, width=8)
    axes.set_xlabel("times faster, on one thread")
    canvas.savefig(path, dpi=100)


def bars(races, width, marked=False):
    """With `marked`, the labels leave room for marks at the targets."""
    canvas = Figure(figsize=(width, 0.7 + 0.27 * len(races)), layout="constrained")
    axes = canvas.subplots()
    ratios = [race.ratio() for race in races.values()]
    ends = [max(race.ratio(), race.row.target if marked else 0) for race in races.values()]
    axes.barh(list(races), ratios, color="#2a7ab0", log=True)
    for y, (race, end) in enumerate(zip(races.values(), ends, strict=True)):
        peer = next(iter(race.peers)).replace(" (another run)", "*")
        axes.text(1.08 * end, y, f"{times(race.ratio())} {peer}", va="center", fontsize=9)
    axes.set_xlim(min(1, *ratios), 4 * max(ends))
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    return canvas, axes
