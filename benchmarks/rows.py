"""How a benchmark declares a row of the performance table."""

from dataclasses import dataclass, field

from fastrl._core import cpu

# Our own contestants. The second is the same call with the kernels held to AVX2.
OURS = ["fastrl", "fastrl-avx2"] if cpu.level() == "avx512" else ["fastrl"]


@dataclass(frozen=True)
class Race:
    """Work that fastrl and its peers are timed on, in seconds for one item.

    Attributes:
        section: The heading that the row stands under.
        work: What is done, with shapes and dtypes.
        target: How many times faster than the fastest peer fastrl should be; None to only report.
        peer_targets: Further targets, each against one named peer.
        recorded: Seconds an item for peers that were timed in another run.
    """

    section: str
    work: str
    target: float | None = None
    peer_targets: dict[str, float] = field(default_factory=dict)
    recorded: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    """A single measured number, such as a size in memory, with the bound that it should keep."""

    section: str
    work: str
    unit: str
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class Growth:
    """A call that is measured at its usual size and at ten times that, which is `needed` times the work."""

    section: str
    work: str
    needed: float = 10
