"""How much of the machine there is to share work over."""

import math
import os
from pathlib import Path

from fastrl._core.cgroups import ROOT, cpu_quota


def usable_cores(root: Path = ROOT) -> int:
    """The default number of workers or threads: the affinity mask's cores, or the CPU quota rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota(root)))
