"""The published returns that the preset "tuned" is held to, and the record of each row's runs.

`python -m tests.quality.returns` makes the table and the picture in docs/tuned.md from those records.
They are kept in git because all rows together take hours, and one row can then be run again alone.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.pages import ROOT, table, write_part

FOLDER = Path(__file__).with_name("records")
PAGE = ROOT / "docs" / "tuned.md"


class Row(NamedTuple):
    """A run ends at an evaluation of `stop`. That is well above `published`, since it may have been luck."""

    algorithm: str
    env: str
    steps: int
    published: float
    source: str
    seeds: int
    stop: float | None = None
    episodes: int = 100
    first_seed: int = 1000  # tune on seeds below 100, and move on from any that you have learnt from

    def __str__(self):
        return f"{self.algorithm}-{self.env}"

    def runs(self):
        """Each seed's mean return, steps and learning curve; none if the row has not been run."""
        path = FOLDER / f"{self}.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def record(self, runs):
        lines = (json.dumps(run, separators=(",", ":")) + "\n" for run in runs)
        (FOLDER / f"{self}.jsonl").write_text("".join(lines))


ZOO, CLEANRL = "SB3's zoo", "CleanRL"
ROWS = [
    Row("dqn", "Acrobot-v1", 100_000, -77, ZOO, 10, first_seed=2000),
    Row("dqn", "MountainCar-v0", 120_000, -101, ZOO, 10, stop=-98.5),
    Row("dqn", "LunarLander-v3", 100_000, 154, ZOO, 5, stop=220, first_seed=2000),
    Row("ppo", "Acrobot-v1", 500_000, -86, CLEANRL, 10, stop=-78),
    Row("ppo", "MountainCar-v0", 1_000_000, -110, ZOO, 10, stop=-103),
    Row("ppo", "LunarLander-v3", 1_000_000, 242, ZOO, 5, stop=270),
    Row("ppo", "Hopper-v5", 1_000_000, 2383, CLEANRL, 3, stop=2700, episodes=20, first_seed=2000),
    Row("ppo", "Walker2d-v5", 1_000_000, 2288, CLEANRL, 3, stop=2700, episodes=20),
    Row("ppo", "HalfCheetah-v5", 1_000_000, 1443, CLEANRL, 3, stop=1650, episodes=20),
    Row("sac", "Pendulum-v1", 20_000, -157, ZOO, 10, episodes=400, first_seed=2000),
    Row("sac", "LunarLanderContinuous-v3", 500_000, 260, ZOO, 3, stop=274, first_seed=2000),
    Row("sac", "Hopper-v5", 1_000_000, 2310, CLEANRL, 1, stop=2700, episodes=20),
    Row("td3", "Pendulum-v1", 20_000, -152, ZOO, 10, episodes=400, first_seed=2000),
    Row("td3", "Hopper-v5", 1_000_000, 3135, CLEANRL, 1, stop=3250, episodes=20, first_seed=2000),
]


def cells(row, runs):
    means, steps = [run["return"] for run in runs], np.mean([run["steps"] for run in runs])
    digits = 1 if abs(row.published) < 1000 else 0
    ends = f"{min(means):,.0f} to {max(means):,.0f}" if len(runs) > 1 else ""
    return [
        f"{row.algorithm.upper()} on {row.env}",
        f"{np.mean(means):,.{digits}f}",
        ends,
        str(len(runs)),
        f"{round(steps, -3):,.0f}",
        f"{row.published:,} ({row.source})",
        f"{row.steps:,}",
    ]


def draw(results):
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    lines = -(-len(results) // 4)
    figure = Figure(figsize=(12, 2.4 * lines), layout="constrained")
    for place, (row, runs) in enumerate(results, 1):
        axes = figure.add_subplot(lines, 4, place)
        for run in runs:
            axes.plot(*np.transpose(run["curve"]), color="#2a7ab0", alpha=0.7, linewidth=1)
        axes.axhline(row.published, color="#d9822b", linestyle="--", linewidth=1)
        axes.set_title(f"{row.algorithm.upper()} on {row.env}", fontsize=10)
        axes.set_xlim(left=0)
        axes.locator_params(nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    figure.supxlabel("steps", fontsize=10)
    figure.supylabel("return in evaluation", fontsize=10)
    figure.savefig(PAGE.with_suffix(".png"), dpi=80)


def main():
    results = [(row, runs) for row in ROWS if (runs := row.runs())]
    columns = ["Task", "Return", "Seeds' range", "Seeds", "Steps taken", "Published return", "After steps"]
    write_part(PAGE, "returns", table(columns, [cells(*result) for result in results]))
    draw(results)
    for row in ROWS:
        if not row.runs():
            print(f"{row} has not been run.")


if __name__ == "__main__":
    main()
