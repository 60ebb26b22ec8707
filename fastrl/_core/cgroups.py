"""The limits that Linux control groups, of version 1 or 2, put on this process.

`root` is the folder that holds `proc` and `sys`. Each limit is read once, and is infinite where none is set.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

ROOT = Path("/")


@cache
def cpu_quota(root: Path) -> float:
    """How many CPUs' worth of time the process may use."""
    quotas = [math.inf]
    for group in _groups("cpu", root):
        for numbers in (_read(group, "cpu.max"), _read(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")):
            if len(numbers) == 2:
                quotas.append(numbers[0] / numbers[1])
    return min(quotas)


@cache
def memory_quota(root: Path) -> float:
    """How many bytes of memory the process may use."""
    groups, files = _groups("memory", root), ("memory.max", "memory.limit_in_bytes")
    return min((size for group in groups for file in files for size in _read(group, file)), default=math.inf)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of the process's groups and of their ancestors, whose limits hold too."""
    mounts = root / "sys/fs/cgroup"
    paths = {mounts: "", mounts / controller: ""}
    with suppress(OSError, ValueError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # version 2
                paths[mounts] = path
            elif controller in controllers.split(","):
                paths[mounts / controller] = paths[mounts / controllers] = path
    for mount, path in paths.items():
        parts = [part for part in path.split("/") if part]
        # A container mounts only its own subtree, though the path may start at the host's root.
        while parts and not os.path.isdir(mount.joinpath(*parts)):
            del parts[0]
        yield from (mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1))


def _read(group: Path, *files: str) -> list[int]:
    """The positive numbers in these files. "max" and -1 stand for no limit."""
    try:
        words = [word for file in files for word in (group / file).read_bytes().split()]
    except OSError:
        return []
    return [int(word) for word in words if word.isdigit() and int(word)]
