"""The generated parts of the manual: Markdown tables, and the marks that they stand between."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
PERFORMANCE = ROOT / "docs" / "performance.md"
COMPARISON = ROOT / "docs" / "comparison.md"


def table(columns, rows):
    """Markdown, with all columns but the first set to the right."""
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_part(page, name, text):
    """Replace what stands between the two comments that mark the part `name`."""
    start, end = f"<!-- generated: {name} -->", f"<!-- end: {name} -->"
    before, rest = page.read_text(encoding="utf-8").split(start)
    _, after = rest.split(end)
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
