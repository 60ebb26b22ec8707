"""How far a training run has come: when it reports, evaluates and ends, and its best policy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fastrl._core.checks import as_int
from fastrl.agents._nn.arrays import Weights, section
from fastrl.agents._nn.policy import Policy
from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.evaluation import mean_return
from fastrl.agents._run.folder import Plot, Row
from fastrl.agents._run.run import Run
from fastrl.agents._run.settings import Settings

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs

_COLUMNS = ("steps", "seconds", "episodes", "episode_return", "episode_length", "eval_return")
_FINAL_EPISODES = 20
_ROWS = 100


class PolicyMaker(Protocol):
    def __call__(self, weights: Weights | None = None) -> Policy:
        """A copy of the network as it is now, or with the `weights` of an earlier policy."""


class Progress:
    """Schedules depend on `envs.steps` alone, so a run's state is this object, its learner and its memory.

    Args:
        eval_envs: Where policies are measured. With `shared`, these step the same environment as `envs`,
            whose episodes then start again after each evaluation.
        metrics: Names of the values that the loop passes to `record`.
    """

    def __init__(
        self,
        run: Run,
        settings: Settings,
        envs: Envs,
        eval_envs: Envs,
        make_policy: PolicyMaker,
        rng: np.random.Generator,
        *,
        shared: bool,
        metrics: Sequence[str],
    ) -> None:
        self.run, self.envs = run, envs
        self._settings, self._eval_envs, self._make_policy = settings, eval_envs, make_policy
        self._rng, self._shared, self._metrics = rng, shared, metrics
        self._best: Policy | None = None
        self._best_return = -math.inf
        self._reached = False
        self._recorded: list[tuple[float, ...]] = []
        self._episodes = 0
        self._eval_seed, self._final_seed = self._new_seed(), self._new_seed()
        self._next_row = self._next_of(_ROWS)
        self._next_evaluation = self._next_of(settings.evaluations)
        envs.reset(self._new_seed())

    def start(self, about: dict[str, object]) -> None:
        """`about` is for settings.json, and names the `env`."""
        title = f"{self._settings.algorithm.upper()} on {about['env']}"
        lines = {"episode_return": ("training", "-"), "eval_return": ("evaluation", "o-")}
        plot = Plot("learning_curve.png", title, "steps", lines, {"ylabel": "mean episode return"})
        self.run.start(about, (*_COLUMNS, *self._metrics), plot, self._settings.checkpoint_every)
        if self._best is not None:
            self.run.save_policy(self._best)

    def continues(self) -> bool:
        """Whether the loop should go on. Also does the evaluation, reporting and saving that are due."""
        steps, run = self.envs.steps, self.run
        if steps >= self._next_row or steps >= self._next_evaluation:
            self._report(evaluate=steps >= self._next_evaluation)
        if steps >= self._settings.steps or self._reached or run.interrupted:
            return False
        if perf_counter() >= run.next_checkpoint:
            run.save_checkpoint()
        return True

    def record(self, *values: float) -> None:
        """Note the metrics of one gradient step."""
        self._recorded.append(values)

    def finish(self) -> tuple[Policy, float]:
        """Save the run. Returns the best policy, and its return on episodes that did not help to pick it."""
        run = self.run
        if not run.metrics or run.metrics[-1]["steps"] < self.envs.steps:
            self._report(evaluate=False)
        policy = self._best or self._make_policy()
        if self._best is None:
            run.save_policy(policy)
        with run.until_stopped():
            run.save_checkpoint()
        return policy, math.nan if run.interrupted else self._evaluate(
            policy, _FINAL_EPISODES, self._final_seed
        )

    def state(self) -> State:
        best = {} if self._best is None else self._best._weights
        return {
            "steps": self.envs.steps,
            "seconds": self.run.seconds,
            "episodes": self._episodes,
            "metrics": self.run.metrics,
            "new_episodes": np.array(self.envs.episodes, float),
            "new_updates": np.array(self._recorded, float),
            "evaluation_due": self.envs.steps >= self._next_evaluation,
            "reached": self._reached,
            "seeds": [self._eval_seed, self._final_seed],
            "rng": self._rng.bit_generator.state,
            "best_return": self._best_return,
            **{f"best.{name}": array for name, array in best.items()},
        }

    def restore(self, state: State) -> None:
        """An environment's own state cannot be saved, so each starts a new episode."""
        self.envs.steps = as_int("steps", state["steps"], 0, 1 << 62)
        self._episodes = as_int("episodes", state["episodes"])
        self.run.seconds = float(state["seconds"])
        self.run.metrics[:] = map(self._checked_row, state["metrics"])
        self.envs.episodes[:] = map(tuple, state["new_episodes"].reshape(-1, 3).tolist())
        self._recorded[:] = map(tuple, state["new_updates"].reshape(-1, len(self._metrics)).tolist())
        self._next_row = self._next_of(_ROWS)
        self._next_evaluation = 0 if state["evaluation_due"] else self._next_of(self._settings.evaluations)
        self._reached, self._best_return = bool(state["reached"]), float(state["best_return"])
        self._eval_seed, self._final_seed = (as_int("seed", seed) for seed in state["seeds"])
        self._rng.bit_generator.state = state["rng"]
        if best := section("best.", state):
            self._best = self._make_policy(best)
        self.envs.reset(self._new_seed())

    def _checked_row(self, row: Row) -> Row:
        as_int("steps", row["steps"])
        names = (*_COLUMNS, *self._metrics)
        return {name: row[name] if type(row[name]) is float else as_int(name, row[name]) for name in names}

    def _report(self, *, evaluate: bool) -> None:
        run, envs, stop_return = self.run, self.envs, self._settings.stop_return
        with run.off_the_clock():
            eval_return = self._try_for_best() if evaluate else math.nan
            self._episodes += len(envs.episodes)
            _, *episodes = _means(envs.episodes, 3)
            values = [envs.steps, run.seconds, self._episodes, *episodes, eval_return]
            values += _means(self._recorded, len(self._metrics))
            row = dict(zip((*_COLUMNS, *self._metrics), values, strict=True))
            envs.episodes.clear()
            self._recorded.clear()
        self._next_row = self._next_of(_ROWS)
        self._reached = stop_return is not None and eval_return >= stop_return
        if run.metrics and run.metrics[-1]["steps"] == envs.steps:  # Ctrl-C had left it unevaluated
            row = run.metrics[-1] | {"eval_return": eval_return}
        run.log(row)

    def _try_for_best(self) -> float:
        policy = self._make_policy()
        value = self._evaluate(policy, self._settings.eval_episodes, self._eval_seed)
        if value >= self._best_return:  # of two equals, the one that trained longer
            self._best, self._best_return = policy, value
            self.run.save_policy(policy)
        if self._shared:
            self.envs.reset(self._new_seed())
        if not (self.run.interrupted and math.isnan(value)):
            self._next_evaluation = self._next_of(self._settings.evaluations)
        return value

    def _evaluate(self, policy: Policy, episodes: int, seed: int) -> float:
        return mean_return(
            policy,
            self._eval_envs,
            episodes=episodes,
            max_steps=self._settings.eval_max_steps,
            seed=seed,
            stopped=lambda: self.run.interrupted,
        )

    def _next_of(self, parts: int) -> float:
        """The first step count ahead at which another of `parts` equal parts of the run is complete."""
        total = self._settings.steps
        return -(-(self.envs.steps * parts // total + 1) * total // parts) if parts else math.inf

    def _new_seed(self) -> int:
        return int(self._rng.integers(1 << 30))


def _means(rows: Sequence[tuple[float, ...]], width: int) -> list[float]:
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)] if rows else [math.nan] * width
