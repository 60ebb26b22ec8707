"""Several policies over a sweep of loads, as a table, CSV files and a plot."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastrl._core.checks import as_generator, describe
from fastrl._core.optical.heuristics import HEURISTICS
from fastrl._util.csv import write_csv
from fastrl._util.extras import MissingExtraError, require
from fastrl._util.files import StrPath, as_path, atomic_write, make_folder
from fastrl._util.text import printable
from fastrl.optical._checks import as_list
from fastrl.optical._evaluation import Blocking, Policy, as_policy, blocking
from fastrl.optical._plan import TickTraffic, as_load
from fastrl.optical._topology import Topology, as_topology

COLUMNS = ("policy", "load", "mean", "ci95", "requests")


@dataclass(frozen=True)
class Comparison:
    """The results of `compare`, by load and then by policy. `str()` gives their table."""

    topology: Topology
    wavelengths: int
    results: tuple[Blocking, ...]

    def __str__(self) -> str:
        width = max(len("policy"), *(len(printable(result.policy)) for result in self.results))
        lines = [self._title(), f"{'Erlang':>8}  {'policy':<{width}}  blocking %  95% interval"]
        for result in self.results:
            figures = f"{100 * result.mean:10.3f}  +/- {100 * result.ci95:.3f}"
            lines.append(f"{result.load:8.6g}  {printable(result.policy):<{width}}  {figures}")
        return "\n".join(lines)

    def save(self, folder: StrPath) -> list[Path]:
        """Write blocking.csv, pairs.csv (counts for each pair of nodes) and blocking.png; return their paths.

        Each row ends with the settings that made it. Without the extra `plot`, a warning says that the plot
        was left out.
        """
        directory = as_path("folder", folder)
        make_folder("folder", directory)
        table, pairs, plot = directory / "blocking.csv", directory / "pairs.csv", directory / "blocking.png"
        settings = list(self._settings(self.results[0]))
        write_csv(table, [*COLUMNS, *settings], self._rows())
        write_csv(
            pairs,
            ["policy", "load", "source", "destination", "offered", "lost", *settings],
            self._pair_rows(),
        )
        try:
            figure = self._figure()
        except MissingExtraError as error:
            warnings.warn(f"{plot.name} was left out. {error}", stacklevel=2)
            return [table, pairs]
        with atomic_write(plot) as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format="png", dpi=120)
        return [table, pairs, plot]

    def _title(self) -> str:
        return f"{printable(self.topology.name)}, {self.wavelengths} wavelengths"

    def _settings(self, result: Blocking) -> dict[str, object]:
        return {"topology": self.topology.name, "wavelengths": self.wavelengths, **dict(result._settings)}

    def _rows(self) -> Iterator[tuple[object, ...]]:
        for result in self.results:
            yield *(getattr(result, name) for name in COLUMNS), *self._settings(result).values()

    def _pair_rows(self) -> Iterator[tuple[object, ...]]:
        nodes = self.topology.nodes
        for result in self.results:
            settings = self._settings(result).values()
            for source, destination in np.argwhere(result.offered).tolist():
                counts = int(result.offered[source, destination]), int(result.lost[source, destination])
                yield result.policy, result.load, nodes[source], nodes[destination], *counts, *settings

    def _figure(self) -> Any:
        """A curve for each policy, or a bar where there is one load."""
        matplotlib = require("matplotlib.figure", extra="plot", purpose="Drawing it")
        figure = matplotlib.Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        series: dict[str, list[tuple[float, float, float]]] = {}
        for result in self.results:
            point = result.load, 100 * result.mean, 100 * result.ci95
            series.setdefault(result.policy, []).append(point)
        title, label = self._title(), "blocking, % (with 95% intervals)"
        if len(series) == len(self.results):
            _, means, errors = np.concatenate(list(series.values())).T
            axes.barh(range(len(series)), means, xerr=errors, capsize=3)
            axes.set_yticks(range(len(series)), list(map(printable, series)), parse_math=False)
            axes.set(xlabel=label, ylim=(len(series) - 0.5, -0.5))
            title += f", {self.results[0].load:g} Erlang"
        else:
            logarithmic = any(result.mean for result in self.results)
            axes.set(xlabel="load, Erlang", ylabel=label, yscale="log" if logarithmic else "linear")
            curves = [_draw_curve(axes, points, logarithmic) for points in series.values()]
            if logarithmic and not all(result.mean for result in self.results):
                axes.set_xlabel("load, Erlang (\N{BLACK DOWN-POINTING TRIANGLE} nothing blocked)")
            axes.grid(alpha=0.3, which="both")
            for text, name in zip(axes.legend(curves, ["-"] * len(curves)).get_texts(), series, strict=True):
                text.set(text=printable(name), parse_math=False)  # a legend hides names that begin with "_"
        if settings := dict(self.results[0]._settings):
            title += "\nk = {k} by {order}, {spectrum} spectrum".format_map(settings)
        axes.set_title(title, parse_math=False)
        return figure


def _draw_curve(axes: Any, points: list[tuple[float, float, float]], logarithmic: bool) -> Any:
    """A logarithmic axis has no place for zeros, so they are marked on its lower edge."""
    loads, means, errors = np.transpose(sorted(points))
    zero = (means == 0) & logarithmic
    curve = axes.errorbar(loads[~zero], means[~zero], errors[~zero], marker="o", ms=4, capsize=3)
    if zero.any():
        edge = {"transform": axes.get_xaxis_transform(), "color": curve.lines[0].get_color()}
        axes.plot(loads[zero], np.full(zero.sum(), 0.02), "v", **edge)
    return curve


def compare(
    topology: object,
    *,
    wavelengths: int,
    loads: Iterable[float | TickTraffic],
    policies: Iterable[Policy] | Mapping[str, Policy] = HEURISTICS,
    seed: int | np.random.Generator | None = None,
    on_result: Callable[[Blocking], object] | None = None,
    **options: Any,
) -> Comparison:
    """Run `blocking` for each policy at each load. At one load, all the policies meet the same requests.

    Args:
        policies: As `blocking` takes them, or a mapping from your names to them.
        on_result: Called with each result as it is finished.
        options: The other options of `blocking`.
    """
    network = as_topology(topology)
    if on_result is not None and not callable(on_result):
        raise TypeError(f"on_result must be a function, got {describe(on_result)}.")
    checked = dict.fromkeys(map(as_load, _not_empty("loads", loads)))
    named = _named(policies)
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(as_generator(seed).integers(2**63))
    results = []
    for load in checked:
        for name, policy in named.items():
            result = blocking(
                network, wavelengths=wavelengths, load=load, policy=policy, seed=seed, **options
            )
            results.append(replace(result, policy=name))
            if on_result is not None:
                on_result(results[-1])
    return Comparison(network, wavelengths, tuple(results))


def _not_empty(name: str, values: Iterable[Any]) -> list[Any]:
    if not (entries := as_list(name, values)):
        raise ValueError(f"{name} must have at least one entry, got none.")
    return entries


def _named(policies: Iterable[Policy] | Mapping[str, Policy]) -> dict[str, Policy]:
    named: dict[str, Policy] = {}
    for entry in _not_empty("policies", list(policies) if isinstance(policies, Mapping | Set) else policies):
        policy = policies[entry] if isinstance(policies, Mapping) else entry
        name = as_policy(policy)[0]
        name = str(entry) if isinstance(policies, Mapping) else name
        if name in named:
            raise ValueError(
                f"policies must have different names, got {name!r} twice. Pass a dict to name them."
            )
        named[name] = policy
    return named
