"""Resets and steps of a Gymnasium vector environment, with seeds, actions and infos in SB3's forms."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fastrl._core.checks import describe
from fastrl.parallel._infos import Info, env_info
from fastrl.parallel._members import MembersVectorEnv
from fastrl.parallel._vector_env import WorkerVectorEnv, keep_infos_apart, reset_each

_ALE_SEEDS = 2**31  # ale-py takes seeds below this, and SB3 draws them up to twice as large


def batch_actions(space: spaces.Space[Any], actions: Any) -> Any:
    """SB3 has an action for each environment, and Gymnasium a batch for each part of a Tuple or Dict."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return actions
    keys: list[Any] = list(range(len(space)) if isinstance(space, spaces.Tuple) else space)
    try:
        if isinstance(actions, Mapping) or any(len(action) != len(keys) for action in actions):
            raise ValueError("The parts are not those of the space.")
        parts = {key: batch_actions(space[key], [action[key] for action in actions]) for key in keys}
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"actions must hold an action from {space} for each environment, got {describe(actions)}."
        ) from error
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


class _InfoKeys(VectorWrapper):
    """Goes beneath all other wrappers, to tell the infos of the environments from those that wrappers add."""

    keys: frozenset[Any] = frozenset()

    def step(self, actions: Any) -> Any:
        *results, infos = self.env.step(actions)
        self.keys = frozenset(infos)
        return *results, infos

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)


class Steps:
    """Drives `envs`, which resets on the same step and from now on belongs to this object."""

    def __init__(self, envs: Any) -> None:
        base = envs.unwrapped
        if getattr(base, "batch_size", envs.num_envs) != envs.num_envs and _is_ale(base):
            raise ValueError(f"SB3 steps all {envs.num_envs} environments, got batch_size={base.batch_size}.")
        self._envs = envs
        self._in_workers = isinstance(envs, WorkerVectorEnv)
        if self._in_workers:
            keep_infos_apart(envs)
        # SB3 stores an observation only after the next step, which must not overwrite it.
        if isinstance(base, WorkerVectorEnv):
            base.copy = True
        self._foreign = not isinstance(base, MembersVectorEnv)
        self._own: _InfoKeys | None = None
        if isinstance(wrapper := envs, VectorWrapper):
            while isinstance(wrapper.env, VectorWrapper):
                wrapper = wrapper.env
            wrapper.env = self._own = _InfoKeys(wrapper.env)
        self._actions: Any = None
        self._started = False

    def reset(
        self, seeds: list[int | None], options: list[dict[str, Any] | None]
    ) -> tuple[VecEnvObs, list[Info]]:
        """The observations and each environment's info, given a seed and options for each."""
        if self._in_workers:
            obs, by_env = reset_each(self._envs, seeds, options)
            return obs, self._split(by_env)
        if all(each is options[0] for each in options):
            obs, infos = self._reset(seeds, options[0])
        else:
            if not self._started:  # no environment can be reset alone before all have been
                self._reset(seeds, None)
            infos = []
            for index, each in enumerate(options):
                obs, given = self._reset(
                    seeds, {**(each or {}), "reset_mask": np.arange(len(seeds)) == index}
                )
                infos.append(given[index])
        self._started = True
        return obs, infos

    def _reset(self, seeds: list[int | None], options: dict[str, Any] | None) -> tuple[VecEnvObs, list[Info]]:
        obs, infos = self._envs.reset(seed=self._seed(seeds, options), options=options)
        return deepcopy(obs) if self._foreign else obs, self._split(infos)

    def send(self, actions: Any) -> None:
        if self._in_workers:
            self._envs.step_async(actions)
        else:
            self._actions = _as_arrays(self._envs.single_action_space, actions) if self._foreign else actions

    def wait(self, reset_infos: list[Info]) -> VecEnvStepReturn:
        """SB3's four results. Each environment that was reset gets a new entry in `reset_infos`."""
        self._started = False  # after a failure, only a full reset is left
        obs, rewards, terminated, truncated, merged = (
            self._envs.step_wait() if self._in_workers else self._envs.step(self._actions)
        )
        self._started = True
        dones, infos = np.logical_or(terminated, truncated), self._split(merged)
        for info in infos:
            info["TimeLimit.truncated"] = False
        for index in dones.nonzero()[0].tolist():
            del infos[index]["TimeLimit.truncated"]
            infos[index], reset_infos[index] = self._around_reset(infos[index])
            infos[index]["TimeLimit.truncated"] = not terminated[index]
        if self._foreign:
            for info in infos:
                info.pop("final_obs", None)  # ale-py gives a row for every game, without a mask
            obs, infos = deepcopy((obs, infos))
        return obs, rewards.astype(np.float32), dones, infos

    def _around_reset(self, info: Info) -> tuple[Info, Info]:
        """The infos of an episode's last step and of the reset, which Gymnasium gives as one."""
        if "final_obs" not in info:
            raise ValueError("The vector environment resets on the same step, but gave no info['final_obs'].")
        last = {"terminal_observation": info.pop("final_obs")}
        if self._own is not None:
            last |= {key: info.pop(key) for key in list(info) if key not in self._own.keys}
        return info.pop("final_info", info) | last, info

    def _seed(self, seeds: list[int | None], options: dict[str, Any] | None) -> int | list[int | None] | None:
        """SB3's seeds are consecutive, and one number is the form that every vector environment takes."""
        if all(seed is None for seed in seeds):
            return None
        if (first := seeds[0]) is None or seeds != list(range(first, first + len(seeds))):
            return seeds
        if not _is_ale(self._envs.unwrapped):
            return int(first)
        # ale-py counts on from the first game that is reset.
        skipped = np.argmax((options or {}).get("reset_mask", True))
        return int(first % (_ALE_SEEDS - len(seeds)) + skipped)

    def _split(self, infos: Any) -> list[Info]:
        count = self._envs.num_envs
        if isinstance(infos, list):  # from Gymnasium's DictInfoToList
            return infos
        if self._in_workers or not infos:
            return [infos.get(index) or {} for index in range(count)]
        return [env_info(infos, index) for index in range(count)]


def _is_ale(envs: object) -> bool:
    return any(kind.__module__.startswith("ale_py") for kind in type(envs).__mro__)


def _as_arrays(space: spaces.Space[Any], batch: Any) -> Any:
    """Other libraries' vector environments need not take lists."""
    if isinstance(space, spaces.Dict):
        return {key: _as_arrays(part, batch[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_as_arrays, space, batch))
    return batch if space.shape is None else np.asarray(batch)
