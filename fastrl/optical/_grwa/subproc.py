"""Games side by side in worker processes, with the interface of GRWA's `SubprocEnv`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_int, as_iterable, describe
from fastrl.optical._checks import as_list
from fastrl.optical._grwa.worker import WorkerGame, is_game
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
        factories = [partial(WorkerGame, *each) for each in zip(games, seeds, strict=True)]
        self._group = EnvGroup("envs", factories, workers=workers)
        self._ranges: list[tuple[int, int] | None] = self._group.call(WorkerGame.action_range)
        self.num_envs = len(games)

    @property
    def waiting(self) -> bool:
        """Whether a step has been sent and not yet collected."""
        return self._group.pending

    @property
    def closed(self) -> bool:
        return self._group.closed

    def reset(self) -> Results:
        return _stack_results(self._group.call(WorkerGame.reset))

    def step_async(self, actions: Iterable[Any]) -> None:
        """Send an action to each game. If one is out of range, no game moves."""
        actions = self._one_each("actions", actions)
        for index, (action, bounds) in enumerate(zip(actions, self._ranges, strict=True)):
            if bounds is not None:
                actions[index] = as_int(f"actions[{index}]", _unwrapped(action), *bounds)
        self._group.call_async(WorkerGame.step, [*zip(actions)])

    def step_wait(self, timeout: float | None = None) -> Results:
        """Collect the step. After a `TimeoutError` it is still pending."""
        return _stack_results(self._group.call_wait(timeout))

    def k_shortest_paths(self, src_dst: Iterable[Sequence[Any]]) -> list[Any]:
        """Each game's candidate paths for its (source, destination) pair."""
        return self._group.call(WorkerGame.paths, [*zip(self._one_each("src_dst", src_dst))])

    def exist_rw_allocation(
        self, path_list: Iterable[Any]
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The first fit in each game's list of paths, as (N,) arrays: found, path index and wavelength."""
        results = self._group.call(WorkerGame.fit, [*zip(self._one_each("path_list", path_list))])
        found, path_index, wave_index = map(np.array, zip(*results, strict=True))
        return found, path_index, wave_index

    def net(self) -> list[Any]:
        """A copy of each game's `net`."""
        return self._group.call(WorkerGame.net)

    def close(self, timeout: float | None = None) -> None:
        """Close every game and end the workers, by force after `timeout` seconds. It can be repeated."""
        self._group.close(timeout)

    def __enter__(self) -> "SubprocEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _one_each(self, name: str, values: Iterable[Any]) -> list[Any]:
        self._group.check_idle()
        entries = as_list(name, values, f"a list with one entry for each of {self.num_envs} games")
        if len(entries) != self.num_envs:
            raise ValueError(
                f"{name} must have one entry for each of {self.num_envs} games, got {len(entries)}."
            )
        return entries


def _as_games(envs: Iterable[Any]) -> list[Any]:
    games = list(as_iterable("envs", envs, "a list of games or of functions that make them"))
    first: dict[int, int] = {}
    for index, game in enumerate(games):
        if not (is_game(game) or callable(game)):
            raise TypeError(
                f"envs[{index}] must be a game or a function that makes one, got {describe(game)}."
            )
        if is_game(game) and first.setdefault(id(game), index) != index:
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
