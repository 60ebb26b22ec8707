"""The training loop of PPO and A2C."""

from typing import Any, Protocol

from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.policy_gradient.rollouts import Rollouts
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._nn.arrays import Array, Mask
from fastrl.agents._run.progress import Progress

METRICS = ("policy_loss", "value_loss", "entropy")


class ActorCritic(Learner, Protocol):
    def act(self, obs: Array, mask: Mask) -> tuple[Array, Array, Array]:
        """Sampled actions (Gaussian ones unclipped), their log-probabilities, and the states' values."""

    def values(self, obs: Array) -> Array: ...

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]:
        """One gradient step on a rollout batch, which may have a `mask`. Returns the `METRICS`."""


def loop(
    settings: PolicyGradientSettings, progress: Progress, learner: ActorCritic, rollouts: Rollouts
) -> None:
    run, envs, buffer = progress.run, progress.envs, rollouts.buffer
    epochs, batch_size = settings._schedule()
    while progress.continues():
        before = envs.steps
        buffer.clear()
        for _ in range(settings.rollout_steps):
            obs, mask = envs.obs, envs.mask
            actions, log_probs, values = learner.act(obs, mask)
            rewards, next_obs, _, terminated, truncated, valid = envs.step(actions)
            if settings.scale_rewards:
                rewards = rollouts.scale.scaled(rewards, terminated, truncated)
            if mask is None and valid is None and not envs.any_truncated:  # keywords would double the cost
                buffer.add(obs, actions, rewards, terminated, truncated, values, log_probs)
            else:
                final_values = learner.values(next_obs) if envs.any_truncated else None
                extras = {} if mask is None else {"mask": mask}
                buffer.add(
                    obs, actions, rewards, terminated, truncated, values, log_probs,
                    final_value=final_values, valid=valid, **extras,
                )  # fmt: skip
            if envs.steps >= settings.steps or run.interrupted:
                break
        if envs.steps == before:  # a rollout of one step, on which every environment only reset
            continue

        buffer.finish(learner.values(envs.obs), normalize=settings.normalize_advantages)
        learning_rate = settings.learning_rate_at(before)
        for _ in range(epochs):
            for batch in buffer.batches(batch_size):
                if run.interrupted:
                    return
                progress.record(*learner.learn(batch, learning_rate))
