import numpy as np

from fastrl._core.algorithms.batch import Batch
from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, SACSettings, TD3Settings, _algorithms
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

ALGORITHMS = ["dqn", "ppo", "a2c"]
LEARNERS = ["native", "torch"]


def quick(algorithm, **changes):
    """Settings that learn a toy problem within a few hundred updates."""
    kind, own = {
        "dqn": (DQNSettings, {"learning_starts": 32, "train_every": 4, "updates": 1, "target_every": 16}),
        "ppo": (PPOSettings, {"rollout_steps": 64, "epochs": 4, "batch_size": 32}),
        "a2c": (A2CSettings, {"rollout_steps": 8, "num_envs": 1}),
        "sac": (SACSettings, {"learning_starts": 32, "batch_size": 32}),
        "td3": (TD3Settings, {"learning_starts": 32, "batch_size": 32, "action_noise": 0.5}),
    }[algorithm]
    shared = {"steps": 200, "hidden": (16,), "learning_rate": 0.02, "evaluations": 0}
    return kind(**shared | own | changes)


def learner_for(settings, observation_space, action_space, network=None):
    """The declared interface between a loop and its network, without the loop."""
    algorithm = _algorithms.ALGORITHMS[settings.algorithm]
    spaces = ObsEncoder(observation_space), ActionDecoder(action_space)
    return algorithm.make_learner(settings, *spaces, np.random.default_rng(settings.seed), network)


# The three calls that the compiled loops make of either kind of learner.


def act(learner, obs, mask=None, steps=0, dims=None):
    """Actions and their log-probabilities. `dims` is that of a Gaussian."""
    actions = np.zeros(len(obs), np.int64) if dims is None else np.zeros((len(obs), dims), np.float32)
    log_probs, values = np.zeros((2, len(obs)), np.float32)
    batch = Batch(obs=obs, mask=mask, actions=actions, log_probs=log_probs, values=values)
    batch.steps = steps
    learner.kernel.call("act", batch)
    return actions, log_probs


def values_of(learner, obs):
    batch = Batch(obs=obs, values=np.zeros(len(obs), np.float32))
    learner.kernel.call("predict_values", batch)
    return batch.arrays["values"]


def learn(learner, fields, learning_rate):
    """The first three metrics, and then any TD errors."""
    td_errors = None if fields.get("weights") is None else np.zeros_like(fields["weights"])
    metrics = learner.kernel.call("learn", Batch(**fields, td_errors=td_errors), learning_rate)
    return [*metrics[:3], *([] if td_errors is None else td_errors)]
