"""Gymnasium's vector interface over compiled `Dynamics`."""

import secrets
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int, describe
from fastrl._core.envs.dynamics import Dynamics
from fastrl._core.envs.stepper import Stepper
from fastrl.parallel._conventions import Step, as_autoreset_mode, as_seeds, check_none_done, split_options
from fastrl.parallel._members import MembersVectorEnv

UNKNOWN_SEED = -1  # Gymnasium's mark for a generator that was given without its seed
_SEED_BITS = 128


class _SubEnv:
    """One of the compiled environments, as far as `call`, `get_attr` and `set_attr` need an object."""

    def __init__(self, envs: "NativeVectorEnv", index: int) -> None:
        vars(self).update(_envs=envs, _index=index)

    def __getattr__(self, name: str) -> Any:
        return self._envs._get_member(self._index, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._envs._set_member(self._index, name, value)

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        if setting := force or hasattr(self, name):
            setattr(self, name, value)
        return setting

    def render(self) -> Any:
        return self._envs._render(self._index)


class NativeVectorEnv(MembersVectorEnv):
    """A subclass checks `num_envs`, and sets what `_make_dynamics` reads, before this constructor runs."""

    _closed_error: type[Exception] = RuntimeError
    _has_generators = False  # whether the dynamics draw from NumPy's, which `_generators` then holds
    _generators: Mapping[int, np.random.Generator] = MappingProxyType({})

    def __init__(
        self,
        num_envs: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        self.num_envs = num_envs
        self.autoreset_mode = as_autoreset_mode(autoreset_mode)
        self.metadata = {"render_modes": [], "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self._limit = (
            sys.maxsize if max_episode_steps is None else as_int("max_episode_steps", max_episode_steps, 1)
        )
        self._seeds: dict[int, int] = {}  # of the environments that have been seeded
        self._user_attrs: dict[str, dict[int, Any]] = {}  # what `set_attr` has added, by name and environment
        self._stepper = self._make_stepper()

    @property
    def spec(self) -> EnvSpec | None:
        spec: EnvSpec | None = vars(self).get("spec")
        return spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        vars(self)["spec"] = spec
        self._stepper.name = self._name()

    def _name(self) -> str:
        """What errors call these environments."""
        return type(self).__name__ if self.spec is None else self.spec.id

    def _make_stepper(self) -> Stepper:
        stepper = Stepper(self._make_dynamics(), self._limit, self.autoreset_mode.value)
        stepper.name = self._name()
        return stepper

    @abstractmethod
    def _make_dynamics(self) -> Dynamics:
        """Called when the environments are made, and again when they are unpickled."""

    def _reset_options(self, options: Mapping[str, Any]) -> NDArray[np.float64] | None:
        """The numbers that the dynamics take for the options of one reset, if it has any."""
        raise ValueError(f"options holds {describe(list(options))}, which these environments do not take.")

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Reset all environments, or those of `options["reset_mask"]`.

        One number as `seed` gives environment i that number plus i.
        """
        self._check_open()
        seeds = as_seeds(seed, self.num_envs)
        mask, options = split_options(options, self.num_envs, started=self._stepper.started)
        chosen = {index: seeds[index] for index in np.flatnonzero(mask).tolist()}
        if len(self._seeds) < self.num_envs:
            unseeded = [index for index, each in chosen.items() if each is None and index not in self._seeds]
            chosen |= {index: secrets.randbits(_SEED_BITS) for index in unseeded}
        self._stepper.reset(chosen, self._reset_options(options) if options else None)
        if seed is not None or len(self._seeds) < self.num_envs:
            self._seeds |= {index: each for index, each in chosen.items() if each is not None}
        return self._stepper.observe()

    def step(self, actions: ArrayLike) -> Step:
        stepper = self._stepper
        if self.closed or not stepper.ready:
            self._check_started()
            check_none_done(stepper.done)
        return stepper.step(actions)

    def __enter__(self) -> "NativeVectorEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        stepper = self._stepper
        return vars(self) | {"_stepper": stepper.started, "_elapsed": stepper.elapsed, "_over": stepper.done}

    def __setstate__(self, state: dict[str, Any]) -> None:
        elapsed, done = state.pop("_elapsed"), state.pop("_over")
        if "_seeds" not in state:  # the first release did not keep them
            seeded = range(state["num_envs"] if state["_stepper"] else 0)
            state |= {"_seeds": dict.fromkeys(seeded, UNKNOWN_SEED), "_user_attrs": {}}
        vars(self).update(state)
        self._stepper = stepper = self._make_stepper()
        stepper.started, stepper.elapsed[:], stepper.done[:] = state["_stepper"], elapsed, done

    def _arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that hold the state, for `get_state`. Subclasses add theirs."""
        return {"elapsed": self._stepper.elapsed, "done": self._stepper.done}

    def _load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take over arrays that have the shapes and dtypes of `_arrays`."""
        for name, array in self._arrays().items():
            array[...] = arrays[name]

    def _apply(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        self._check_open()
        return tuple(function(_SubEnv(self, index), *args) for index, args in enumerate(arguments))

    def _get_member(self, index: int, name: str) -> Any:
        """An attribute of one environment. Subclasses add theirs here and in `_set_member`."""
        if name in ("observation_space", "action_space"):
            return getattr(self, f"single_{name}")
        if name in ("spec", "metadata", "render_mode"):
            return getattr(self, name)
        if name == "_elapsed_steps":
            return self._stepper.elapsed.item(index)
        if name == "_max_episode_steps" and self._limit != sys.maxsize:
            return self._limit
        if name == "np_random_seed":
            return self._seed_of(index)
        if name == "np_random":
            return self._generator_of(index)
        if name == "action_masks" and hasattr(self, name):
            return partial(self._mask_of, index)
        if index in self._user_attrs.get(name, ()):
            return self._user_attrs[name][index]
        raise AttributeError(
            f"A compiled environment has no attribute {name!r}. An id with "
            'backend="process" gives ordinary environments.'
        )

    def _set_member(self, index: int, name: str, value: object) -> None:
        """Keep a new attribute. Refuse those whose new value the compiled code would have to ignore."""
        if name not in self._user_attrs and (name.startswith("_") or hasattr(_SubEnv(self, index), name)):
            raise AttributeError(
                f"The attribute {name!r} of a compiled environment cannot be set. An id with "
                'backend="process" gives ordinary environments.'
            )
        self._user_attrs.setdefault(name, {})[index] = value

    def _render(self, index: int) -> Any:
        """Nothing, unless a subclass has render modes."""

    def _seed_of(self, index: int) -> int:
        """As in Gymnasium, an environment that has no seed yet draws one when asked."""
        if index not in self._seeds:
            self._stepper.seed(index, seed := secrets.randbits(_SEED_BITS))
            self._seeds[index] = seed
        return self._seeds[index]

    def _generator_of(self, index: int) -> np.random.Generator:
        """Dynamics with random streams of their own leave NumPy's generator as its seed made it."""
        seed = self._seed_of(index)
        return np.random.default_rng(None if seed == UNKNOWN_SEED else seed)

    def _mask_of(self, index: int) -> NDArray[np.bool_]:
        self._check_started()
        return self._stepper.mask(index)

    def _check_open(self) -> None:
        if self.closed:
            raise self._closed_error("The environments are closed.")

    def _check_started(self) -> None:
        self._check_open()
        if not self._stepper.started:
            raise ResetNeeded("Call reset before the first step, and after a step that has failed.")
