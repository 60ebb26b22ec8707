"""Gymnasium ids for environments that are written in Numba."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int, as_real, as_text, describe
from fastrl.envs._numba import NumbaVectorEnv, check_definition
from fastrl.envs._single import SingleEnv, check_no_rendering
from fastrl.parallel._conventions import as_seed

ENTRY_POINT = f"{__name__}:NumbaEnv"


def register(id: str, reset: Callable[..., Any], step: Callable[..., Any], **options: Any) -> None:
    """Give a Numba environment an id, for `gymnasium.make`, `fastrl.make_vec` and `fastrl train`.

    Nothing is compiled until an environment is made.

    Args:
        id: Such as "Walk-v0".
        reset: As for `NumbaVectorEnv`.
        step: Likewise.
        **options: Its `observation_space` and `action_space`, and any of `observe`, `mask`, `state_size` and
            `max_episode_steps`; and Gymnasium's `reward_threshold`.

    Example:
        >>> from gymnasium import spaces
        >>> def reset(state, rng):
        ...     state[0] = 0
        >>> def step(state, action, rng):
        ...     state[0] += action
        ...     return -1.0, state[0] == 9
        >>> cells, moves = spaces.Discrete(10), spaces.Discrete(2)
        >>> register("Corridor-v0", reset, step, observation_space=cells, action_space=moves)
        >>> gym.spec("Corridor-v0").name
        'Corridor'
    """
    try:
        gym.envs.registration.parse_env_id(as_text("id", id))
    except gym.error.Error:
        raise ValueError(f'id must be a name such as "Walk-v0", got {describe(id)}.') from None
    if ":" in id:
        raise ValueError(f"id must have no colon, which stands after a module's name, got {describe(id)}.")
    limit, threshold = options.pop("max_episode_steps", None), options.pop("reward_threshold", None)
    try:
        inspect.signature(check_definition).bind(reset, step, **options)
    except TypeError as error:
        raise TypeError(f"register() {error}.") from None
    check_definition(reset, step, **options)
    gym.register(
        id,
        entry_point=ENTRY_POINT,
        vector_entry_point="fastrl.envs:NumbaVectorEnv",
        max_episode_steps=None if limit is None else as_int("max_episode_steps", limit, 1),
        reward_threshold=None if threshold is None else as_real("reward_threshold", threshold),
        kwargs={"reset": reset, "step": step, **options},
    )


class NumbaEnv(SingleEnv):
    """One environment of `NumbaVectorEnv`. Its functions draw from `np_random`."""

    _vector: NumbaVectorEnv

    def __init__(self, *, render_mode: None = None, **definition: Any) -> None:
        check_no_rendering(render_mode)
        super().__init__(NumbaVectorEnv(num_envs=1, autoreset_mode=AutoresetMode.DISABLED, **definition))

    @property
    def state(self) -> NDArray[np.float64]:
        """A view, which steps change and which you may write to."""
        return self._vector.state[0]

    @state.setter
    def state(self, value: ArrayLike) -> None:
        self._vector._set_member(0, "state", value)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self, seed=None if seed is None else as_seed("seed", seed))
        self._vector.spec = self.spec
        self._share_generator()
        return super().reset(options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._share_generator()
        return super().step(action)

    def action_masks(self) -> NDArray[np.bool_]:
        """(A,), as sb3-contrib's MaskablePPO asks for it."""
        return self._vector.action_masks()[0]

    def _share_generator(self) -> None:
        if self._vector._generators.get(0) is not self.np_random:
            self._vector._set_member(0, "np_random", self.np_random)
