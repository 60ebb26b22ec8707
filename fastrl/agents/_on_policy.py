"""The training loop of PPO and A2C, which differ in their loss and in how often they pass over a rollout."""

import numpy as np

from fastrl._core.buffers.steps import RewardScale
from fastrl._core.checks import as_int, as_real
from fastrl.agents._checkpoint import State
from fastrl.agents._envs import Envs
from fastrl.agents._learner import ActorCritic
from fastrl.agents._run import Run
from fastrl.agents._settings import OnPolicySettings, PPOSettings
from fastrl.buffers.rollout import VectorRolloutBuffer

METRICS = ("policy_loss", "value_loss", "entropy")


class Rollouts:
    """The rollout buffer, and the scale of the rewards that go into it."""

    def __init__(self, envs: Envs, settings: OnPolicySettings, rng: np.random.Generator) -> None:
        self.buffer = VectorRolloutBuffer(
            settings.rollout_steps,
            envs.num_envs,
            *envs.buffer_spaces(),
            gamma=settings.gamma,
            lam=settings.lam,
            extra_fields=envs.mask_field("mask"),
            seed=rng,
        )
        self.scale = RewardScale(envs.num_envs, settings.gamma)

    def state(self) -> State:
        return {"reward_squares": self.scale.squares, "reward_count": self.scale.count}

    def restore(self, state: State) -> None:
        self.scale.squares = as_real("reward_squares", state["reward_squares"], 0)
        self.scale.count = as_int("reward_count", state["reward_count"])


make_memory = Rollouts


def loop(run: Run, settings: OnPolicySettings, learner: ActorCritic, rollouts: Rollouts) -> None:
    envs, buffer = run.envs, rollouts.buffer
    whole = settings.rollout_steps * envs.num_envs
    epochs, batch_size = (
        (settings.epochs, settings.batch_size) if isinstance(settings, PPOSettings) else (1, whole)
    )
    while run.continues():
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
                run.record(*learner.learn(batch, learning_rate))
