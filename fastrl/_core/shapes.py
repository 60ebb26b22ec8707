"""Rules about shapes that hold on every device. They are plain Python, which `torch.compile` can trace."""

Shape = tuple[int, ...]


def wrong_shape(name: str, actual: Shape, shape: Shape, *, leading: bool = False) -> ValueError:
    """The error for an argument that must have `shape`, or with `leading` may have only its first axes."""
    hint = " It may also have only the leading axes." if leading and len(shape) > 1 else ""
    if actual == shape[::-1]:
        hint = f" The axes look swapped; try {name}.T."
    elif actual == (*shape, 1) or (leading and actual[-1:] == (1,) and leads(actual[:-1], shape)):
        hint = f" Try {name}.squeeze(-1)."
    return ValueError(f"{name} must have shape {shape}, got {actual}.{hint}")


def leads(actual: Shape, shape: Shape) -> bool:
    """Whether `actual` is one or more of the first axes of `shape`."""
    return len(actual) > 0 and actual == shape[: len(actual)]


def has_critics_apart(next_q: object) -> bool:
    """Whether `next_q` has an item for each critic. A list of lists is a table."""
    if isinstance(next_q, list):
        return len(next_q) > 0 and getattr(next_q[0], "ndim", 0) > 0
    return isinstance(next_q, tuple) and len(next_q) > 0


def wrong_critics(actual: Shape, apart: bool) -> ValueError:
    return ValueError(
        "next_q must have shape (B, critics), or be a tuple of each critic's (B,) or (B, 1), "
        f"got {'a tuple that starts with ' if apart else ''}{actual}."
    )
