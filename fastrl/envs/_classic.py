"""Gymnasium's classic control tasks in compiled code. CartPole is in `_cartpole`, which pickles name."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastrl._core.checks import as_real, describe
from fastrl._core.envs import classic
from fastrl.envs._array import ArrayVectorEnv

_FARTHEST = 1e300  # of a start, so that the width of its range is finite


def box(*high: float) -> spaces.Box:
    return spaces.Box(-np.array(high, np.float32), np.array(high, np.float32))


class ClassicVectorEnv(ArrayVectorEnv):
    """For the same seeds and actions, gives what a `SyncVectorEnv` of Gymnasium's environments gives.

    Attributes:
        arguments: For each argument of Gymnasium's constructor, the name in `PHYSICS` that it sets.
        _choices: The values of those physics that are not numbers. A row holds the index of one.
        _constants: Further attributes, which cannot be set.
    """

    arguments: ClassVar[dict[str, str]] = {}
    _dynamics: ClassVar[type[classic.Classic]]
    _state_size: ClassVar[int]
    _choices: ClassVar[dict[str, tuple[object, ...]]] = {}
    _constants: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        num_envs: int,
        *,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **arguments: object,
    ) -> None:
        self._first_physics = self._dynamics.PHYSICS | {
            self.arguments[name]: self._as_physics(name, self.arguments[name], value)
            for name, value in arguments.items()
        }
        super().__init__(num_envs, *self._spaces(), self._state_size, max_episode_steps, autoreset_mode)

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        """Of one environment's observations and actions."""
        raise NotImplementedError

    def _make_dynamics(self) -> classic.Classic:
        if "_physics" not in vars(self):
            self._physics = np.tile(list(self._first_physics.values()), (self.num_envs, 1))
        return self._dynamics(self._state, self._generators, *self._layouts(), self._physics)

    def _as_physics(self, label: str, name: str, value: object) -> float:
        if (choices := self._choices.get(name)) is None:
            return value if isinstance(value, float) and math.isinf(value) else as_real(label, value)
        if not (isinstance(value, str | int | np.bool_) and value in choices):
            raise ValueError(f"{label} must be {' or '.join(map(repr, choices))}, got {describe(value)}.")
        return choices.index(value)

    def _get_member(self, index: int, name: str) -> Any:
        if name in self._dynamics.PHYSICS:
            number = self._physics.item(index, list(self._dynamics.PHYSICS).index(name))
            return self._choices[name][bool(number)] if name in self._choices else number
        return self._constants[name].copy() if name in self._constants else super()._get_member(index, name)

    def _set_member(self, index: int, name: str, value: object) -> None:
        if name in self._dynamics.PHYSICS:
            self._physics[index, list(self._dynamics.PHYSICS).index(name)] = self._as_physics(
                name, name, value
            )
        else:
            super()._set_member(index, name, value)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return super()._arrays() | {"physics": self._physics}

    def _reset_options(self, options: Mapping[str, Any]) -> NDArray[np.float64]:
        """`low` and `high`, or the pendulum's two half-widths, bound the first state of this one reset."""
        usual = self._dynamics.START
        if unknown := {name: value for name, value in options.items() if name not in usual}:
            super()._reset_options(unknown)
        bounds: list[float] = []
        for name, value in {**usual, **options}.items():
            least = -_FARTHEST if name == "low" else bounds[0] if name == "high" else 0
            bounds.append(as_real(f'options["{name}"]', value, least, _FARTHEST))
        return np.array(bounds)


class PendulumVectorEnv(ClassicVectorEnv):
    arguments: ClassVar = {"g": "g"}
    _dynamics, _state_size = classic.Pendulum, 2

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        return box(1, 1, 8), box(2)


class AcrobotVectorEnv(ClassicVectorEnv):
    _dynamics, _state_size = classic.Acrobot, 4
    _choices: ClassVar = {"book_or_nips": ("book", "nips")}
    _constants: ClassVar = {"AVAIL_TORQUE": [-1.0, 0.0, 1]}

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        return box(1, 1, 1, 1, 4 * math.pi, 9 * math.pi), spaces.Discrete(3)


_CAR_LOW, _CAR_HIGH = np.array([[-1.2, -0.07], [0.6, 0.07]], np.float32)


class MountainCarVectorEnv(ClassicVectorEnv):
    arguments: ClassVar = {"goal_velocity": "goal_velocity"}
    _dynamics, _state_size = classic.MountainCar, 2
    _constants: ClassVar = {"low": _CAR_LOW, "high": _CAR_HIGH}

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        return spaces.Box(_CAR_LOW, _CAR_HIGH), spaces.Discrete(3)


class ContinuousMountainCarVectorEnv(ClassicVectorEnv):
    arguments: ClassVar = {"goal_velocity": "goal_velocity"}
    _dynamics, _state_size = classic.ContinuousMountainCar, 2
    _constants: ClassVar = {"low_state": _CAR_LOW, "high_state": _CAR_HIGH}

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        return spaces.Box(_CAR_LOW, _CAR_HIGH), box(1)
