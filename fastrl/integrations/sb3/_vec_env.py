"""SB3's vector environment interface, over ours."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import base_vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from fastrl._core.checks import as_int, as_text, describe, is_iterable
from fastrl.envs._make import make_vec
from fastrl.integrations import _env_calls
from fastrl.parallel import WorkerVectorEnv

Info = dict[str, Any]
_SAME_STEP = AutoresetMode.SAME_STEP


def _open(envs: Any, num_envs: int | None, options: dict[str, Any]) -> Any:
    if "autoreset_mode" in options or "copy" in options:
        raise TypeError("VecEnv takes neither autoreset_mode nor copy: SB3 leaves no choice of them.")
    if isinstance(envs, str):
        return make_vec(envs, 1 if num_envs is None else num_envs, autoreset_mode=_SAME_STEP, **options)
    if num_envs is not None:
        raise TypeError(f"num_envs goes only with an environment's name, got {describe(envs)}.")
    if not isinstance(envs, VectorEnv):
        return WorkerVectorEnv(envs, autoreset_mode=_SAME_STEP, **options)
    if options:
        raise TypeError(f"A vector environment that is already made takes no options, got {list(options)}.")
    if (mode := envs.metadata.get("autoreset_mode")) is not _SAME_STEP:
        raise ValueError(f'The vector environment must be made with autoreset_mode="SameStep", got {mode}.')
    return envs


def _add_info_per_env(infos: dict[int, Info], info: Info, index: int) -> dict[int, Info]:
    """In place of Gymnasium's merging of infos, which casts each value to the type of the first."""
    infos.setdefault(index, {}).update(info)
    return infos


def _env_info(merged: Info, index: int) -> Info:
    """One environment's info, from Gymnasium's dict of arrays and masks."""
    return {
        key: _env_info(values, index) if isinstance(values, dict) else values[index]
        for key, values in merged.items()
        if not (str(key).startswith("_") and key[1:] in merged)
        and (f"_{key}" not in merged or merged[f"_{key}"][index])
    }


class VecEnv(base_vec_env.VecEnv):
    """Replaces `DummyVecEnv` and `SubprocVecEnv`, also as the `vec_env_cls` of `make_vec_env`.

    Args:
        env_fns: A function for each environment, for a `WorkerVectorEnv` to run; or a name for
            `fastrl.make_vec`, which gives the compiled version where there is one; or a vector environment
            with same-step resets, which then belongs to this object.
        num_envs: How many environments of that name; 1 by default.
        **options: For `WorkerVectorEnv` or `make_vec`, such as `workers` and `backend`.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], gymnasium.Env[Any, Any]]] | str | VectorEnv[Any, Any, Any],
        num_envs: int | None = None,
        **options: Any,
    ) -> None:
        self._envs = envs = _open(env_fns, num_envs, options)
        self._in_workers = isinstance(envs, WorkerVectorEnv)
        if self._in_workers:
            envs._add_info = _add_info_per_env
        if hasattr(envs.unwrapped, "copy"):
            envs.unwrapped.copy = True  # SB3 stores an observation only after the next step
        self._actions: Any = None
        self._started = False
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = {key: value for key, value in envs.metadata.items() if key != "autoreset_mode"}

    def reset(self) -> VecEnvObs:
        seeds, options = self._seeds, self._options
        if len(options) != self.num_envs:
            raise ValueError(f"options must have {self.num_envs} entries, got {len(options)}.")
        if not any(options) or all(each is options[0] for each in options):
            obs, infos = self._envs.reset(seed=seeds, options=options[0] or None)
            self.reset_infos = self._split(infos)
        else:
            if not self._started:  # no environment can be reset alone before all have been
                self._envs.reset(seed=seeds)
            for index, each in enumerate(options):
                mask = np.arange(self.num_envs) == index
                obs, infos = self._envs.reset(seed=seeds, options={**(each or {}), "reset_mask": mask})
                self.reset_infos[index] = self._split(infos)[index]
        self._started = True
        self._reset_seeds()
        self._reset_options()
        return obs

    def step_async(self, actions: Any) -> None:
        if self._in_workers:
            self._envs.step_async(actions)
        else:
            self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self._started = False
        step = self._envs.step_wait() if self._in_workers else self._envs.step(self._actions)
        self._started = True
        obs, rewards, terminated, truncated, merged = step
        dones, infos = terminated | truncated, self._split(merged)
        for info in infos:
            info["TimeLimit.truncated"] = False
        for index in dones.nonzero()[0].tolist():
            after_reset = infos[index]
            del after_reset["TimeLimit.truncated"]
            infos[index] = after_reset.pop("final_info", {}) | {
                "TimeLimit.truncated": not terminated[index],
                "terminal_observation": after_reset.pop("final_obs"),
            }
            self.reset_infos[index] = after_reset
        return obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> list[Any]:
        return list(self._envs.render()) if self.render_mode == "rgb_array" else [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        as_text("attr_name", attr_name)
        if self._in_workers:
            return all(self._call_each(None, _env_calls.has_attr, attr_name))
        return attr_name in self._shared_attrs() or (
            attr_name == "action_masks" and hasattr(self._envs, attr_name)
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        as_text("attr_name", attr_name)
        if self._in_workers or attr_name not in self._shared_attrs():
            return self._call_each(indices, _env_calls.get_attr, attr_name)
        return [self._shared_attrs()[attr_name] for _ in self._indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """As in SB3, this sets the attribute on the outermost wrapper."""
        self._call_each(indices, setattr, as_text("attr_name", attr_name), value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        as_text("method_name", method_name)
        if not self._in_workers and method_name == "action_masks" and self.has_attr(method_name):
            return list(self._envs.action_masks()[self._indices(indices)])
        return self._call_each(indices, _env_calls.call, method_name, method_args, method_kwargs)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        if not isinstance(wrapper_class, type):
            raise TypeError(f"wrapper_class must be a class, got {describe(wrapper_class)}.")
        if self._in_workers:
            return self._call_each(indices, _env_calls.is_wrapped, wrapper_class)
        return [False for _ in self._indices(indices)]

    def _split(self, infos: Any) -> list[Info]:
        if self._in_workers or not infos:
            return [infos.get(index) or {} for index in range(self.num_envs)]
        return [_env_info(infos, index) for index in range(self.num_envs)]

    def _shared_attrs(self) -> dict[str, Any]:
        """The attributes of its sub-environments that every vector environment has."""
        envs = self._envs
        spaces = {
            "observation_space": envs.single_observation_space,
            "action_space": envs.single_action_space,
        }
        return {"render_mode": envs.render_mode, "spec": envs.spec, "metadata": envs.metadata, **spaces}

    def _indices(self, indices: VecEnvIndices) -> list[int]:
        count = self.num_envs
        given = range(count) if indices is None else indices if is_iterable(indices) else [indices]
        return [as_int("Each of indices", index, -count, count - 1) % count for index in given]

    def _call_each(
        self, indices: VecEnvIndices, function: Callable[..., Any], subject: Any, *args: Any
    ) -> list[Any]:
        """`function(env, subject, *args)` for each of `indices`."""
        if not self._in_workers:
            raise AttributeError(
                f"{subject!r} cannot be reached in each environment of a {type(self._envs).__name__}. "
                'Give VecEnv a list of functions, or a name with backend="process".'
            )
        chosen = self._indices(indices)
        times = Counter(chosen)
        calls = [(times[index], function, subject, *args) for index in range(self.num_envs)]
        results = self._envs._each(_env_calls.repeat, calls)
        return [results[index].pop(0) for index in chosen]
