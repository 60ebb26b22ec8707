"""`train`: sets a run up, hands it to its algorithm's loop, and puts everything away."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.algorithms.trainer import Trainer
from fastrl._core.checks import describe
from fastrl._util.files import StrPath
from fastrl.agents._algorithms import ALGORITHMS, check_actions
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._nn.action_scaling import fitting_scaling
from fastrl.agents._nn.arrays import uncompiled
from fastrl.agents._nn.policy import Policy
from fastrl.agents._result import Result, interruption
from fastrl.agents._run.progress import Progress
from fastrl.agents._run.run import Run
from fastrl.agents._run.settings import Settings
from fastrl.agents._run.unrecorded import unrecorded

if TYPE_CHECKING:
    from torch import nn

    from fastrl.agents._envs.view import AnyEnv, Envs
    from fastrl.envs._make import Wrapper


def train(
    env: str | AnyEnv,
    settings: Settings,
    *,
    network: nn.Module | None = None,
    start_from: Policy | nn.Module | None = None,
    eval_env: str | AnyEnv | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[str | Wrapper] = (),
    out: StrPath | None = None,
    resume: bool = False,
    on_progress: Callable[[dict[str, float]], object] | None = None,
) -> Result:
    """Train the algorithm that `settings` belong to.

    Args:
        env: A Gymnasium id, environment or vector environment. One that you pass in is left open.
        settings: `DQNSettings`, `PPOSettings`, `A2CSettings`, `SACSettings` or `TD3Settings`.
        network: Your own module in place of the built-in network; it is trained in place. From a float32
            batch of observations it returns (B, A) action values for DQN, and for PPO and A2C a pair: (B, A)
            logits or means, and (B,) values. For SAC and TD3 it is the actor, and returns what goes into the
            tanh: (B, A) for TD3, and for SAC (B, 2A), the means beside the log standard deviations.
        start_from: Initial weights for the built-in network: a policy, or a module whose layers have its
            shapes in its order. They are copied.
        eval_env: Where policies are evaluated. By default a second environment is made from the id; without
            an id, `env` itself serves, in a way that never cuts a training episode short.
        env_kwargs: Arguments for the environments that are made from an id.
        wrappers: Go around each of those environments, the first innermost. Each is a callable that takes and
            returns an environment, or its dotted name.
        out: A folder for the settings, metrics, learning curve, best policy and checkpoint. It must not hold
            another run.
        resume: Go on from the checkpoint in `out`. The other arguments must be as they were, except for the
            settings `steps`, `checkpoint_every`, `learner`, `device` and `threads`.
        on_progress: Called with each new row of metrics, a hundred times in a run, and more in a long one.

    Raises:
        Interrupted: After Ctrl-C, SIGTERM or SIGHUP, once the run's files are saved.
        FloatingPointError: If training diverges. The best policy until then stays in `out`.
    """
    from fastrl.agents._envs.opening import open_envs  # these load Gymnasium
    from fastrl.agents._envs.view import env_name
    from fastrl.agents._envs.wrappers import resolve_wrappers

    algorithm = ALGORITHMS.get(getattr(settings, "algorithm", "")) if isinstance(settings, Settings) else None
    if algorithm is None:
        *others, last = (each.settings.__name__ for each in ALGORITHMS.values())
        raise TypeError(f"settings must be {', '.join(others)} or {last}, got {describe(settings)}.")
    if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
        raise TypeError(f"env_kwargs must be a dictionary, got {describe(env_kwargs)}.")
    wrap, wrapper_names = resolve_wrappers(wrappers)
    if (env_kwargs or wrap) and not isinstance(env, str) and not isinstance(eval_env, str):
        name = "env_kwargs" if env_kwargs else "wrappers"
        raise ValueError(f"{name} needs env to be an id, got an environment that is already made.")
    kwargs = dict(env_kwargs or {})

    with ExitStack() as stack:
        run = Run(stack, out, resume, on_progress)
        lacking = unrecorded(env, kwargs, network=network, start_from=start_from, eval_env=eval_env)
        eval_env = env if eval_env is None else eval_env
        saved = run.saved.settings if run.saved else {}
        name = env_name(env)
        planned = settings._tuned(name, saved)
        envs, eval_envs, shared = open_envs(
            stack, env, eval_env, planned.num_envs, kwargs, wrap, interleaved=planned.evaluations > 0
        )
        check_actions(settings.algorithm, envs)
        settings = settings._tuned(name, saved, (envs.encoder, envs.decoder), envs.num_envs)
        settings = settings._adapted(envs.num_envs, saved)
        run_rng, learner_rng = np.random.default_rng(settings.seed).spawn(2)
        learner = algorithm.make_learner(
            settings, envs.encoder, envs.decoder, learner_rng, network, start_from
        )
        progress = Progress(
            run, settings, envs, eval_envs, learner.policy, run_rng, shared=shared, metrics=algorithm.metrics
        )
        if envs.decoder.scaling is None:  # unless the algorithm has set one
            _scale_actions(envs, learner, network, start_from)
        envs.compile_if_possible()
        stack.enter_context(learner.running(run.poll))
        memory = algorithm.memory(settings, envs, run_rng)
        if settings.scale_rewards:
            memory.scale_rewards(settings.gamma)
        about = {"env": name, "env_kwargs": kwargs, "wrappers": wrapper_names}
        run.attach(settings, about | _task(envs, network), progress, learner, memory, progress.columns)

        progress.start(about | {"learner": learner.name} | lacking)
        with run.saving(progress.save):
            trainer = Trainer(learner.kernel, memory, progress.updates, run.poll)
            trainer.update(0, memory.learning_rate)  # those that an interrupted run left due
            algorithm.loop(settings, progress, trainer, learner, memory)
        eval_return = progress.final_return()
        figures: dict[str, Any] = {"eval_return": eval_return, "steps": envs.steps, "seconds": run.seconds}
        run.save_result(figures | {"learner": learner.name})

    result = Result(progress.policy, **figures, learner=learner.name, metrics=run.metrics, out=run.out)
    if run.interrupted:
        raise interruption(result, run.interrupted)
    return result


def _task(envs: Envs, network: nn.Module | None) -> dict[str, Any]:
    """What else a resumed run must have in common with the saved one."""
    weights = {} if network is None else uncompiled(network.state_dict())
    return {
        **envs.description(),
        "action masks": envs.masked,
        "network": {name: list(weight.shape) for name, weight in weights.items()} or "built-in",
    }


def _scale_actions(envs: Envs, learner: Learner, network: nn.Module | None, start_from: object) -> None:
    """Weights that come from elsewhere keep the actions that they gave there."""
    actions = envs.decoder
    if isinstance(start_from, Policy):
        actions.scaling = start_from._architecture.actions.scaling
    elif start_from is None:
        actions.scaling = fitting_scaling(actions)
        if network is not None and actions.scaling is not None:
            actions.scaling = fitting_scaling(actions, learner.policy()._greedy(envs.obs.copy(), None))
