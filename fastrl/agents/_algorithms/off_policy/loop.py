"""The training loop of an off-policy algorithm."""

from fastrl._core.algorithms.trainer import Trainer
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.off_policy.replay import Replay
from fastrl.agents._algorithms.off_policy.settings import OffPolicySettings
from fastrl.agents._run.progress import Progress


def loop(
    settings: OffPolicySettings, progress: Progress, trainer: Trainer, learner: Learner, replay: Replay
) -> None:
    envs, train_every = progress.envs, settings.train_every
    while progress.continues():
        before = envs.steps
        trainer.collect(min(train_every - before % train_every, progress.next_report - before))
        if envs.steps > settings.learning_starts:
            update(settings, trainer, replay, before, envs.steps)


def update(settings: OffPolicySettings, trainer: Trainer, replay: Replay, before: int, after: int) -> None:
    """The rounds of gradient steps that fell due between two step counts.

    Counting the multiples passed keeps the updates per transition the same for any number of environments.
    """
    if rounds := after // settings.train_every - before // settings.train_every:
        last_step = max(0, after - settings.num_envs)
        if settings.prioritized:
            replay.beta = settings.beta_at(last_step)
        trainer.update(rounds * settings.updates, settings.learning_rate_at(last_step))
