"""`evaluate`: a policy's returns in fresh episodes, and a video of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_bool, as_int, describe
from fastrl._util.files import StrPath
from fastrl._util.statistics import t_half_width
from fastrl.agents._nn.policy import Policy
from fastrl.agents._run.evaluation import play

if TYPE_CHECKING:
    from fastrl.agents._envs.view import AnyEnv
    from fastrl.envs._make import Wrapper

_MAX_EPISODES = 10_000_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The outcome of `evaluate`.

    Attributes:
        mean: Of the returns.
        ci95: Half the width of the mean's 95% Student-t interval; NaN after a single episode.
        returns: Of each episode, undiscounted.
        lengths: Of each episode, in steps.
    """

    mean: float
    ci95: float
    returns: NDArray[np.float64] = field(repr=False)
    lengths: NDArray[np.int64] = field(repr=False)


def evaluate(
    policy: Policy,
    env: str | AnyEnv,
    *,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    video: StrPath | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[str | Wrapper] = (),
    max_steps: int = 10_000,
) -> Evaluation:
    """Play episodes with a policy. It gets the action masks and the frame stacks that it needs.

    Args:
        policy: From `train` or `Policy.load`.
        env: A Gymnasium id, environment or vector environment. One that you pass in is left open.
        episodes: How many. For a vector environment, this is rounded up so that each plays equally many.
        seed: Episode i starts with `reset(seed=seed + i)`. It also seeds the sampling of actions.
        deterministic: False samples the actions; see `Policy.act`.
        video: A .gif or .mp4 file, for one more episode from `seed`. An environment that you pass in needs
            `render_mode="rgb_array"`.
        env_kwargs: As for `train`.
        wrappers: As for `train`.
        max_steps: After which an episode is cut short.

    Example:
        >>> from fastrl.agents import PPOSettings, train
        >>> policy = train("CartPole-v1", PPOSettings(steps=256, evaluations=0)).policy
        >>> evaluation = evaluate(policy, "CartPole-v1", episodes=5)
        >>> evaluation.returns.shape, bool(evaluation.mean == evaluation.lengths.mean())
        ((5,), True)
    """
    from fastrl.agents._envs import playing  # these load Gymnasium
    from fastrl.agents._envs.video import as_video_path, recording

    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, from train or Policy.load, got {describe(policy)}.")
    episodes, seed = as_int("episodes", episodes, 1, _MAX_EPISODES), as_int("seed", seed, 0, 1 << 62)
    max_steps, deterministic = as_int("max_steps", max_steps, 1), as_bool("deterministic", deterministic)
    path = None if video is None else as_video_path(video)
    source = playing.Source(env, env_kwargs, wrappers, policy)

    def episodes_in(envs: Any, count: int, before_step: Callable[[], None]) -> list[tuple[int, float, int]]:
        rng = None if deterministic else np.random.default_rng(seed).spawn(1)[0]  # not the environment's
        return sorted(
            play(policy, envs, episodes=count, max_steps=max_steps, seed=seed, stopped=before_step, rng=rng)
        )

    if path is not None:
        with source.filmed() as (envs, frame, fps), recording(path, fps) as add:
            envs.between_episodes = lambda: add(frame())
            episodes_in(envs, 1, envs.between_episodes)
    with source.opened(episodes) as envs:
        _, returns, lengths = map(np.array, zip(*episodes_in(envs, episodes, lambda: None), strict=True))
    return Evaluation(float(returns.mean()), t_half_width(returns), returns, lengths)
