"""What `fastrl train --seeds` shows."""

import sys
from collections.abc import Callable
from typing import Any

import typer
from rich.progress import Progress

from fastrl._util.text import printable
from fastrl.agents import Result
from fastrl.agents._run.run import failed_in_a_run
from fastrl.agents._run.settings import Settings
from fastrl.cli._output import print_json
from fastrl.cli._runs import log
from fastrl.experiments import SeedResults
from fastrl.experiments._comparison import rounded
from fastrl.experiments._seed_folder import seed_folder
from fastrl.parallel._workers.errors import summarise


def run_json(result: Result | None, env: str, algorithm: str, seed: int) -> dict[str, Any]:
    fields = {name: getattr(result, name, None) for name in ("learner", "steps", "seconds", "eval_return")}
    return {"algorithm": algorithm, "env": env, "seed": seed, **fields}


def show_seeds(bar: Progress, settings: Settings, count: int) -> Callable[[dict[str, int]], None]:
    task, ended = bar.add_task(settings.algorithm, total=count * settings.steps), 0

    def show(row: dict[str, int]) -> None:
        nonlocal ended
        text = f"{row['finished']} of {count} seeds" + (f", {row['failed']} failed" if row["failed"] else "")
        bar.update(task, completed=row["steps"], description=f"{settings.algorithm}, {text}")
        if ended != (ended := row["finished"] + row["failed"]) and not bar.console.is_terminal:
            log(f"{row['steps']:>12,} steps: {text}")  # a log has no moving bar
        bar.start()

    return show


def finish_seeds(
    runs: SeedResults, seeds: list[int], env: str, algorithm: str, status: int, as_json: bool
) -> None:
    """`status` tells of a signal. Exits with that, or with 1 if a seed failed."""
    results = dict(zip(runs.seeds, runs.results, strict=True))
    errors = {seed: summarise(error) for seed, error in runs.failures.items()}
    for error in runs.failures.values():
        if failed_in_a_run(error) and not isinstance(error, FloatingPointError):
            print(error.__cause__, file=sys.stderr)  # the worker's traceback; the first is enough
            break
    if as_json:
        objects = [
            run_json(results.get(seed), env, algorithm, seed)
            | {"interrupted": seed not in results and seed not in errors}
            | {"out": str(runs.out and seed_folder(runs.out, seed))}
            | ({"error": errors[seed]} if seed in errors else {})
            for seed in seeds
        ]
        print_json(
            {
                "runs": objects,
                "iqm": runs.iqm,
                "ci95": runs.ci95,
                "interrupted": bool(status),
                "out": str(runs.out),
            }
        )
    else:
        for seed in seeds:
            outcome = f"failed: {printable(errors[seed]):.200}" if seed in errors else "has not finished"
            if result := results.get(seed):
                outcome = (
                    f"{rounded(result.eval_return):>9} after {result.steps:,} steps in {result.seconds:.1f} s"
                )
            print(f"seed {seed:>{len(str(max(seeds)))}} {outcome}")
        if len(results) > 1:
            low, high = map(rounded, runs.ci95)
            figures = f"{rounded(runs.iqm)} (95% interval {low} to {high})"
            print(f"Interquartile mean of {len(results)} seeds' eval_return: {figures}")
        print(f"Each seed's policy, settings and metrics are in {runs.out}")
        if len(results) < len(seeds):
            print("To complete the rest, repeat the command with --resume.")
    if status or errors:
        raise typer.Exit(status or 1)
