"""How a benchmark declares a row of the results."""

import re
from dataclasses import dataclass, field
from typing import Any

from fastrl._core import cpu

TRAINING = "Training"
BUFFERS = "Buffers"
ADDS = "Adding a step"
RETURNS = "Returns and targets"
ENVIRONMENTS = "Environments and workers"
SB3 = "Inside Stable-Baselines3"
DISTANCES = "Distances"
CFR = "Deep CFR"
LEVELS = "Levels"
OPTICAL = "Optical networks"
MEMORY = "Memory and start-up"
SCALING = "Scaling"
SECTIONS = [
    TRAINING,
    BUFFERS,
    ADDS,
    RETURNS,
    ENVIRONMENTS,
    SB3,
    DISTANCES,
    CFR,
    LEVELS,
    OPTICAL,
    MEMORY,
    SCALING,
]

BASELINE = "NumPy"
LIMIT = "limit"
ORIGINAL = "original script"
HELD_TO_AVX2 = "fastrl-avx2"
TORCH_LEARNER = "torch learner"
OWN_CONTESTANTS = {"fastrl", HELD_TO_AVX2, TORCH_LEARNER}
# The contestants for a kernel that has an AVX-512 variant.
OURS = ["fastrl", HELD_TO_AVX2] if cpu.level() == "avx512" else ["fastrl"]
# A speed-up, or one for AVX-512 and one for other levels.
Target = float | tuple[float, float]


def slug(text: str) -> str:
    """`text` in a form that can stand in a test's name."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=\d),(?=\d)", "", text.lower())).strip("_")


def contestant(item: Any) -> str | None:
    """Whom a pytest item measures: its parameter `who`, or else fastrl. None if it is no benchmark."""
    if "benchmark" not in getattr(item, "fixturenames", ()):
        return None
    return item.callspec.params.get("who", "fastrl") if hasattr(item, "callspec") else "fastrl"


@dataclass(frozen=True)
class Race:
    """Work that fastrl and its peers are timed on, in seconds for one item.

    Attributes:
        section: The heading that the row stands under.
        work: What is done, with shapes and dtypes.
        target: How many times faster than the fastest peer fastrl should be; None to only report.
        peer_targets: Further targets, each against one contestant. One whose name starts with "fastrl"
            is another call of ours, and no peer.
        recorded: Seconds an item for peers that were timed separately.
        headline: The row's label in the README's chart, if it is there.
        parallel: Whether the work uses more than one core.
        limit: What the contestant `LIMIT` does: the least that the work needs, such as a copy of its bytes.
    """

    section: str
    work: str
    target: Target | None = None
    peer_targets: dict[str, Target] = field(default_factory=dict)
    recorded: dict[str, float] = field(default_factory=dict)
    headline: str = ""
    parallel: bool = False
    limit: str = ""

    @property
    def id(self) -> str:
        """What stands for the row in the name of a test that has it as a parameter."""
        return slug(self.work)


@dataclass(frozen=True)
class Figure:
    """A single measured number, such as a size in memory, with the bound that it should keep.

    Attributes:
        higher_is_better: True for a speed-up.
        timed: Whether it comes from a clock, and so needs the machine to itself.
        floor: The size below which values count as equal, for a figure that is near 0.
    """

    section: str
    work: str
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool = False
    timed: bool = True
    floor: float = 0


@dataclass(frozen=True)
class Growth:
    """A call that is measured at its usual size and at ten times that, which is `needed` times the work."""

    work: str
    needed: float = 10
    parallel: bool = False
    section: str = SCALING
