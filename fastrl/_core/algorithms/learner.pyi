from collections.abc import Callable

from typing_extensions import disjoint_base

@disjoint_base
class Learner:
    poll: Callable[[], None] | None
