"""Runs the wheel's cases in a new process, which sees nothing of the user's folder or pytest settings."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from fastrl._bench.results import Timing, results_of
from fastrl._bench.rows import ORIGINAL
from fastrl._bench.selection import Ending, Selection

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NOT_INSTALLED = re.compile(r"could not import '(\w+)[\w.]*': No module named '\1'")


class NothingSelected(LookupError):
    pass


@dataclass
class Run:
    """What was timed, and what was not.

    Attributes:
        machine: pytest-benchmark's description, with what `plugin` adds.
        missing_peers: The packages to install.
        problems: The other contestants that gave no time, or a wrong result.
    """

    machine: dict[str, Any]
    timings: dict[str, Timing]
    missing_peers: list[str]
    problems: list[Ending]


def run_cases(selection: Selection, on_progress: Callable[[int, list[str]], None]) -> Run:
    """`on_progress` gets how many cases have ended, and the work of all."""
    with tempfile.TemporaryDirectory(prefix="fastrl-bench-") as folder:
        endings = _run_pytest(selection, Path(folder), on_progress)
        saved = json.loads(Path(folder, "run.json").read_bytes() or b'{"benchmarks": []}')
    missing, problems = set(), []
    for ending in endings:
        if absent := _NOT_INSTALLED.match(ending.detail):
            missing.add(absent[1].replace("_", "-"))
        elif ending.status == "failed" or (ending.status == "skipped" and ending.who != ORIGINAL):
            problems.append(ending)
    wrong = {(ending.work, ending.who) for ending in problems}
    saved["benchmarks"] = [
        entry
        for entry in saved["benchmarks"]
        if not {(entry["group"], "fastrl"), (entry["group"], entry["extra_info"]["who"])} & wrong
    ]
    timings = {
        work: each for work, each in results_of(saved).items() if isinstance(each, Timing) and each.peers
    }
    return Run(saved.get("machine_info", {}), timings, sorted(missing), problems)


def _run_pytest(
    selection: Selection, folder: Path, on_progress: Callable[[int, list[str]], None]
) -> list[Ending]:
    cases, log_path = Path(__file__).with_name("cases"), folder / "pytest.log"
    (folder / "pytest.ini").write_text("[pytest]\n")
    paths = [os.path.abspath(path) for path in sys.path]  # so that it times this very fastrl
    serve = f"import sys; sys.path[:] = {paths!a}; from fastrl._bench.selection import main; main()"
    arguments = [
        str(cases), "-c", "pytest.ini", "--rootdir", str(cases), "--confcutdir", str(cases), "--assert=plain",
        "-p", "no:cacheprovider", "-p", "pytest_benchmark.plugin", "--benchmark-json=run.json",
        "--benchmark-quiet", "--tb=short", "-q",
    ]  # fmt: skip
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= _ONE_THREAD | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TMPDIR": str(folder),
        "PYTHONWARNINGS": "ignore",
    }
    connection, theirs = Pipe()
    with theirs, open(log_path, "wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", serve, str(theirs.fileno()), *arguments],
            cwd=folder, env=env, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
        )  # fmt: skip
    works: list[str] = []
    endings: list[Ending] = []
    try:
        with connection:
            connection.send(selection)
            if not (works := connection.recv()):
                raise NothingSelected
            while len(endings) < len(works):
                on_progress(len(endings), works)
                endings.append(connection.recv())
        if process.wait() == 0:
            on_progress(len(endings), works)
            return endings
    except (EOFError, ConnectionError):
        process.wait()
    finally:
        process.kill()
        process.wait()
    where = f" in {works[len(endings)]!r}" if len(endings) < len(works) else ""
    raise ChildProcessError(
        f"The process that times the cases ended{where}, with status {process.returncode}. "
        f"Its last output:\n{log_path.read_text(errors='replace')[-2000:]}"
    )
