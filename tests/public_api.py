"""The public names, as the API reference has them. `python -m tests.public_api` pins them anew."""

import inspect
import pkgutil
import subprocess
import sys
import tempfile
import zlib
from enum import EnumMeta
from pathlib import Path

ROOT = Path(__file__).parent.parent
PINNED = ROOT / "tests" / "public_api.txt"


def build_the_site(folder):
    """Strictly, so that a broken link or a docstring that names no real argument fails."""
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def documented_names(site):
    """From the site's Sphinx inventory, in which priority 1 marks the name that a heading shows."""
    *_header, packed = (Path(site) / "objects.inv").read_bytes().split(b"\n", 4)
    entries = map(str.split, zlib.decompress(packed).decode().splitlines())
    return sorted(name for name, _kind, priority, *_ in entries if priority == "1")


def line_for(name):
    """The name, and its arguments with their defaults if it takes any."""
    owner, _, last = name.rpartition(".")
    value = getattr(pkgutil.resolve_name(owner), last, None) if owner else None
    if not callable(value) or isinstance(value, EnumMeta):
        return name
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # an exception without a constructor of its own
        return name
    kept = [p.replace(annotation=p.empty) for p in parameters if p.name != "self" and p.name[0] != "_"]
    return f"{name}{inspect.Signature(kept)}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as site:
        build_the_site(site)
        PINNED.write_text("".join(f"{line_for(name)}\n" for name in documented_names(site)), encoding="utf-8")
