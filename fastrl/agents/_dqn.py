"""The training loop of DQN."""

from fastrl.agents._learner import QLearner
from fastrl.agents._run import Run
from fastrl.agents._settings import DQNSettings
from fastrl.buffers.replay import ReplayBuffer

METRICS = ("loss", "epsilon")


def make_buffer(run: Run, settings: DQNSettings) -> ReplayBuffer:
    envs = run.envs
    return ReplayBuffer(
        max(settings.buffer_size, envs.count),
        *envs.buffer_spaces(),
        num_envs=envs.count,
        gamma=settings.gamma,
        extra_fields=envs.mask_field("next_mask"),
        seed=run.rng,
    )


def loop(run: Run, settings: DQNSettings, learner: QLearner, buffer: ReplayBuffer) -> None:
    envs = run.envs
    while run.continues():
        before, obs = envs.steps, envs.obs
        epsilon = settings.epsilon_at(before)
        actions = learner.act(obs, envs.mask, epsilon)
        rewards, next_obs, next_mask, terminated, truncated, valid = envs.step(actions)
        extras = {} if next_mask is None else {"next_mask": next_mask}
        buffer.add(obs, actions, rewards, next_obs, terminated, truncated, valid=valid, **extras)

        # Counting the multiples passed keeps the updates per transition the same for any number of envs.
        after = envs.steps
        if after <= settings.learning_starts:
            continue
        if after // settings.target_every > before // settings.target_every:
            learner.update_target()
        rounds = after // settings.train_every - before // settings.train_every
        for _ in range(rounds * settings.updates):
            if run.interrupted:
                return
            batch = buffer.sample(settings.batch_size, replace=settings.replace)
            run.record(learner.learn(batch, settings.learning_rate_at(before)), epsilon)
