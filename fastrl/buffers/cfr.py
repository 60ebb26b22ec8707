"""The memory of Deep CFR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.shared_ring import new_ring
from fastrl._core.checks import as_choice, as_int, describe
from fastrl._core.memory import check_fits
from fastrl._util.files import StrPath
from fastrl.buffers.base import Seed
from fastrl.buffers.batch import CFRBatch, batch_type
from fastrl.buffers.ring import EVICTIONS, Eviction, RingBuffer
from fastrl.buffers.state import State, StateReader, restore_ring, ring_state

# The arguments of `add`, and what batches and checkpoint dictionaries call them.
_PLURALS = dict(zip(("info_state", "legal_mask", "regrets", "strategy"), CFRBatch._fields, strict=True))


def _key(field: Field) -> str:
    return _PLURALS[field.name]


def _stored(name: str) -> Any:
    """A column under the name that the original interface has for it."""
    return property(lambda buffer: torch.from_numpy(buffer._ring.columns[name]))


class CFRBuffer(RingBuffer):
    """Rows of `(info_state, legal_mask, regrets, strategy)`, all float32, sampled as CPU tensors.

    `add` and `extend` take those four. States and regrets must be finite, except that an illegal action's
    regret may be minus infinity. A mask holds 0 and 1. A strategy need not sum to 1 but is not negative; a
    rounding error down to -1e-6 is stored as 0.

    Args:
        max_size: The most rows to keep. Memory is taken up only as rows arrive.
        feat_dim: The length of an information state.
        num_actions: The length of the other three.
        eviction: "fifo" keeps the newest rows. Deep CFR needs "reservoir", a uniform sample of all of them.
        path: Keep the rows in this folder, as `RingBuffer` does.
        seed: Without one, a seed is drawn from torch's global generator.

    Example:
        >>> buffer = CFRBuffer(100, feat_dim=3, num_actions=2)
        >>> buffer.add([0.0, 1.0, 0.0], [1, 1], [0.5, -0.5], [1.0, 0.0])
        >>> info_states, legal_masks, regrets, strategies = buffer.sample(64)
        >>> regrets
        tensor([[ 0.5000, -0.5000]])
    """

    _KIND = "CFRBuffer"
    _CAPACITY = "max_size"
    _row_key = staticmethod(_key)

    _info_states = _stored("info_state")
    _legal_masks = _stored("legal_mask")
    _regrets = _stored("regrets")
    _strategies = _stored("strategy")

    def __init__(
        self,
        max_size: int = 10_000_000,
        feat_dim: int = 55,
        num_actions: int = 5,
        *,
        eviction: Eviction = "fifo",
        path: StrPath | None = None,
        seed: Seed = None,
    ) -> None:
        max_size = as_int("max_size", max_size, 1)
        feat_dim, num_actions = as_int("feat_dim", feat_dim, 1), as_int("num_actions", num_actions, 1)
        reservoir = as_choice("eviction", eviction, EVICTIONS) == "reservoir"
        check_fits(
            f"A row of feat_dim {feat_dim} and num_actions {num_actions}", 4 * feat_dim + 12 * num_actions
        )
        real = np.dtype(np.float32)
        fields = [
            Field("info_state", (feat_dim,), real, "finite"),
            Field("legal_mask", (num_actions,), real, "binary"),
            Field("regrets", (num_actions,), real, "masked"),
            Field("strategy", (num_actions,), real, "non-negative"),
        ]
        stream = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
        self._settings = {
            "max_size": max_size,
            "feat_dim": feat_dim,
            "num_actions": num_actions,
            "eviction": eviction,
        }
        with self._stored_in(path) as files:
            options = {"reservoir": reservoir, "seed": stream, "what": f"max_size {max_size}"}
            self._ring = new_ring(fields, max_size, files=files, linked=False, **options)
        self._ring.seeded = seed is not None
        self._row_sampler = Sampler(self._ring)
        self._batch = batch_type(tuple(_PLURALS.values()))
        self._device = torch.device("cpu")

    @property
    def max_size(self) -> int:
        return self._ring.capacity

    @property
    def feat_dim(self) -> int:
        return self._settings["feat_dim"]

    @property
    def num_actions(self) -> int:
        return self._settings["num_actions"]

    @property
    def ptr(self) -> int:
        """The slot that the next row takes, unless this is a full reservoir."""
        with self._locked():
            return self._ring.ptr

    @property
    def size(self) -> int:
        return self._ring.size

    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> CFRBatch:
        """`(info_states, legal_masks, regrets, strategies)` of `min(batch_size, len(self))` uniform draws."""
        batch_size, size = as_int("batch_size", batch_size), self._ring.size
        if batch_size == 0 and size:
            return self._batch(*self._to_device(self._ring.take(())))
        return super().sample(min(batch_size, size) or 1, replace=replace, out=out)

    def _state(self) -> State:
        return {"ptr": self._ring.ptr, **ring_state(self._ring, _key)}

    def _restore(self, reader: StateReader) -> None:
        restore_ring(self._ring, reader, _key)
        reader.unread.clear()  # `ptr`, and entries of the user's own, which these dictionaries may have

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a checkpoint dictionary.

        Besides `state_dict()`, it takes one with only the four fields, `size` and `ptr`, and one with only
        the four fields, oldest row first. The capacity may differ; if the rows do not all fit, a warning says
        how many were left out.
        """
        reader = StateReader(state)
        if "size" in reader:
            size = reader.count("size")
            ptr = reader.count("ptr", 0, size)
        else:
            masks = reader.get("legal_masks")
            try:
                size, ptr = len(masks), 0
            except TypeError:
                raise TypeError(f"state['legal_masks'] must hold rows, got {describe(masks)}.") from None
        implied = {"version": 1, "size": size, "seen": size + ptr % max(size, 1)}
        stream = {"rng": self._ring.rng_words.view(np.int64), "seeded": self._ring.seeded}
        super().load_state_dict({**implied, **stream, **state})
