"""How training ends early, whichever learner runs it."""


def diverged(what: str) -> FloatingPointError:
    return FloatingPointError(
        f"Training stopped because {what} is no longer finite. Lower learning_rate, and check that the "
        "environment's observations and rewards are finite."
    )
