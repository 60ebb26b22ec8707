"""The named tuples that buffers return."""

from collections import namedtuple
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

# A buffer is generic in the names of its extra fields: `str` if it has any, and its batches are then `Any`.
# Otherwise they have one of the types below, whose fields are arrays, tensors, or dicts of those.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    ExtraName = TypeVar("ExtraName", covariant=True, default=object)
else:
    from typing import TypeVar

    ExtraName = TypeVar("ExtraName", covariant=True)


class ReplayBatch(NamedTuple):
    obs: Any
    actions: Any
    rewards: Any
    next_obs: Any
    terminated: Any
    discounts: Any


class PrioritizedBatch(NamedTuple):
    obs: Any
    actions: Any
    rewards: Any
    next_obs: Any
    terminated: Any
    discounts: Any
    weights: Any
    keys: Any


class RolloutBatch(NamedTuple):
    obs: Any
    actions: Any
    log_probs: Any
    values: Any
    returns: Any
    advantages: Any


class RolloutSteps(NamedTuple):
    obs: Any
    actions: Any
    log_probs: Any
    values: Any
    returns: Any
    advantages: Any
    rewards: Any
    terminated: Any
    truncated: Any
    first: Any
    valid: Any
    envs: Any


class CFRBatch(NamedTuple):
    info_states: Any
    legal_masks: Any
    regrets: Any
    strategies: Any


@cache
def batch_type(names: tuple[str, ...]) -> type[Any]:
    """A named tuple with these fields. Unlike most classes made at run time, it pickles."""

    class Batch(namedtuple("Batch", names)):  # type: ignore[misc]
        __slots__ = ()

        def __reduce__(self) -> tuple[Any, ...]:
            return _rebuild, (names, tuple(self))

    return Batch


def _rebuild(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return batch_type(names)(*values)
