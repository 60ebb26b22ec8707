"""The reservoirs: one of regrets for each player, and one of strategies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastrl._core.checks import as_int
from fastrl._core.grouping import sum_by_key
from fastrl._core.memory import check_fits
from fastrl.agents._nn.arrays import Array, section
from fastrl.agents._run.checkpoint import State
from fastrl.buffers import checkpoint
from fastrl.buffers.access import restore, state_views, table_of
from fastrl.buffers.ring import RingBuffer

_DRAW_BYTES = 32 << 20  # of rows that are merged at a time
_KIND = "DeepCFRMemories"


class Rows(NamedTuple):
    """Each row stands for samples of one information state: their weighted mean, and their total weight."""

    inputs: Array
    targets: Array
    weights: Array


def merged(rows: Rows) -> Rows:
    """One float32 row for each information state. A fit's loss has the same gradient as before."""
    values = np.empty((len(rows.weights), 1 + rows.targets.shape[1]))
    values[:, 0] = rows.weights
    np.multiply(rows.targets, values[:, :1], out=values[:, 1:])
    firsts, sums = sum_by_key(np.ascontiguousarray(rows.inputs, np.float32).view(np.uint32), values)
    means = sums[:, 1:] / sums[:, :1]
    return Rows(rows.inputs[firsts], means.astype(np.float32), sums[:, 0].astype(np.float32))


def _row_bytes(width: int, actions: int) -> int:
    return 4 * (width + actions + 1) + 8  # with the reservoir's arrival counter


class Memory(RingBuffer):
    def __init__(self, capacity: int, width: int, actions: int, seed: int | np.random.Generator) -> None:
        shapes = {"inputs": (width,), "targets": (actions,), "weights": ()}
        fields = {name: (shape, "float32") for name, shape in shapes.items()}
        super().__init__(capacity, fields, eviction="reservoir", seed=seed)
        self._row_bytes = _row_bytes(width, actions)

    def remember(self, rows: Rows, iteration: int) -> None:
        """Store rows whose weights count samples. Each sample weighs as much as its iteration's number."""
        self.extend(rows.inputs, rows.targets, rows.weights * iteration)

    def batches(self, size: int, count: int, rng: np.random.Generator) -> Iterator[Rows]:
        """`count` batches of at most `size` distinct information states, whose weights average about 1.

        The draws come from `rng` and not from the buffer, so an interrupted fit does not change its state.
        """
        while count and len(self):
            drawn = min(len(self), max(size, _DRAW_BYTES // self._row_bytes))
            whole = drawn == len(self)
            slots = np.arange(drawn) if whole else rng.choice(len(self), drawn, replace=False)
            pool = merged(Rows(*table_of(self).take(slots)))
            pool = pool._replace(weights=pool.weights / pool.weights.mean())
            for _ in range(count if whole else min(count, drawn // size)):
                count -= 1
                if len(pool.weights) <= size:
                    yield pool
                else:
                    chosen = rng.choice(len(pool.weights), size, replace=False)
                    yield Rows(*(array[chosen] for array in pool))


class Memories(list[Memory]):
    """Reservoirs of one size, which are saved to one file."""

    def __init__(self, count: int, capacity: int, width: int, actions: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        super().__init__(
            Memory(capacity, width, actions, rng) for _ in range(as_int("count", count, 1, 1001))
        )
        self._settings = {"count": count, "capacity": capacity, "width": width, "actions": actions}

    @classmethod
    def within(cls, megabytes: float, count: int, width: int, actions: int, seed: int) -> Memories:
        check_fits(f"memory_mb {megabytes:g}", int(megabytes) * 10**6)
        one_each = count * _row_bytes(width, actions)
        if megabytes * 1e6 < one_each:
            raise ValueError(
                f"memory_mb must be at least {one_each / 1e6:g} for this game, got {megabytes:g}."
            )
        return cls(count, int(megabytes * 1e6) // one_each, width, actions, seed)

    def save(self, path: Path) -> None:
        state = {
            f"{number}.{name}": value
            for number, memory in enumerate(self)
            for name, value in state_views(memory).items()
        }
        checkpoint.write(path, _KIND, self._settings, state)

    @classmethod
    def load(cls, path: Path) -> Memories:
        with checkpoint.read(path, _KIND) as (settings, state):
            memories = cls(**settings, seed=0)
            for number, memory in enumerate(memories):
                restore(memory, section(f"{number}.", state))
        return memories


@dataclass
class Store:
    """The memories' part of a checkpoint.

    Attributes:
        buffer: The players' regret memories, then the strategy memory.
        shards: How many whole shards they hold of the traversals in progress.
        deliveries: How many batches of rows they hold from the next shard.
    """

    buffer: Memories
    shards: int = 0
    deliveries: int = 0

    def state(self) -> State:
        return {"shards": self.shards, "deliveries": self.deliveries}

    def restore(self, state: State) -> None:
        self.shards = as_int("shards", state["shards"])
        self.deliveries = as_int("deliveries", state["deliveries"])
