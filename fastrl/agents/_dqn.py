"""The training loop of DQN."""

from fastrl.agents._frames import FrameStacks
from fastrl.agents._learner import QLearner
from fastrl.agents._replay import Replay
from fastrl.agents._run import Run
from fastrl.agents._settings import DQNSettings

METRICS = ("loss", "epsilon")
make_memory = Replay


def loop(run: Run, settings: DQNSettings, learner: QLearner, replay: Replay) -> None:
    envs = run.envs
    stacks = FrameStacks(envs, settings.frame_stack)
    while run.continues():
        if envs.just_reset:
            replay.end_episodes()
        before, obs = envs.steps, envs.obs
        epsilon = settings.epsilon_at(before)
        actions = learner.act(stacks.advance(), envs.mask, epsilon)
        replay.add(obs, actions, envs.step(actions))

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
            batch = replay.sample(before)
            loss, errors = learner.learn(batch, settings.learning_rate_at(before))
            if settings.prioritized:
                replay.buffer.update_priorities(batch.keys, errors)
            run.record(loss, epsilon)
