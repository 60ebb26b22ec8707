"""`fastrl rwa`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fastrl._util.files import as_path
from fastrl._util.text import printable
from fastrl.cli._output import deferred_progress_bar, print_json, user_errors


def register(app: typer.Typer) -> None:
    app.command()(rwa)


def rwa(
    topology: Annotated[str, Argument(help="nsfnet, cost239, usnet, or a topology file.")],
    wavelengths: Annotated[int, Option(help="Wavelengths on each link.")] = 16,
    load: Annotated[list[float] | None, Option(help="Erlang; repeat it for a sweep. [default: 100]")] = None,
    policy: Annotated[
        list[str] | None,
        Option(
            help="sp_ff, ksp_ff, ff_ksp, most_used, least_loaded, random, heuristics (all six, the default), "
            "or the file or folder of a trained policy. Repeat it to compare several."
        ),
    ] = None,
    k: Annotated[int, Option("--k", "-k", help="Candidate paths for each pair of nodes.")] = 5,
    order: Annotated[str, Option(help="Rank the candidates by hops or by length.")] = "hops",
    spectrum: Annotated[
        str | None, Option(help="shared or per_direction. [default: shared, unless the file is directed]")
    ] = None,
    demands: Annotated[bool, Option("--demands", help="Draw endpoints by an SNDlib file's demands.")] = False,
    ticks: Annotated[
        tuple[float, float] | None, Option(metavar="ROU MIU", help="GRWA's tick traffic, in place of a load.")
    ] = None,
    requests: Annotated[int, Option(help="Requests to count for each policy and load.")] = 1_000_000,
    warmup: Annotated[
        int | None,
        Option(help="Uncounted requests in each of the 20 runs. [default: 3000, or 10 times the load]"),
    ] = None,
    seed: Annotated[int, Option(help="Seeds the traffic.")] = 0,
    out: Annotated[
        str | None, Option(metavar="PATH", help="A folder for blocking.csv, pairs.csv and blocking.png.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as one JSON object.")] = False,
) -> None:
    """Compare the blocking of routing and wavelength assignment policies on identical traffic."""
    with user_errors():
        from fastrl.optical import TickTraffic, compare
        from fastrl.optical._comparison import COLUMNS
        from fastrl.optical._topology import as_topology

        network = as_topology(topology)
        if demands and network.demands is None:
            raise ValueError(f"--demands needs an SNDlib file with demands, but {topology!r} has none.")
        if ticks and load:
            raise ValueError("--ticks sets the load, so it cannot go with --load.")
        loads: list[Any] = [TickTraffic(*ticks)] if ticks else load or [100.0]
        policies = _policies(policy or ["heuristics"])
        if out is not None:
            _check_folder(as_path("--out", out))
        with _progress(len(set(loads)) * len(policies)) as advance:
            comparison = compare(
                network,
                wavelengths=wavelengths,
                loads=loads,
                policies=policies,
                seed=seed,
                on_result=advance,
                k=k,
                order=order,
                spectrum=spectrum,
                traffic_matrix=network.demands if demands else None,
                requests=requests,
                warmup=warmup,
            )
        if as_json:
            results = [{name: getattr(result, name) for name in COLUMNS} for result in comparison.results]
            # The default warm-up depends on the load.
            settings = comparison._settings(comparison.results[0]) | {"warmup": warmup}
            print_json({**settings, "results": results})
        else:
            print(comparison)
        if out is not None:
            print("Wrote", printable(", ".join(map(str, comparison.save(out)))), file=sys.stderr)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[object], None]]:
    with deferred_progress_bar() as bar:
        task = bar.add_task("simulating", total=total)

        def advance(_: object) -> None:
            bar.advance(task)
            bar.start()

        yield advance


def _check_folder(out: Path) -> None:
    """Refuses now what would otherwise fail only after the simulation."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"--out must name a folder, but {str(nearest)!r} is a file.")


def _policies(names: list[str]) -> dict[str, Any]:
    from fastrl.optical import HEURISTICS

    policies: dict[str, Any] = {}
    for name in names:
        spelled = name.lower().replace("-", "_")
        if spelled == "heuristics":
            policies |= {heuristic: heuristic for heuristic in HEURISTICS}
        elif spelled in HEURISTICS:
            policies[spelled] = spelled
        elif name and Path(name).exists():
            from fastrl.agents import Policy

            policies[name] = Policy.load(name).act
        else:
            raise ValueError(
                f"--policy must be one of {', '.join(HEURISTICS)}, heuristics, or the file or folder of a "
                f"trained policy, got {name!r}."
            )
    return policies
