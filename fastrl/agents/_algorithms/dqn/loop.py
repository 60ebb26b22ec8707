"""The training loop of DQN."""

from typing import Any, Protocol

from fastrl.agents._algorithms.dqn.replay import Replay
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._envs.frames import FrameStacks
from fastrl.agents._nn.arrays import Array, Mask
from fastrl.agents._run.progress import Progress

METRICS = ("loss", "epsilon")


class QLearner(Learner, Protocol):
    def act(self, obs: Array, mask: Mask, epsilon: float) -> Array:
        """The greedy allowed action for each observation, or with probability `epsilon` any allowed one."""

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, Array | None]:
        """One gradient step on a replay batch, which may have a `next_mask` and importance `weights`.

        Returns the loss, and for a batch with weights the absolute TD errors.
        """

    def update_target(self) -> None: ...


def loop(settings: DQNSettings, progress: Progress, learner: QLearner, replay: Replay) -> None:
    run, envs = progress.run, progress.envs
    stacks = FrameStacks(envs, settings.frame_stack) if settings.frame_stack > 1 else None
    while progress.continues():
        if envs.just_reset:
            replay.end_episodes()
        before, obs = envs.steps, envs.obs
        epsilon = settings.epsilon_at(before)
        actions = learner.act(obs if stacks is None else stacks.advance(), envs.mask, epsilon)
        replay.add(obs, actions, envs.step(actions))

        # Counting the multiples passed keeps the updates per transition the same for any number of envs.
        after = envs.steps
        if after <= settings.learning_starts:
            continue
        if after // settings.target_every > before // settings.target_every:
            learner.update_target()
        if not (rounds := after // settings.train_every - before // settings.train_every):
            continue
        for _ in range(rounds * settings.updates):
            if run.interrupted:
                return
            batch = replay.sample(before)
            loss, td_errors = learner.learn(batch, settings.learning_rate_at(before))
            if settings.prioritized:
                replay.buffer.update_priorities(batch.keys, td_errors)
            progress.record(loss, epsilon)
