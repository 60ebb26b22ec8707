"""The side of `SubprocEnv` that runs in the workers."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from fastrl._core.checks import describe
from fastrl.optical._game import PAUSE, RwaGame


def is_game(value: object) -> bool:
    return hasattr(value, "step") and hasattr(value, "reset") and not isinstance(value, type)


class WorkerGame:
    """A game with autoreset and its own global generator, so that its neighbours do not affect it."""

    def __init__(self, game: Any, seed: int) -> None:
        self._bits = np.random.MT19937(seed)
        self._game = game
        if not is_game(game):
            self._game = self._enter()()
        if not is_game(self._game):
            raise TypeError(
                f"The function must return a game with reset and step, got {describe(self._game)}."
            )

    def _enter(self) -> Any:
        np.random.set_bit_generator(self._bits)  # type: ignore[attr-defined]
        return self._game

    def action_range(self) -> tuple[int, int] | None:
        if isinstance(self._game, RwaGame):
            return PAUSE, self._game.NO_ACTION
        space = getattr(self._game, "action_space", None)
        return (int(space.start), int(space.start + space.n) - 1) if isinstance(space, Discrete) else None

    def reset(self) -> tuple[Any, ...]:
        result = self._enter().reset()
        if isinstance(result, tuple | list) and len(result) == 4:
            return tuple(result)
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping):
            return result[0], 0, False, result[1]
        return result, 0, False, None

    def step(self, action: Any) -> tuple[Any, ...]:
        obs, reward, *flags, info = self._enter().step(action)
        if len(flags) not in (1, 2):
            raise TypeError(f"step must return four or five values, got {len(flags) + 3}.")
        done = any(flags)
        if not done or (isinstance(self._game, RwaGame) and action == PAUSE):
            return obs, reward, done, info
        final = deepcopy({"final_obs": obs, "final_info": info})  # the reset may reuse their memory
        if isinstance(info, Mapping):
            final = {**final["final_info"], **final}
        if len(flags) == 2:
            final |= {"terminated": bool(flags[0]), "truncated": bool(flags[1])}
        return self.reset()[0], reward, True, final

    def paths(self, pair: Sequence[Any]) -> Any:
        return self._enter().k_shortest_paths(*pair)

    def fit(self, paths: Any) -> Any:
        return self._enter().net.exist_rw_allocation(paths)

    def net(self) -> Any:
        return self._game.net

    def close(self) -> None:
        if hasattr(self._game, "close"):
            self._game.close()
