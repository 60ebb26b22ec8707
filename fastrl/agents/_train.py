"""`train`: sets a run up, hands it to its algorithm's loop, and puts everything away."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.checks import describe
from fastrl._util.files import StrPath, as_path
from fastrl.agents._architecture import Architecture
from fastrl.agents._checkpoint import Checkpoints
from fastrl.agents._claim import claim
from fastrl.agents._folder import RunFolder
from fastrl.agents._interrupt import deferring_ctrl_c
from fastrl.agents._policy import Policy
from fastrl.agents._result import Interrupted, Result
from fastrl.agents._settings import A2CSettings, DQNSettings, PPOSettings
from fastrl.agents._transfer import weights_from

if TYPE_CHECKING:
    from torch import nn

    from fastrl.agents._envs import AnyEnv, Envs


def train(
    env: str | AnyEnv,
    settings: DQNSettings | PPOSettings | A2CSettings,
    *,
    network: nn.Module | None = None,
    start_from: Policy | nn.Module | None = None,
    eval_env: str | AnyEnv | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    on_progress: Callable[[dict[str, float]], object] | None = None,
) -> Result:
    """Train the algorithm that `settings` belong to.

    Args:
        env: A Gymnasium id, environment or vector environment. One that you pass in is left open.
        settings: `DQNSettings`, `PPOSettings` or `A2CSettings`.
        network: Your own module in place of the built-in network; it is trained in place. From a float32
            batch of observations it returns (B, A) action values for DQN, and for PPO and A2C a pair: (B, A)
            logits or means, and (B,) values.
        start_from: First weights for the built-in network: a policy, or a module whose layers have its shapes
            in its order. They are copied.
        eval_env: Where policies are evaluated. By default a second environment is made from the id; without
            an id, `env` itself is used, and its episodes start again after each evaluation.
        env_kwargs: Arguments for the environments that are made from an id.
        out: A folder for the settings, metrics, learning curve, best policy and checkpoint. It must not hold
            another run.
        resume: Go on from the checkpoint in `out`. The other arguments must be as they were, except for the
            settings `steps`, `checkpoint_every`, `learner`, `device` and `threads`.
        on_progress: Called with each new row of metrics, about a hundred times in a run.

    Raises:
        Interrupted: After Ctrl-C, once the run's files are saved.
        FloatingPointError: If training diverges. The best policy until then stays in `out`.
    """
    from fastrl.agents import _dqn, _on_policy
    from fastrl.agents._learner import make_learner
    from fastrl.agents._opening import open_envs
    from fastrl.agents._run import GivenUpError, Run

    if not isinstance(settings, DQNSettings | PPOSettings | A2CSettings):
        raise TypeError(
            f"settings must be DQNSettings, PPOSettings or A2CSettings, got {describe(settings)}."
        )
    if on_progress is not None and not callable(on_progress):
        raise TypeError(f"on_progress must be a function, got {describe(on_progress)}.")
    if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
        raise TypeError(f"env_kwargs must be a dictionary, got {describe(env_kwargs)}.")
    if env_kwargs and not isinstance(env, str) and not isinstance(eval_env, str):
        raise ValueError("env_kwargs needs env to be an id, got an environment that is already made.")
    kwargs = dict(env_kwargs or {})
    path = None if out is None else as_path("out", out)
    algorithm: Any = _dqn if isinstance(settings, DQNSettings) else _on_policy

    with ExitStack() as stack:
        saved = claim(stack, path, resume)
        eval_env = env if eval_env is None else eval_env
        envs, eval_envs = open_envs(stack, env, eval_env, settings.num_envs, kwargs)
        settings = replace(settings, num_envs=envs.num_envs)

        run_rng, learner_rng = np.random.default_rng(settings.seed).spawn(2)
        architecture = Architecture.of(settings, envs.observations, envs.actions, custom=network is not None)
        start = None if start_from is None else weights_from("start_from", start_from, architecture)
        learner = make_learner(settings, architecture, network, learner_rng, start)
        shared = eval_env is env and not isinstance(env, str)
        run = Run(
            settings, envs, eval_envs, learner, run_rng,
            shared=shared, columns=algorithm.METRICS, on_progress=on_progress,
        )  # fmt: skip
        stack.enter_context(learner.running(run.poll))
        memory = algorithm.make_memory(envs, settings, run_rng)
        checkpoints = folder = None
        if path is not None:
            task = _task(_name(env), kwargs, envs, network)
            checkpoints = Checkpoints(path, settings, task, run, learner, memory)
            if saved is not None:
                checkpoints.restore(saved)
                del saved

        stack.enter_context(deferring_ctrl_c(run))
        if path is not None:
            folder = stack.enter_context(closing(RunFolder(path, settings, _name(env), kwargs, learner.name)))
        run.start(folder, checkpoints)
        whole = True
        try:
            algorithm.loop(run, settings, learner, memory)
        except GivenUpError:
            pass
        except KeyboardInterrupt:
            run.interrupted, whole = True, False
        policy = run.finish(whole=whole)
        eval_return = float("nan") if run.interrupted else run.final_return(policy)

    result = Result(policy, eval_return, envs.steps, run.seconds, learner.name, run.metrics, path)
    if run.interrupted:
        raise Interrupted(result)
    return result


def _task(env: str, kwargs: dict[str, Any], envs: Envs, network: nn.Module | None) -> dict[str, Any]:
    """What a resumed run must have in common with the saved one, besides its settings."""
    weights = {} if network is None else network.state_dict()
    return {
        "env": env,
        "env_kwargs": kwargs,
        "observations": envs.observations.parts,
        "actions": envs.actions.layout,
        "action masks": envs.mask is not None,
        "network": {name: list(weight.shape) for name, weight in weights.items()} or "built-in",
    }


def _name(env: str | AnyEnv) -> str:
    if isinstance(env, str):
        return env
    return getattr(env.spec, "id", None) or type(env.unwrapped).__name__
