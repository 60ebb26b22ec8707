"""Turns saved benchmark runs into the tables and charts of docs/performance.md.

Prints the newest run beside the one before it. With --write, the page gets the newest measurement of every
row that has one.
"""

import argparse
import json
import re
from pathlib import Path

from benchmarks.chart import draw_headlines, draw_targets
from benchmarks.tables import avx512_table, best_of, results_of, tables

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".png")
HEADLINES = PAGE.with_name("headlines.png")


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


def with_part(page, name, body):
    """The page with `body` between the two comments that mark the part `name`."""
    part = rf"(<!-- {name}: written by make bench -->).*?(<!-- end of {name} -->)"
    return re.sub(part, lambda marks: f"{marks[1]}\n\n{body.strip()}\n\n{marks[2]}", page, flags=re.DOTALL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite the page and its charts")
    parser.add_argument("--runs", type=int, default=1, help="take the best times of this many last runs")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in sorted(ROOT.glob(".benchmarks/*/*.json"))]
    if not runs:
        parser.error("there is no saved run; make bench saves one")
    earlier = {work: result for run in runs[: -options.runs] for work, result in results_of(run).items()}
    newest = best_of(runs[-options.runs :])
    print(tables(newest, earlier))
    if options.write:
        results = earlier | newest
        draw_targets(results, CHART)
        draw_headlines(results, HEADLINES)
        chart = f"![Speed against the fastest peer]({CHART.name})"
        page = PAGE.read_text(encoding="utf-8")
        page = with_part(page, "results", f"{machine(runs[-1])}\n\n{chart}\n\n{tables(results)}")
        if table := avx512_table(results):
            page = with_part(page, "AVX-512", f"{machine(runs[-1])}\n\n{table}")
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
