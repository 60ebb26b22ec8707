"""`fastrl eval`."""

import math
import os
from typing import Annotated

import typer
from typer import Option

from fastrl._util.files import as_path
from fastrl._util.text import printable
from fastrl.agents import evaluate
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run.folder import SETTINGS
from fastrl.cli._environment import EnvArgs, Wrappers, env_options, recorded_kwargs
from fastrl.cli._output import print_json, stdout_to_stderr, user_errors
from fastrl.cli._policies import RunArgument, load_policy
from fastrl.cli._runs import AsJson
from fastrl.experiments._comparison import rounded
from fastrl.experiments._config import read_config

_MAX_STEPS = 10_000


def register(app: typer.Typer) -> None:
    app.command("eval")(eval_command)


def eval_command(
    run: RunArgument,
    episodes: Annotated[int, Option(help="Episodes to play.")] = 20,
    stochastic: Annotated[bool, Option("--stochastic", help="Sample the actions.")] = False,
    video: Annotated[str | None, Option(metavar="FILE", help="Film an episode, as .gif or .mp4.")] = None,
    seed: Annotated[int, Option(help="Seeds the first episode, and the sampling.")] = 0,
    max_steps: Annotated[
        int | None, Option(help="Steps after which an episode is cut short.", show_default="the run's")
    ] = None,
    env: Annotated[
        str | None, Option(metavar="ID", help="A Gymnasium id, or module:id.", show_default="the run's")
    ] = None,
    env_args: EnvArgs = None,
    wrappers: Wrappers = None,
    as_json: AsJson = False,
) -> None:
    """Play fresh episodes with a run's policy, in that run's environment."""
    with user_errors(), stdout_to_stderr():
        path = as_path("RUN", run)
        folder = path if path.is_dir() else path.parent
        in_run = (path.is_dir() or path.name == FILE_NAME) and (folder / SETTINGS).exists()
        config = read_config(folder) if in_run else None
        policy = load_policy(path)
        if config is not None:
            env = config.trusted_env("with --env") if env is None else env
            options = env_options(env, env_args, wrappers, recorded_kwargs(config, env_args), config.wrappers)
        elif env is not None:
            options = env_options(env, env_args, wrappers, {}, ())
        else:
            raise ValueError(f"{printable(run)} comes with no {SETTINGS}. Name its environment with --env.")
        if max_steps is None:
            max_steps = config.all_settings()["eval_max_steps"] if config else _MAX_STEPS
        if video is not None:  # pygame would look for a screen and a sound card, and complain of having none
            for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
                os.environ.setdefault(driver, "dummy")
        result = evaluate(
            policy,
            env,
            episodes=episodes,
            seed=seed,
            deterministic=not stochastic,
            video=video,
            max_steps=max_steps,
            **options,
        )
    returns, lengths = result.returns.tolist(), result.lengths.tolist()
    if as_json:
        print_json(
            {"env": env, "mean": result.mean, "ci95": result.ci95, "returns": returns, "lengths": lengths}
        )
        return
    interval = "" if math.isnan(result.ci95) else f" +/- {rounded(result.ci95)} (95% interval)"
    print(f"Mean return: {rounded(result.mean)}{interval}")
    print(f"Episodes: {len(returns):,}, with returns from {rounded(min(returns))} to {rounded(max(returns))}")
    print(f"Mean length: {result.lengths.mean():,.1f} steps")
    if video is not None:
        print(f"The video is in {printable(video)}")
