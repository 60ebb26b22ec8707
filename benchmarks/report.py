"""Prints the newest saved benchmark run, with its targets and the change since the run before.

With --write, docs/performance.md and its chart get that run, without the targets.
"""

import argparse
import json

from benchmarks.chart import draw_headlines
from benchmarks.pages import PERFORMANCE, ROOT, table, write_part
from fastrl._bench.results import Reading, Scaling, Timing, results_of
from fastrl._bench.rows import HELD_TO_AVX2, LIMIT, SECTIONS
from fastrl._bench.units import duration, times


def machine(run):
    info = run["machine_info"]
    ours, cpu = info["fastrl"], info["cpu"]
    packages = ", ".join(f"{name} {version}" for name, version in info["packages"].items())
    return (
        f"{cpu.get('brand_raw', info['machine'])} (family {cpu.get('family')}, model {cpu.get('model')}), "
        f"{ours['cores']} cores, SIMD level {ours['simd']}, {run['stolen']:.0%} steal time. "
        f"{info['system']}, {ours['compiler']}, Python {info['python_version']}; {packages}."
    )


def tables(results, more_columns=(), more_cells=lambda result: ()):
    """Markdown, by section."""
    parts = []
    for section in SECTIONS:
        in_section = [result for result in results.values() if result.row.section == section]
        parts += [f"### {section}"] if in_section else []
        for kind in (Timing, Reading, Scaling):
            rows = [[*each.cells(), *more_cells(each)] for each in in_section if isinstance(each, kind)]
            parts += [table([*kind.columns, *more_columns], rows)] if rows else []
    return "\n\n".join(parts)


def avx512_table(results):
    """The races that were also run with the kernels held to AVX2, or None if the CPU has no AVX-512."""
    rows = [
        [race.row.work, duration(race.value), times(race.ratio()), times(race.ratio(HELD_TO_AVX2))]
        for race in results.values()
        if isinstance(race, Timing) and HELD_TO_AVX2 in race.seconds and race.peers
    ]
    return table(["Work", "With AVX-512", "Speed-up", "Speed-up when held to AVX2"], rows) if rows else None


def limits_table(results):
    races = [race for race in results.values() if isinstance(race, Timing) and race.share_of_limit]
    rows = [
        [race.row.work, race.row.limit, duration(race.seconds[LIMIT]), f"{race.share_of_limit:.0%}"]
        for race in races
    ]
    return table(["Work", "Limit", "Its time", "fastrl's share"], rows)


def terminal_report(results, earlier):
    def targets_and_change(result):
        targets = (f"{target}, {'met' if met else 'MISSED'}" for target, met in result.targets().items())
        before = earlier.get(result.row.work)
        change = f"{result.value / before.value - 1:+.0%}" if before and before.value else "new"
        return "; ".join(targets), change

    met = [met for result in results.values() for met in result.targets().values()]
    body = tables(results, ("Target", "Change"), targets_and_change)
    more = "\n\n".join(filter(None, [limits_table(results), avx512_table(results)]))
    return f"{body}\n\n{more}\n\n{met.count(False)} of {len(met)} targets missed."


def write_page(results, hardware):
    draw_headlines(results, PERFORMANCE.with_name("headlines.png"))
    write_part(PERFORMANCE, "hardware", hardware)
    write_part(PERFORMANCE, "results", tables(results))
    write_part(PERFORMANCE, "limits", limits_table(results))
    if avx512 := avx512_table(results):
        write_part(PERFORMANCE, "AVX-512", avx512)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite the page and its chart")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in sorted(ROOT.glob(".benchmarks/*/*.json"))]
    if not runs:
        parser.error("there is no saved run; make bench saves one")
    earlier = {work: result for run in runs[:-1] for work, result in results_of(run).items()}
    newest = results_of(runs[-1])
    print(terminal_report(newest, earlier))
    if options.write:
        write_page(newest, machine(runs[-1]))


if __name__ == "__main__":
    main()
