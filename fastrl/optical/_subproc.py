"""Games side by side in worker processes, with the interface of GRWA's `SubprocEnv`."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from fastrl._core.checks import as_int, describe, is_iterable
from fastrl.optical._game import PAUSE, RwaGame
from fastrl.parallel._workers.group import EnvGroup

Results = tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]


class SubprocEnv:
    """N games in worker processes. `reset` and `step_wait` return observations, rewards, dones and infos.

    A game that finishes restarts at once. Its row then holds done true, its last reward, the new episode's
    first observation, and as its info a dict with the finished episode's "final_obs" and "final_info".

    Args:
        envs: Games, or functions that make them. A game's `reset` returns four values like `RwaGame`'s, or an
            observation and an info dict like Gymnasium's, and its `step` four or five. Each game has a global
            NumPy generator of its own, seeded from the caller's.
        workers: Processes to share the games among; by default one for each core.
    """

    def __init__(self, envs: Iterable[Any], *, workers: int | None = None) -> None:
        games = _as_games(envs)
        seeds = np.random.randint(2**63, size=len(games)).tolist()
        factories = [partial(_Seat, *each) for each in zip(games, seeds, strict=True)]
        self._group = EnvGroup("envs", factories, workers=workers)
        self._ranges: list[tuple[int, int] | None] = self._group.call(_Seat.action_range)
        self.num_envs = len(games)

    @property
    def waiting(self) -> bool:
        """Whether a step has been sent and not yet collected."""
        return self._group.pending

    @property
    def closed(self) -> bool:
        return self._group.closed

    def reset(self) -> Results:
        return _stack_results(self._group.call(_Seat.reset))

    def step_async(self, actions: Iterable[Any]) -> None:
        """Send an action to each game. If one is out of range, no game moves."""
        actions = self._one_each("actions", actions)
        for index, (action, bounds) in enumerate(zip(actions, self._ranges, strict=True)):
            if bounds is not None:
                actions[index] = as_int(f"actions[{index}]", _unwrapped(action), *bounds)
        self._group.call_async(_Seat.step, [(action,) for action in actions])

    def step_wait(self, timeout: float | None = None) -> Results:
        """Collect the step. After a `TimeoutError` it is still pending."""
        return _stack_results(self._group.call_wait(timeout))

    def k_shortest_paths(self, src_dst: Iterable[Sequence[Any]]) -> list[Any]:
        """Each game's candidate paths for its (source, destination) pair."""
        return self._group.call(_Seat.paths, [(pair,) for pair in self._one_each("src_dst", src_dst)])

    def exist_rw_allocation(
        self, path_list: Iterable[Any]
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The first fit in each game's list of paths, as (N,) arrays: found, path index and wavelength."""
        answers = self._group.call(_Seat.fit, [(paths,) for paths in self._one_each("path_list", path_list)])
        found, path_index, wave_index = map(np.array, zip(*answers, strict=True))
        return found, path_index, wave_index

    def net(self) -> list[Any]:
        """A copy of each game's `net`."""
        return self._group.call(_Seat.net)

    def close(self, timeout: float | None = None) -> None:
        """Close every game and end the workers, by force after `timeout` seconds. It can be repeated."""
        self._group.close(timeout)

    def __enter__(self) -> "SubprocEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _one_each(self, name: str, values: Iterable[Any]) -> list[Any]:
        self._group.check_idle()
        expected = f"{name} must have one entry for each of {self.num_envs} games"
        try:
            entries = list(values)
        except TypeError:
            raise TypeError(f"{expected}, got {describe(values)}.") from None
        if len(entries) != self.num_envs:
            raise ValueError(f"{expected}, got {len(entries)}.")
        return entries


def _is_game(value: object) -> bool:
    return hasattr(value, "step") and hasattr(value, "reset") and not isinstance(value, type)


def _as_games(envs: Iterable[Any]) -> list[Any]:
    if not is_iterable(envs):
        raise TypeError(f"envs must be a list of games or of functions that make them, got {describe(envs)}.")
    games = list(envs)
    first: dict[int, int] = {}
    for index, game in enumerate(games):
        if not (_is_game(game) or callable(game)):
            raise TypeError(
                f"envs[{index}] must be a game or a function that makes one, got {describe(game)}."
            )
        if _is_game(game) and first.setdefault(id(game), index) != index:
            raise ValueError(f"envs[{index}] must be a game of its own, got envs[{first[id(game)]}] again.")
    return games


def _unwrapped(action: Any) -> Any:
    """An action from an (N, 1) column of them counts as its one value."""
    return action[0] if getattr(action, "shape", None) == (1,) else action


def _stack_results(results: list[tuple[Any, ...]]) -> Results:
    obs, rewards, dones, infos = zip(*results, strict=True)
    alike = len({(type(info), _as_row(info).shape) for info in infos}) == 1
    return (
        _stack("observation", obs),
        _stack("reward", rewards),
        _stack("done flag", dones),
        _stack("info", infos) if alike else np.fromiter(infos, object, len(infos)),
    )


def _as_row(value: object) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError:  # parts of unequal shapes stay together as one object
        return np.fromiter([value], object, 1).reshape(())


def _stack(what: str, values: Sequence[object]) -> NDArray[Any]:
    rows = [_as_row(value) for value in values]
    for index, row in enumerate(rows):
        if row.shape != rows[0].shape:
            raise ValueError(
                f"The {what} of environment {index} has shape {row.shape}, but that of environment 0 has "
                f"shape {rows[0].shape}."
            )
    return np.stack(rows)


class _Seat:
    """A game in its worker. It keeps its own global generator, so that its neighbours do not affect it."""

    def __init__(self, game: Any, seed: int) -> None:
        self._bits = np.random.MT19937(seed)
        self._game = game
        if not _is_game(game):
            self._game = self._enter()()
        if not _is_game(self._game):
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
