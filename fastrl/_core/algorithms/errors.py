"""How training ends early, whichever learner runs it."""


class DivergedError(FloatingPointError):
    """The networks are past use, so the run keeps its last checkpoint."""


def diverged(what: str) -> DivergedError:
    return DivergedError(
        f"Training stopped because {what} is no longer finite. Lower learning_rate, or scale down the "
        "environment's observations and rewards."
    )
