"""Times the checkout beside another commit, and fails if a row is worse by over 5% and by over its noise."""

import argparse
import math
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from benchmarks.pages import ROOT
from benchmarks.regression.builds import built, stage
from benchmarks.regression.pairs import Pair
from benchmarks.regression.verdict import Row, Verdict, passes, problem_of


def measure(pair, benchmark, rows):
    """Run `benchmark` once, and add to those of its `rows` that are not settled. Returns their names."""
    ratios = pair.run(benchmark)
    problem = problem_of(pair.base.outcome, pair.ours.outcome)
    if problem or not ratios:
        rows.clear()
        rows[benchmark] = problem or Row(problem=Verdict.MISSING, detail="It measured nothing.")
        return [benchmark]
    names = [name for name in ratios if name not in rows or not rows[name].settled]
    for name in names:
        rows.setdefault(name, Row()).pairs.append(ratios[name])
    return names


def compare(base_folder, our_folder, only):
    """Every row, by name. Each round has new processes, and only the benchmarks that are not settled."""
    results, files, pending = defaultdict(dict), ["fastrl/_bench/cases", "benchmarks"], None
    for turn in count():
        with Pair(base_folder, our_folder, [*files, "-k", only], swapped=turn % 2) as pair:
            for file, outcome in pair.ours.uncollected.items():
                results[file] = {file: Row(problem=Verdict.FAILED, detail=outcome.detail)}
            pending = pending or list(dict.fromkeys(pair.ours.benchmarks + pair.base.benchmarks))
            print(f"Round {turn + 1}: {len(pending)} benchmarks", flush=True)
            for benchmark in pending:
                rows = results[benchmark]
                for name in measure(pair, benchmark, rows):
                    if rows[name].settled:
                        print(line(name, rows[name]), flush=True)
        pending = [each for each in pending if not all(row.settled for row in results[each].values())]
        if not pending:
            return {name: row for rows in results.values() for name, row in rows.items()}
        files = sorted({benchmark.partition("::")[0] for benchmark in pending})


def line(name, row):
    if row.problem:
        return f"{'':22}{name}: {row.verdict.value}. {row.detail}"
    noise = "" if math.isinf(row.noise) else f"±{row.noise - 1:.1%}"
    verdict = "" if row.verdict is Verdict.OK else f": {row.verdict.value}"
    return f"{row.ratio:6.3f} {noise:>7} {len(row.pairs):5}  {name}{verdict}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    parser.add_argument("base", help="a commit, or a folder in which fastrl is built in place")
    parser.add_argument("--only", default="", help="picks benchmarks by name, as pytest's -k does")
    options = parser.parse_args()
    if not Path("/proc/thread-self/schedstat").exists():
        parser.error("the comparison needs Linux's /proc/thread-self/schedstat")
    base = built(options.base)
    print(" ratio   noise pairs  (the checkout's time or memory over the base's: over 1 is worse)")
    with tempfile.TemporaryDirectory(prefix="fastrl-bench-") as scratch:
        rows = compare(stage(base, Path(scratch, "base")), stage(ROOT, Path(scratch, "ours")), options.only)

    print()
    for name, row in rows.items():
        if row.verdict is not Verdict.OK:
            print(line(name, row))
    counts = Counter(row.verdict.value for row in rows.values())
    summary = ", ".join(f"{number} {verdict}" for verdict, number in counts.items()) or "no benchmark matches"
    passed = passes(rows.values())
    print(f"{'Passed' if passed else 'Failed'} against {options.base}: {summary}.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
