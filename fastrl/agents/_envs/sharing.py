"""What to do when the environment for evaluation is the one for training."""

import copy

import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv, VectorEnv

from fastrl.agents._envs.view import AnyEnv, Envs
from fastrl.envs._native import NativeVectorEnv


def share_state(first: AnyEnv, second: AnyEnv) -> bool:
    return not set(map(id, _bases(first))).isdisjoint(map(id, _bases(second)))


def independent_copy(env: AnyEnv) -> AnyEnv | None:
    """A copy that behaves like `env` and cannot disturb it, or None.

    There is none of an environment in other processes, of one that renders or records, of a handle on a
    simulator that exists once, or of an `EzPickle`, which would lose what was changed since it was made.
    """
    for base in _bases(env):
        elsewhere = isinstance(base, VectorEnv) and not isinstance(base, NativeVectorEnv)
        if elsewhere or isinstance(base, EzPickle) or base.render_mode is not None:
            return None
    try:
        if isinstance(env.unwrapped, NativeVectorEnv) or _copies_are_independent(env):
            return copy.deepcopy(env)
    except Exception:  # whatever the user's objects raise
        pass
    return None


def _bases(env: AnyEnv) -> list[AnyEnv]:
    base = env.unwrapped
    return [each.unwrapped for each in base.envs] if isinstance(base, SyncVectorEnv) else [base]


def _copies_are_independent(env: AnyEnv) -> bool:
    """Whether a copy's first step is the same when another copy is played in between."""

    def started(seed: int) -> Envs:
        envs = Envs("env", copy.deepcopy(env))
        envs.reset(seed)
        return envs

    def step(envs: Envs) -> object:
        envs.step(envs.decoder.argmax(envs.mask) if envs.decoder.discrete else np.zeros_like(envs.actions))
        return envs.obs, envs.mask, envs.rewards, envs.done

    alone, beside = step(started(0)), started(0)
    step(started(1))
    return data_equivalence(alone, step(beside), exact=True)
