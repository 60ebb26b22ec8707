"""Writes the generated parts of docs/comparison.md."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "comparison.md"


def table(columns, rows):
    """Markdown, with all columns but the first set to the right."""
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_section(target, text):
    """Replace what `make target` wrote last time."""
    start, end = f"<!-- written by make {target} -->", f"<!-- end of make {target} -->"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(start)
    after = rest.split(end, 1)[1]
    PAGE.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
