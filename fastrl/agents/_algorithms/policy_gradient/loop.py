"""The training loop of PPO and A2C."""

from fastrl._core.algorithms.trainer import Trainer
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.policy_gradient.rollouts import Rollouts
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._run.progress import Progress

METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "explained_variance")


def loop(
    settings: PolicyGradientSettings,
    progress: Progress,
    trainer: Trainer,
    learner: Learner,
    rollouts: Rollouts,
) -> None:
    envs = progress.envs
    epochs, batch_size = settings._schedule()
    while rollouts.filling or progress.continues():  # a resumed run may be in the middle of a rollout
        trainer.collect(settings.steps - envs.steps)  # or until the buffer is full
        last_values = rollouts.estimate_values(learner.kernel, progress.run.poll)
        transitions = rollouts.finish(last_values, normalize=settings.normalize_advantages)
        batches = -(-transitions // batch_size)
        trainer.update(epochs * batches, settings.learning_rate_at(envs.steps - transitions))
