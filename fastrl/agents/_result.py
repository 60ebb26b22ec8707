"""What a run gives back."""

import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastrl.agents._nn.policy import Policy


@dataclass(frozen=True)
class Result:
    """The outcome of `train`.

    Attributes:
        policy: The policy that did best in the run's evaluations.
        eval_return: Its mean return over 20 fresh episodes; NaN after Ctrl-C.
        steps: Transitions trained on.
        seconds: Time spent training, which leaves out start-up and evaluation.
        learner: What ran the network.
        metrics: The rows of metrics.csv. A value that was not measured in a row is NaN.
        out: The folder that holds the run's files, if there is one.
    """

    policy: Policy
    eval_return: float
    steps: int
    seconds: float
    learner: str
    metrics: list[dict[str, float]] = field(repr=False)
    out: Path | None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or another signal ended a run. Its files are saved, and `result` is what it had reached."""

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result = result


class Terminated(Interrupted, SystemExit):
    """After SIGTERM or SIGHUP. If nobody catches it, the process exits as a shell reports that signal."""


def interruption(result: Any, number: int) -> Interrupted:
    if number == signal.SIGINT:
        return Interrupted(result)
    error = Terminated(result)
    error.code = 128 + number
    return error
