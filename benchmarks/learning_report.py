"""The tables and curves of `benchmarks.learning`. A result is a job and each learner's stored runs."""

import numpy as np

from benchmarks.pages import COMPARISON, table

COLOURS = {"fastrl": "#2a7ab0", "SB3": "#d9822b"}
POINTS = 20


def curve(job, run):
    """Steps, CPU seconds and mean return of the training episodes that ended in each 20th of a run."""
    steps, seconds, returns = np.array(run["episodes"]).T
    ends = np.linspace(0, job.steps, POINTS + 1)[1:]
    part = np.searchsorted(ends, steps)
    filled = np.unique(part)
    means = np.interp(range(POINTS), filled, [returns[part == index].mean() for index in filled])
    return ends, np.interp(ends, [*steps, job.steps], [*seconds, run["seconds"]]), means


MEASURES = {
    "Return of the final policy": lambda job, run: np.mean(run["test_returns"]),
    "Mean return during training": lambda job, run: curve(job, run)[2].mean(),
}


def difference(ours, theirs):
    """Of the means, with Welch's 95% interval."""
    from scipy.stats import ttest_ind

    if not np.ptp(ours) and not np.ptp(theirs):
        return f"{ours[0] - theirs[0]:+,.0f}"
    low, high = ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    return f"{(low + high) / 2:+,.0f} ± {(high - low) / 2:,.0f}"


def spread(values):
    return f"{np.mean(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def tables(results):
    parts = []
    for title, measure in MEASURES.items():
        rows = []
        for job, runs in results:
            ours, theirs = ([measure(job, run) for run in runs[who]] for who in COLOURS)
            rows.append([str(job), spread(ours), spread(theirs), difference(ours, theirs)])
        parts.append(table([title, *COLOURS, "Difference"], rows))
    return "\n\n".join(parts)


def draw(results):
    from matplotlib.figure import Figure

    for axis, (name, label) in enumerate({"steps": "steps", "seconds": "CPU seconds on one thread"}.items()):
        figure = Figure(figsize=(11, 6), layout="constrained")
        for axes, (job, runs) in zip(figure.subplots(2, 3).flat, results, strict=True):
            for who, colour in COLOURS.items():
                curves = np.array([curve(job, run) for run in runs[who]])
                x, returns = curves[:, axis].mean(0), curves[:, 2]
                axes.fill_between(x, returns.min(0), returns.max(0), color=colour, alpha=0.2, linewidth=0)
                axes.plot(x, returns.mean(0), color=colour, label=who)
            axes.set_title(f"{job}, {len(curves)} seeds", fontsize=10)
            if name == "seconds":
                axes.set_xscale("log")
            else:
                axes.locator_params("x", nbins=4)
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.grid(alpha=0.3)
        figure.axes[0].legend(loc="upper left")
        figure.supxlabel(label, fontsize=10)
        figure.supylabel("return of training episodes", fontsize=10)
        figure.savefig(COMPARISON.with_name(f"comparison-{name}.png"), dpi=90)
