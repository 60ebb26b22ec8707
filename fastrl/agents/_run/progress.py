"""How far a training run has come: when it reports, evaluates and ends, and its best policy."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fastrl._core.checks import as_int
from fastrl._util.tensor_files import read_tensors
from fastrl.agents._nn.arrays import Array, Weights, section
from fastrl.agents._nn.policy import Policy
from fastrl.agents._nn.policy_file import FORMAT, as_scaling, find_policy
from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.evaluation import mean_return
from fastrl.agents._run.folder import Plot
from fastrl.agents._run.run import Run
from fastrl.agents._run.settings import Settings

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs

_COLUMNS = {"steps": int, "seconds": float, "episodes": int}
_MEANS = ("episode_return", "episode_length", "eval_return")
_FINAL_EPISODES = 20
_ROWS = 100
_MAX_ROW_STEPS = 25_000
_MAX_WAITING = 32  # policies


class PolicyMaker(Protocol):
    def __call__(self, weights: Weights | None = None) -> Policy:
        """A copy of the network as it is now, or with the `weights` of an earlier policy."""


class Progress:
    """Schedules depend on `envs.steps` alone, so a run's state is this object, its learner and its memory.

    Args:
        eval_envs: Where policies are measured. With `shared`, these step the same environment as `envs`, so
            policies wait for a single environment's episode to end, or else for the end of the run.
        metrics: Names of the values that the learner gives for each gradient step.

    Attributes:
        updates: The gradient steps since the last row, and then the sum of each of their metrics.
        next_report: The steps at which `continues` next has something to do.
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
        self._rng, self._shared = rng, shared
        self.columns = _COLUMNS | dict.fromkeys((*_MEANS, *metrics), float)
        self._waiting: deque[Policy] = deque(maxlen=_MAX_WAITING if envs.batched else 1)
        self._eval_return = math.nan  # for the next row
        self._best: Policy | None = None
        self._later: tuple[int, Policy] | None = None
        self._best_return = -math.inf
        self._reached = False
        self.updates = np.zeros(1 + len(metrics))
        self._episodes = 0
        self._eval_seed, self._final_seed = self._new_seed(), self._new_seed()
        self._next_evaluation = self._next_of(settings.evaluations)
        self._schedule_row()
        if shared and not envs.batched:
            envs.between_episodes = self._between_episodes
        elif shared and settings.stop_return is not None:
            raise ValueError("stop_return needs an eval_env of its own beside this vector environment.")
        envs.reset(self._new_seed())
        envs.decoder.masked = envs.masked
        if envs.masked and not shared:
            eval_envs.reset(self._eval_seed)  # which refuses one without masks

    def start(self, about: dict[str, object]) -> None:
        """`about` is for settings.json, and names the `env`."""
        title = f"{self._settings.algorithm.upper()} on {about['env']}"
        lines = {"episode_return": ("training", "-"), "eval_return": ("evaluation", "o-")}
        plot = Plot("learning_curve.png", title, "steps", lines, {"ylabel": "mean episode return"})
        self.run.start(about, plot, self._settings.checkpoint_every)
        if self._best is not None:
            self.run.save_policy(self._best)

    def continues(self) -> bool:
        """Whether the loop should go on. Also does the evaluation, reporting and saving that are due."""
        steps, run = self.envs.steps, self.run
        if steps >= self.next_report:
            self._report(evaluate=steps >= self._next_evaluation)
        if steps >= self._settings.steps or self._reached or run.interrupted:
            return False
        if time.perf_counter() >= run.next_checkpoint:
            run.save_checkpoint()
        return True

    def save(self) -> None:
        """Account for the last steps, and save the policy that the run ends with."""
        run, steps = self.run, self.envs.steps
        self.policy = self._best or self._make_policy()
        if self._best is None:
            if self._later is not None and self._later[0] > steps:
                steps, self.policy = self._later
            self.policy._rank = {"steps": steps}
            run.save_policy(self.policy)
        if self.envs.steps > (run.metrics[-1]["steps"] if run.metrics else -1):
            self._report(evaluate=False)

    def final_return(self) -> float:
        """The policy's return on episodes that did not help to pick it."""
        return (
            math.nan
            if self.run.interrupted
            else self._evaluate(self.policy, _FINAL_EPISODES, self._final_seed)
        )

    def state(self) -> State:
        best = {} if self._best is None else self._best._weights
        return {
            "seconds": self.run.seconds,
            "metrics": self.run.metrics,
            "steps": self.envs.steps,
            "action_scaling": self.envs.decoder.scaling,
            "episodes": self._episodes,
            "episode_sums": self.envs.episodes,
            "update_sums": self.updates,
            "evaluation_due": self.envs.steps >= self._next_evaluation or bool(self._waiting),
            "reached": self._reached,
            "seeds": [self._eval_seed, self._final_seed],
            "rng": self._rng.bit_generator.state,
            "best_return": self._best_return,
            **{f"best.{name}": array for name, array in best.items()},
            **{f"envs.{name}": array for name, array in self.envs.state().items()},
        }

    def restore(self, state: State) -> None:
        """Environments whose state was not saved each start a new episode."""
        self.envs.steps = as_int("steps", state["steps"], 0, 1 << 62)
        self._episodes = as_int("episodes", state["episodes"])
        self.run.restore(state["seconds"], (row.values() for row in state["metrics"]))
        self.envs.decoder.scaling = as_scaling(state.get("action_scaling"), self.envs.decoder)
        self.envs.episodes[:], self.updates[:] = state["episode_sums"], state["update_sums"]
        self._next_evaluation = 0 if state["evaluation_due"] else self._next_of(self._settings.evaluations)
        self._schedule_row()
        self._reached, self._best_return = bool(state["reached"]), float(state["best_return"])
        self._eval_seed, self._final_seed = (as_int("seed", seed) for seed in state["seeds"])
        self._rng.bit_generator.state = state["rng"]
        if best := section("best.", state):
            self._keep(self._make_policy(best), self._best_return)
        self._adopt_saved_policy()
        if not self.envs.restore(section("envs.", state)):
            self.envs.reset(self._new_seed())

    def _adopt_saved_policy(self) -> None:
        """The folder's policy may come from after the checkpoint, and then only a better one replaces it."""
        with suppress(LookupError, OSError, TypeError, ValueError):
            description, weights = read_tensors(find_policy(self.run.out or ""), FORMAT)
            rank, shapes = dict(description["rank"]), _shapes(self._make_policy()._weights)
            if _shapes(weights) == shapes and rank.get("eval_return", -math.inf) > self._best_return:
                self._keep(self._make_policy(weights), float(rank["eval_return"]))
            elif _shapes(weights) == shapes and "steps" in rank:
                self._later = as_int("steps", rank["steps"]), self._make_policy(weights)

    def _report(self, *, evaluate: bool) -> None:
        run, envs, settings = self.run, self.envs, self._settings
        if evaluate:
            with run.off_the_clock():
                self._waiting.append(self._make_policy())
                self._next_evaluation = self._next_of(settings.evaluations)
                if not self._shared or envs.steps >= settings.steps:
                    self._evaluate_waiting()
        with run.off_the_clock():
            eval_return, self._eval_return = self._eval_return, math.nan
            self._episodes += int(envs.episodes[0])
            episodes, losses = _take_means(envs.episodes), _take_means(self.updates)
            row = run.row(envs.steps, run.seconds, self._episodes, *episodes, eval_return, *losses)
        self._schedule_row()
        self._reached = settings.stop_return is not None and eval_return >= settings.stop_return
        if not run.metrics or run.metrics[-1]["steps"] < envs.steps:
            run.log(row)
        elif not math.isnan(eval_return):  # a signal had left that row unevaluated
            run.log(run.metrics[-1] | {"eval_return": eval_return})

    def _between_episodes(self) -> None:
        """Evaluate in the training environment, which then goes on with the random stream that it had."""
        if self._waiting:
            base = self.envs.env.unwrapped
            rng = base.np_random
            with self.run.off_the_clock():
                self._evaluate_waiting()
            base.np_random, self.next_report = rng, 0

    def _evaluate_waiting(self) -> None:
        while self._waiting:
            value = self._evaluate(self._waiting[0], self._settings.eval_episodes, self._eval_seed)
            if math.isnan(value):
                return
            policy, self._eval_return = self._waiting.popleft(), value
            if value >= self._best_return:  # of two equals, the one that trained longer
                self._keep(policy, value)
                self.run.save_policy(policy)

    def _keep(self, policy: Policy, eval_return: float) -> None:
        self._best, self._best_return, policy._rank = policy, eval_return, {"eval_return": eval_return}

    def _schedule_row(self) -> None:
        """Rows thin out in a very long run, so that a checkpoint's header has room for them all."""
        interval = max(_MAX_ROW_STEPS, self.envs.steps // 10_000)
        self.next_report = int(min(self._next_of(_ROWS), self._next_evaluation, self.envs.steps + interval))

    def _evaluate(self, policy: Policy, episodes: int, seed: int) -> float:
        return mean_return(
            policy,
            self._eval_envs,
            episodes=episodes,
            max_steps=self._settings.eval_max_steps,
            seed=seed,
            stopped=lambda: bool(self.run.interrupted),
        )

    def _next_of(self, parts: int) -> float:
        """The first step count ahead at which another of `parts` equal parts of the run is complete."""
        total = self._settings.steps
        return -(-(self.envs.steps * parts // total + 1) * total // parts) if parts else math.inf

    def _new_seed(self) -> int:
        return int(self._rng.integers(1 << 30))


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: weight.shape for name, weight in weights.items()}


def _take_means(sums: Array) -> list[float]:
    """From a count and sums, which start again."""
    count, *totals = sums.tolist()
    sums[:] = 0
    return [total / count if count else math.nan for total in totals]
