"""Replay buffers for off-policy learning."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl._core.buffers.transitions import ReplayFront, Transitions
from fastrl._core.checks import as_bool, as_int, as_real, describe
from fastrl._spaces import Leaf, as_leaf, as_named_leaves, as_space, named_fields
from fastrl.buffers.base import Buffer, Seed
from fastrl.buffers.batch import batch_type
from fastrl.buffers.replay_state import replay_state, restore_replay
from fastrl.buffers.state import Reader, State

MAX_N_STEP = MAX_FRAME_STACK = 10_000
_STANDARD = ("obs", "actions", "rewards", "next_obs", "terminated", "discounts")
_TAKEN = (*_STANDARD, "action", "reward", "truncated", "valid", "weights", "keys")
_MUST_MATCH = ("num_envs", "n_step", "gamma", "frame_stack", "alpha")


class _Replay(ReplayFront, Buffer):
    """All but the choice of rows."""

    _CONTENTS = ("_transitions", "_ring")
    _DERIVED = ("_batch",)

    def _set_up(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        num_envs: int | None,
        n_step: int,
        gamma: float,
        share_observations: bool,
        frame_stack: int,
        extra_fields: Mapping[str, Any] | None,
        device: Any,
        seed: Seed,
        **prioritization: float,
    ) -> None:
        self._settings = {
            "capacity": as_int("capacity", capacity, 1),
            "observation_space": as_space("observation_space", observation_space),
            "action_space": as_leaf("action_space", action_space),
            "num_envs": None if num_envs is None else as_int("num_envs", num_envs, 1),
            "n_step": as_int("n_step", n_step, 1, MAX_N_STEP),
            "gamma": as_real("gamma", gamma, 0, 1),
            "share_observations": as_bool("share_observations", share_observations),
            "frame_stack": as_int("frame_stack", frame_stack, 1, MAX_FRAME_STACK),
            "extra_fields": as_named_leaves(
                "extra_fields", {} if extra_fields is None else extra_fields, _TAKEN
            ),
            **prioritization,
        }
        self._start(seed)
        self._use_device(device, self._transitions.outputs.fields)
        extras = self._settings["extra_fields"].parts
        self._batch = batch_type((*_STANDARD, *extras, *(("weights", "keys") if prioritization else ())))

    def _start(self, seed: Seed) -> None:
        settings = self._settings
        space = settings["observation_space"]
        self._transitions = Transitions(
            settings["capacity"],
            space.fields("obs"),
            space.fields("next_obs"),
            settings["action_space"].field("action"),
            named_fields(settings["extra_fields"]),
            flatten=None if isinstance(space, Leaf) else space.flatten,
            num_envs=settings["num_envs"],
            n_step=settings["n_step"],
            gamma=settings["gamma"],
            shared=settings["share_observations"] or settings["frame_stack"] > 1,
            stack=settings["frame_stack"],
            prioritization=(settings["alpha"], settings["eps"]) if "alpha" in settings else None,
            seed=seed,
        )
        self._ring = self._transitions.ring

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    def clear(self) -> None:
        """Forget every row and the episodes under way. The random stream goes on, and no key is reused."""
        empty = self._built(self._settings)
        with self._held():
            empty._ring.rng_words = self._ring.rng_words
            empty._ring.first_key = self._ring.first_key + self._ring.seen
            self._take_over(empty)

    def _sample(self, batch_size: int, replace: bool, out: Any, beta: float) -> Any:
        space = self._settings["observation_space"]
        arrays = None
        if out is not None:
            if not isinstance(out, self._batch) or any(array is None for array in out):
                raise TypeError(f"out must be an earlier batch of this buffer, got {describe(out)}.")
            obs, actions, rewards, next_obs, *rest = out
            arrays = [*space.flatten("out.obs", obs), *space.flatten("out.next_obs", next_obs)]
            arrays += [actions, rewards, *rest]
        arrays = self._transitions.sample(as_int("batch_size", batch_size, 1), replace, arrays, beta)
        if out is not None:
            return out
        arrays = self._delivered(arrays)
        if type(space) is Leaf:
            arrays.insert(3, arrays.pop(1))
            return tuple.__new__(self._batch, arrays)
        leaves = iter(arrays)
        obs, next_obs = space.assemble(leaves), space.assemble(leaves)
        return tuple.__new__(self._batch, (obs, next(leaves), next(leaves), next_obs, *leaves))

    def _state(self) -> State:
        fixed = {name: self._settings[name] for name in _MUST_MATCH if name in self._settings}
        return fixed | replay_state(self._transitions)

    def _restore(self, reader: Reader) -> None:
        for name in _MUST_MATCH:
            if name in self._settings:
                reader.expect(name, self._settings[name])
        restore_replay(self._transitions, reader)


class ReplayBuffer(_Replay):
    """Transitions, sampled uniformly. The options combine freely.

    Args:
        capacity: The most transitions to keep, of all environments together.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise, but one array.
        num_envs: With it, each argument of `add` has a leading axis of this length.
        n_step: A transition spans this many steps; fewer at the end of an episode, and for the newest ones
            until their later steps arrive.
        gamma: The discount, in [0, 1].
        share_observations: Keep an observation once, not as one step's `next_obs` and again as the next
            step's `obs`. Batches are the same either way.
        frame_stack: `add` takes single frames, and batches show the last this many along a new second axis,
            oldest first. An episode's first frame stands in for those before it. Implies sharing.
        extra_fields: `{name: (shape, dtype)}` of further values for `add` to take and batches to have.
        device: Return tensors on this torch device instead of arrays.
        seed: For sampling.

    Example:
        >>> buffer = ReplayBuffer(1000, ((2,), "float32"), ((), "int64"), gamma=0.5)
        >>> buffer.add([0, 0], 1, 2.0, [0, 1], False, False)
        >>> batch = buffer.sample(3)
        >>> batch.next_obs.shape, batch.discounts.tolist()
        ((3, 2), [0.5, 0.5, 0.5])
    """

    _KIND = "ReplayBuffer"

    def __init__(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        *,
        num_envs: int | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        share_observations: bool = False,
        frame_stack: int = 1,
        extra_fields: Mapping[str, Any] | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        self._set_up(
            capacity, observation_space, action_space, num_envs, n_step, gamma, share_observations,
            frame_stack, extra_fields, device, seed,
        )  # fmt: skip

    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> Any:
        """A batch with `obs`, `actions`, `rewards`, `next_obs`, `terminated`, `discounts` and any extras.

        `discounts` is gamma to the power of the steps taken, whether or not `terminated`. Read a batch by
        attribute: it may gain fields.

        Args:
            batch_size: With `replace=False`, at most the number of stored transitions.
            replace: Whether a transition may be drawn more than once.
            out: An earlier batch of the same size, to be overwritten and returned.
        """
        return self._sample(batch_size, as_bool("replace", replace), out, 0)


class PrioritizedReplayBuffer(_Replay):
    """Transitions, sampled in proportion to `(priority + eps) ** alpha` (Schaul et al., 2016).

    A new transition is as likely as the likeliest so far has been, and at first has weight 1.

    Args:
        alpha: From 0, uniform, to 1, in full proportion.
        eps: Added to each priority, so that none is 0.

    The other arguments are those of `ReplayBuffer`.

    Example:
        >>> buffer = PrioritizedReplayBuffer(1000, ((2,), "float32"), ((), "int64"))
        >>> buffer.add([0, 0], 1, 2.0, [0, 1], False, False)
        >>> batch = buffer.sample(2)
        >>> buffer.update_priorities(batch.keys, [0.3, 0.3])
        2
    """

    _KIND = "PrioritizedReplayBuffer"

    def __init__(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        *,
        num_envs: int | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        share_observations: bool = False,
        frame_stack: int = 1,
        extra_fields: Mapping[str, Any] | None = None,
        device: Any = None,
        seed: Seed = None,
        alpha: float = 0.6,
        eps: float = 1e-6,
    ) -> None:
        self._set_up(
            capacity, observation_space, action_space, num_envs, n_step, gamma, share_observations,
            frame_stack, extra_fields, device, seed,
            alpha=as_real("alpha", alpha, 0, 1), eps=as_real("eps", eps, 0, float(np.finfo(np.float32).max)),
        )  # fmt: skip

    def sample(self, batch_size: int, *, beta: float = 0.4, out: Any = None) -> Any:
        """A batch as from `ReplayBuffer`, and also `weights` and `keys`.

        One transition is drawn from each of `batch_size` equal shares of the total weight. `weights` are the
        importance weights, `probability ** -beta`, divided by the largest in the batch. `keys` are for
        `update_priorities`.
        """
        return self._sample(batch_size, True, out, as_real("beta", beta, 0, 1))

    def update_priorities(self, keys: Any, priorities: Any) -> int:
        """Set the priorities, such as absolute TD errors, of sampled transitions.

        A key whose transition has since been replaced is skipped. Returns how many were applied.
        """
        return self._transitions.priorities.update(keys, priorities)  # type: ignore[union-attr]
