"""What a process holds, to be compared before and after much work."""

import gc
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    resident_kb: int
    descriptors: int
    threads: int
    children: int
    shared_mappings: int


def usage(pid=None):
    gc.collect()
    process = psutil.Process(pid)
    maps = Path(f"/proc/{process.pid}/maps")
    lines = maps.read_text().splitlines() if maps.exists() else []
    shared = sum(line.split()[1].endswith("s") for line in lines)
    resident_kb = process.memory_info().rss // 1024
    return Usage(resident_kb, process.num_fds(), process.num_threads(), len(process.children()), shared)
