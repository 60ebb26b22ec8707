"""In a child process, a ring's copy gets a usable lock and, if unseeded, its own stream."""

from __future__ import annotations

import os
import sys
from typing import Protocol
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import seed_words


class Ring(Protocol):
    rng_words: NDArray[np.uint64]
    seeded: bool

    def forget_other_threads(self) -> None: ...


RINGS: WeakSet[Ring] = WeakSet()
_children = 0


def words_for_pickle(ring: Ring) -> NDArray[np.uint64]:
    """A pickle's random state. `multiprocessing` pickles what a child inherits unless it forks."""
    context = sys.modules.get("multiprocessing.context")
    if context is None or context.get_spawning_popen() is None:
        return ring.rng_words
    _count_child()
    return _words_for_child(ring)


def _words_for_child(ring: Ring) -> NDArray[np.uint64]:
    """Derived and not drawn anew, so that a program which seeds a global generator still repeats."""
    if ring.seeded:
        return ring.rng_words
    return seed_words(np.random.default_rng([*ring.rng_words.tolist(), _children]))


def _count_child() -> None:
    global _children
    _children += 1


def _after_fork() -> None:
    for ring in RINGS:
        ring.forget_other_threads()
        ring.rng_words = _words_for_child(ring)


os.register_at_fork(before=_count_child, after_in_child=_after_fork)
