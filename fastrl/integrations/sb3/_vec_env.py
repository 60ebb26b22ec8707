"""SB3's vector environment interface, over ours."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import base_vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from fastrl._core.checks import as_choice, as_int, as_text, describe, is_iterable
from fastrl.envs._make import make_vec
from fastrl.integrations import _env_calls
from fastrl.integrations.sb3._steps import Steps, batch_actions
from fastrl.parallel import WorkerVectorEnv
from fastrl.parallel._conventions import autoreset_mode_of
from fastrl.parallel._members import MembersVectorEnv, apply_each

_SAME_STEP = AutoresetMode.SAME_STEP


def _open(envs: Any, num_envs: int | None, options: dict[str, Any]) -> Any:
    if "autoreset_mode" in options or "copy" in options:
        raise TypeError("VecEnv takes neither autoreset_mode nor copy: SB3 leaves no choice of them.")
    start_methods = multiprocessing.get_all_start_methods()
    if (start_method := options.pop("start_method", None)) is not None:
        as_choice("start_method", start_method, start_methods)
    if isinstance(envs, str):
        return make_vec(envs, 1 if num_envs is None else num_envs, autoreset_mode=_SAME_STEP, **options)
    # SubprocVecEnv's second argument is its start method.
    if num_envs is not None and not (isinstance(num_envs, str) and num_envs in start_methods):
        raise TypeError(f"num_envs goes only with an environment's name, got {describe(envs)}.")
    if not isinstance(envs, VectorEnv):
        return WorkerVectorEnv(envs, autoreset_mode=_SAME_STEP, **options)
    if options:
        raise TypeError(f"A vector environment that is already made takes no options, got {list(options)}.")
    if (mode := autoreset_mode_of(envs)) is not _SAME_STEP:
        raise ValueError(f'The vector environment must be made with autoreset_mode="SameStep", got {mode}.')
    return envs


class VecEnv(base_vec_env.VecEnv):
    """Replaces `DummyVecEnv` and `SubprocVecEnv`, also as the `vec_env_cls` of `make_vec_env`.

    Args:
        env_fns: A function for each environment, for a `WorkerVectorEnv` to run; or a name for
            `fastrl.make_vec`, which gives the compiled version where there is one; or a vector environment
            with same-step resets, which then belongs to this object.
        num_envs: How many environments of that name; 1 by default.
        **options: For `WorkerVectorEnv` or `make_vec`, such as `workers` and `backend`. `SubprocVecEnv`'s
            `start_method` is taken too, but workers always start as fresh interpreters.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], gymnasium.Env[Any, Any]]] | str | VectorEnv[Any, Any, Any],
        num_envs: int | None = None,
        **options: Any,
    ) -> None:
        self._envs = envs = _open(env_fns, num_envs, options)
        self._steps = Steps(envs)
        self._has_members = isinstance(envs.unwrapped, MembersVectorEnv | SyncVectorEnv)
        self.waiting = False
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = {key: value for key, value in envs.metadata.items() if key != "autoreset_mode"}

    @property
    def envs(self) -> list[gymnasium.Env[Any, Any]]:
        """The environments themselves, if they are objects in this process, as in a `SyncVectorEnv`."""
        if not isinstance(base := self._envs.unwrapped, SyncVectorEnv):
            raise AttributeError(
                f"VecEnv has no envs here, since a {type(base).__name__} holds them. "
                "Reach them with get_attr, set_attr and env_method."
            )
        return base.envs

    @property
    def closed(self) -> bool:
        return bool(self._envs.closed)

    def reset(self) -> VecEnvObs:
        seeds, options = self._seeds, self._options
        if len(options) != self.num_envs:
            raise ValueError(f"options must have {self.num_envs} entries, got {len(options)}.")
        self.waiting = False
        obs, self.reset_infos = self._steps.reset(seeds, [each or None for each in options])
        self._reset_seeds()
        self._reset_options()
        return obs

    def step_async(self, actions: Any) -> None:
        self._steps.send(batch_actions(self.action_space, actions))
        self.waiting = True

    def step_wait(self) -> VecEnvStepReturn:
        self.waiting = False
        return self._steps.wait(self.reset_infos)

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> list[Any]:
        return list(self._envs.render()) if self.render_mode == "rgb_array" else [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        as_text("attr_name", attr_name)
        if attr_name == "action_masks" and hasattr(self._envs, attr_name):
            return True
        if self._has_members:
            return all(self._call_each(None, _env_calls.has_attr, attr_name))
        return attr_name in self._shared_attrs()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        as_text("attr_name", attr_name)
        if self._has_members or attr_name not in self._shared_attrs():
            return self._call_each(indices, _env_calls.get_attr, attr_name)
        return [self._shared_attrs()[attr_name] for _ in self._indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """As in SB3, this sets the attribute on the outermost wrapper."""
        self._call_each(indices, setattr, as_text("attr_name", attr_name), value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        as_text("method_name", method_name)
        if method_name == "action_masks" and hasattr(self._envs, method_name):  # of all at once
            return list(self._envs.action_masks()[self._indices(indices)])
        return self._call_each(indices, _env_calls.call, method_name, method_args, method_kwargs)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        if not isinstance(wrapper_class, type):
            raise TypeError(f"wrapper_class must be a class, got {describe(wrapper_class)}.")
        if self._has_members:
            return self._call_each(indices, _env_calls.is_wrapped, wrapper_class)
        return [False for _ in self._indices(indices)]

    def _shared_attrs(self) -> dict[str, Any]:
        """The attributes of its sub-environments that every vector environment has."""
        envs = self._envs
        spaces = {
            "observation_space": envs.single_observation_space,
            "action_space": envs.single_action_space,
        }
        return {"render_mode": envs.render_mode, "spec": envs.spec, "metadata": envs.metadata, **spaces}

    def _indices(self, indices: VecEnvIndices) -> list[int]:
        if isinstance(indices, str | bytes | Mapping):
            raise TypeError(f"indices must be an integer, a list of them or None, got {describe(indices)}.")
        count = self.num_envs
        given = range(count) if indices is None else indices if is_iterable(indices) else [indices]
        return [as_int("Each of indices", index, -count, count - 1) % count for index in given]

    def _call_each(
        self, indices: VecEnvIndices, function: Callable[..., Any], subject: Any, *args: Any
    ) -> list[Any]:
        """`function(env, subject, *args)` for each of `indices`."""
        base = self._envs.unwrapped
        if not self._has_members:
            raise AttributeError(
                f"{subject!r} cannot be reached in each environment of a {type(base).__name__}. "
                'Give VecEnv a list of functions, or a name with backend="process".'
            )
        chosen = self._indices(indices)
        if isinstance(base, SyncVectorEnv):
            return [function(base.envs[index], subject, *args) for index in chosen]
        times = Counter(chosen)
        calls = [(times[index], function, subject, *args) for index in range(self.num_envs)]
        results = apply_each(base, _env_calls.repeat, calls)
        return [results[index].pop(0) for index in chosen]
