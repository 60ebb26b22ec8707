"""Hindsight experience replay."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, Literal, overload

from numpy.typing import NDArray

from fastrl._core.buffers.hindsight import STRATEGIES, HindsightSampler
from fastrl._core.checks import as_bool, as_choice, as_int, as_real, describe
from fastrl._spaces import Group, Leaf, Space, as_space
from fastrl._util.files import StrPath
from fastrl.buffers.base import Seed, Self
from fastrl.buffers.batch import ExtraName, ReplayBatch
from fastrl.buffers.replay import _UniformReplay

GoalFunction = Callable[[Any, Any, Any], Any]
_GOALS = ("achieved_goal", "desired_goal")
_FUNCTIONS = ("compute_reward", "compute_terminated")


def _check_goals(space: Space) -> None:
    parts = space.parts if isinstance(space, Group) else {}
    fields = [part.field(key) for key in _GOALS if isinstance(part := parts.get(key), Leaf)]
    if len(fields) < 2:
        came = f"the keys {describe(list(parts))}" if parts else "one array"
        raise TypeError(
            "observation_space must be a Dict with one array each as achieved_goal and desired_goal, "
            f"got {came}."
        )
    achieved, desired = (f"{field.dtype} {field.shape}" for field in fields)
    if achieved != desired:
        raise ValueError(
            "achieved_goal and desired_goal in observation_space must have one dtype and shape, "
            f"got {achieved} and {desired}."
        )


def _check_functions(compute_reward: object, compute_terminated: object) -> None:
    for name, function in zip(_FUNCTIONS, (compute_reward, compute_terminated), strict=True):
        if not callable(function) and (function is not None or name == "compute_reward"):
            raise TypeError(
                f"{name} must be a function of (achieved_goal, desired_goal, info), got {describe(function)}."
            )


def _not_loaded(*_arguments: object) -> None:
    raise RuntimeError("A stored buffer has no functions until it is given them.")


class HindsightReplayBuffer(_UniformReplay[ExtraName]):
    """One-step transitions, of which a share is sampled with a goal that its episode achieved.

    Andrychowicz et al. (2017), Hindsight Experience Replay. Unfinished episodes are sampled too.

    Args:
        observation_space: A Dict with `achieved_goal` and `desired_goal`, as in Gymnasium-Robotics.
        compute_reward: `compute_reward(achieved_goal, desired_goal, info)` gives the rewards of a batch of
            relabelled steps. `achieved_goal` is that of `next_obs`, and `info` a dict of the `extra_fields`.
        compute_terminated: Likewise, whether each relabelled step terminates. Otherwise it keeps its flag.
        strategy: The new goal is the one that a step of the same episode achieved: "future" draws that step
            from this one and the later ones, "episode" from all, and "final" takes the last.
        relabel: The share of a batch that gets a new goal, in [0, 1].

    The other arguments are those of `ReplayBuffer`.

    Example:
        >>> space = dict.fromkeys(["achieved_goal", "desired_goal"], ((), "int64"))
        >>> def compute_reward(achieved, desired, info):
        ...     return (achieved == desired) - 1.0
        >>> buffer = HindsightReplayBuffer(1000, space, ((), "int64"), compute_reward, relabel=1)
        >>> obs, next_obs = ({"achieved_goal": position, "desired_goal": 9} for position in (0, 1))
        >>> buffer.add(obs, 0, -1.0, next_obs, False, True)
        >>> batch = buffer.sample(2)
        >>> batch.obs["desired_goal"].tolist(), batch.rewards.tolist()
        ([1, 1], [0.0, 0.0])
    """

    _KIND = "HindsightReplayBuffer"
    _MARKS_EPISODES = True
    _row_sampler: HindsightSampler

    def __init__(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        compute_reward: GoalFunction,
        *,
        compute_terminated: GoalFunction | None = None,
        strategy: Literal["future", "final", "episode"] = "future",
        relabel: float = 0.8,
        num_envs: int | None = None,
        gamma: float = 0.99,
        share_observations: bool = False,
        reward_shape: int | tuple[int, ...] = (),
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        space = as_space("observation_space", observation_space)
        _check_goals(space)
        _check_functions(compute_reward, compute_terminated)
        as_choice("strategy", strategy, STRATEGIES)
        relabel = as_real("relabel", relabel, 0, 1)
        super().__init__(
            capacity, space, action_space, num_envs=num_envs, gamma=gamma,
            share_observations=share_observations, reward_shape=reward_shape, extra_fields=extra_fields,
            autoreset=autoreset, device=device, seed=seed,
        )  # fmt: skip
        taken = self._settings.keys() - {"n_step", "frame_stack", "stacked"}
        self._settings = {name: value for name, value in self._settings.items() if name in taken}
        self._settings |= {"strategy": strategy, "relabel": relabel}
        self._set_functions(compute_reward, compute_terminated)
        self._row_sampler = HindsightSampler(self._ring, self._settings["num_envs"] or 1, strategy, relabel)

    def _set_functions(self, compute_reward: GoalFunction, compute_terminated: GoalFunction | None) -> None:
        """The settings, which are stored, say only whether there is one. A pickle has them as attributes."""
        self._functions = compute_reward, compute_terminated
        self._settings |= {"compute_reward": True, "compute_terminated": compute_terminated is not None}

    @overload
    def sample(
        self: HindsightReplayBuffer[str], batch_size: int, *, replace: bool = True, out: Any = None
    ) -> Any: ...
    @overload
    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> ReplayBatch: ...
    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> Any:
        """A batch as from `ReplayBuffer`, with its relabelled transitions spread evenly among the others.

        Those have the new `desired_goal` in `obs` and `next_obs`, and the reward for it. What is stored, and
        shown by `rows` and `take`, never changes.
        """
        arrays = None if out is None else self._arrays_of(out)
        batch_size, replace = as_int("batch_size", batch_size, 1), as_bool("replace", replace)
        arrays = self._row_sampler.relabelled(batch_size, replace, arrays, *self._functions)
        return self._assemble(arrays) if out is None else out

    @classmethod
    def load(  # type: ignore[override]
        cls: type[Self],
        path: StrPath,
        compute_reward: GoalFunction,
        *,
        compute_terminated: GoalFunction | None = None,
        capacity: int | None = None,
    ) -> Self:
        """The buffer that `save` wrote. A checkpoint holds no code, so give it its functions again."""
        _check_functions(compute_reward, compute_terminated)
        buffer: Any = super().load(path, capacity=capacity)
        if buffer._settings["compute_terminated"] and compute_terminated is None:
            raise TypeError("compute_terminated must be given, since the saved buffer had one, got None.")
        buffer._set_functions(compute_reward, compute_terminated)
        return buffer

    @classmethod
    def _from_settings(cls: type[Self], settings: Mapping[str, Any]) -> Self:
        functions = {name: _not_loaded if settings[name] else None for name in _FUNCTIONS}
        return super()._from_settings({**settings, **functions})

    def _completed(self, arrays: list[NDArray[Any]], indices: Any) -> list[NDArray[Any]]:
        return arrays[:-2]  # without the writer's marks
