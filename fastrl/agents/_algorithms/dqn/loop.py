"""The training loop of DQN."""

from typing import Protocol

from fastrl._core.algorithms.trainer import Trainer
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.off_policy.loop import update
from fastrl.agents._algorithms.off_policy.replay import Replay
from fastrl.agents._run.progress import Progress

METRICS = ("loss", "epsilon", "mean_q")


class QLearner(Learner, Protocol):
    def update_target(self) -> None: ...


def loop(
    settings: DQNSettings, progress: Progress, trainer: Trainer, learner: QLearner, replay: Replay
) -> None:
    envs, train_every, target_every = progress.envs, settings.train_every, settings.target_every
    while progress.continues():
        before = envs.steps
        to_update, to_target = train_every - before % train_every, target_every - before % target_every
        trainer.collect(min(to_update, to_target, progress.next_report - before))
        if (after := envs.steps) > settings.learning_starts:
            if after - before >= to_target:
                learner.update_target()
            update(settings, trainer, replay, before, after)
