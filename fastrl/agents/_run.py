"""What surrounds every training loop: when it ends, its metrics, checkpoints and best policy."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from fastrl._core.checks import as_int
from fastrl.agents._checkpoint import Checkpoints, State, section
from fastrl.agents._envs import Envs
from fastrl.agents._evaluation import FINAL_EPISODES, mean_return
from fastrl.agents._folder import RunFolder
from fastrl.agents._learner import Learner
from fastrl.agents._policy import Policy
from fastrl.agents._settings import Settings

_ROWS = 100


class GivenUpError(Exception):
    """Ctrl-C came during a long call of the learner, which has changed nothing."""


class Run:
    """Schedules depend on `envs.steps` alone, so a run's state is this object, its learner and its buffer.

    Args:
        eval_envs: Where policies are measured. With `shared`, these step the same environment as `envs`,
            whose episodes then start again after each evaluation.
        columns: Names of the values that the loop passes to `record`.
    """

    def __init__(
        self,
        settings: Settings,
        envs: Envs,
        eval_envs: Envs,
        learner: Learner,
        rng: np.random.Generator,
        *,
        shared: bool,
        columns: Sequence[str],
        on_progress: Callable[[dict[str, float]], object] | None,
    ) -> None:
        self.envs = envs
        self.rng = rng
        self.folder: RunFolder | None = None
        self.interrupted = False
        self.metrics: list[dict[str, float]] = []
        self.seconds = 0.0
        self.best: Policy | None = None
        self._best_return = -math.inf
        self._reached = False
        self._checkpoints: Checkpoints | None = None
        self._next_checkpoint = math.inf
        self._settings = settings
        self._eval_envs = eval_envs
        self._learner = learner
        self._shared = shared
        self._columns = columns
        self._on_progress = on_progress
        self._recorded: list[tuple[float, ...]] = []
        self._episodes = 0
        self._eval_seed, self._final_seed = self._new_seed(), self._new_seed()
        self._next_row = self._next_of(_ROWS)
        self._next_evaluation = self._next_of(settings.evaluations)
        envs.reset(self._new_seed())

    def start(self, folder: RunFolder | None, checkpoints: Checkpoints | None) -> None:
        """Begin, or go on. The folder loses whatever a killed run wrote after its last checkpoint."""
        self.folder = folder
        self._clock = time.perf_counter()
        if folder is not None:
            folder.write_rows(self.metrics)
        if self.best is not None:
            self._keep(self.best)
        if checkpoints is not None and self._settings.checkpoint_every:
            self._checkpoints = checkpoints
            self._next_checkpoint = self._clock + (self._settings.checkpoint_every if self.envs.steps else 0)

    def continues(self) -> bool:
        """Whether the loop should go on. Also does the evaluation, reporting and saving that are due."""
        steps = self.envs.steps
        if steps >= self._next_row or steps >= self._next_evaluation:
            self._report(evaluate=steps >= self._next_evaluation)
        if steps >= self._settings.steps or self._reached or self.interrupted:
            return False
        if time.perf_counter() >= self._next_checkpoint:
            self._save()
        return True

    def poll(self) -> None:
        if self.interrupted:
            raise GivenUpError

    def record(self, *values: float) -> None:
        """Note the figures of one update."""
        self._recorded.append(values)

    def finish(self, *, whole: bool) -> Policy:
        """Account for the last steps, and return the best policy, which is saved by then.

        Args:
            whole: False if the loop was broken into at any point, which is no state to resume from.
        """
        if not self.metrics or self.metrics[-1]["steps"] < self.envs.steps:
            self._report(evaluate=False)
        policy = self.best or self._learner.policy()
        if self.best is None and self.folder is not None:
            self.folder.save_policy(policy)
        if whole:
            self._save()
        return policy

    def state(self) -> State:
        best = {} if self.best is None else self.best._weights
        return {
            "steps": self.envs.steps,
            "seconds": self.seconds,
            "episodes": self._episodes,
            "metrics": self.metrics,
            "new_episodes": np.array(self.envs.episodes, float),
            "new_updates": np.array(self._recorded, float),
            "evaluation_due": self.envs.steps >= self._next_evaluation,
            "reached": self._reached,
            "seeds": [self._eval_seed, self._final_seed],
            "rng": self.rng.bit_generator.state,
            "best_return": self._best_return,
            **{f"best.{name}": array for name, array in best.items()},
        }

    def restore(self, state: State) -> None:
        """An environment's own state cannot be saved, so each starts a new episode."""
        self.envs.steps = as_int("steps", state["steps"], 0, 1 << 62)
        self._episodes = as_int("episodes", state["episodes"])
        self.seconds, self.metrics = float(state["seconds"]), list(map(_checked_row, state["metrics"]))
        self.envs.episodes[:] = map(tuple, state["new_episodes"].reshape(-1, 3).tolist())
        self._recorded[:] = map(tuple, state["new_updates"].reshape(-1, len(self._columns)).tolist())
        self._next_row = self._next_of(_ROWS)
        self._next_evaluation = 0 if state["evaluation_due"] else self._next_of(self._settings.evaluations)
        self._reached, self._best_return = bool(state["reached"]), float(state["best_return"])
        self._eval_seed, self._final_seed = (as_int("seed", seed) for seed in state["seeds"])
        self.rng.bit_generator.state = state["rng"]
        if best := section("best.", state):
            self.best = self._learner.policy(best)
        self.envs.reset(self._new_seed())

    def final_return(self, policy: Policy) -> float:
        """The mean return on episodes that played no part in picking the policy."""
        return self._evaluate(policy, FINAL_EPISODES, self._final_seed)

    def _save(self) -> None:
        if self._checkpoints is not None:
            self.seconds += time.perf_counter() - self._clock
            self._checkpoints.save()
            self._clock = time.perf_counter()
            self._next_checkpoint = self._clock + self._settings.checkpoint_every

    def _report(self, *, evaluate: bool) -> None:
        """Add a row of metrics."""
        self.seconds += time.perf_counter() - self._clock
        settings, envs = self._settings, self.envs
        eval_return = self._try_for_best() if evaluate else math.nan
        self._episodes += len(envs.episodes)
        _, episode_return, episode_length = _means(envs.episodes, 3)
        row = {
            "steps": envs.steps,
            "seconds": self.seconds,
            "episodes": self._episodes,
            "episode_return": episode_return,
            "episode_length": episode_length,
            "eval_return": eval_return,
            **dict(zip(self._columns, _means(self._recorded, len(self._columns)), strict=True)),
        }
        envs.episodes.clear()
        self._recorded.clear()
        self._next_row = self._next_of(_ROWS)
        self._reached = settings.stop_return is not None and eval_return >= settings.stop_return
        if self.metrics and self.metrics[-1]["steps"] == envs.steps:  # Ctrl-C had left it unevaluated
            row = self.metrics.pop() | {"eval_return": eval_return}
        self.metrics.append(row)
        if self.folder is not None:
            self.folder.write_rows(self.metrics)
            self.folder.log_last_row()
        self._clock = time.perf_counter()
        if self._on_progress is not None:
            self._on_progress(dict(row))

    def _try_for_best(self) -> float:
        policy = self._learner.policy()
        value = self._evaluate(policy, self._settings.eval_episodes, self._eval_seed)
        if value >= self._best_return:  # of two equals, the one that trained longer
            self._best_return = value
            self._keep(policy)
        if self._shared:
            self.envs.reset(self._new_seed())
        if not (self.interrupted and math.isnan(value)):
            self._next_evaluation = self._next_of(self._settings.evaluations)
        return value

    def _keep(self, policy: Policy) -> None:
        self.best = policy
        if self.folder is not None:
            self.folder.save_policy(policy)

    def _evaluate(self, policy: Policy, episodes: int, seed: int) -> float:
        return mean_return(
            policy,
            self._eval_envs,
            episodes=episodes,
            max_steps=self._settings.eval_max_steps,
            seed=seed,
            stopped=lambda: self.interrupted,
        )

    def _next_of(self, parts: int) -> float:
        """The first step count ahead at which another of `parts` equal parts of the run is complete."""
        total = self._settings.steps
        return -(-(self.envs.steps * parts // total + 1) * total // parts) if parts else math.inf

    def _new_seed(self) -> int:
        return int(self.rng.integers(1 << 30))


def _checked_row(row: dict[str, float]) -> dict[str, float]:
    as_int("steps", row["steps"])
    return {name: value if type(value) is float else as_int(name, value) for name, value in row.items()}


def _means(rows: Sequence[tuple[float, ...]], width: int) -> list[float]:
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)] if rows else [math.nan] * width
