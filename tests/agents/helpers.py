import numpy as np

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, _algorithms
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

ALGORITHMS = ["dqn", "ppo", "a2c"]
LEARNERS = ["native", "torch"]


def quick(algorithm, **changes):
    """Settings that learn a toy problem within a few hundred updates."""
    kind, own = {
        "dqn": (DQNSettings, {"learning_starts": 32, "train_every": 4, "updates": 1, "target_every": 16}),
        "ppo": (PPOSettings, {"rollout_steps": 64, "epochs": 4, "batch_size": 32}),
        "a2c": (A2CSettings, {"rollout_steps": 8, "num_envs": 1}),
    }[algorithm]
    shared = {"steps": 200, "hidden": (16,), "learning_rate": 0.02, "evaluations": 0}
    return kind(**shared | own | changes)


def learner_for(settings, observation_space, action_space, network=None):
    """The declared interface between a loop and its network, without the loop."""
    algorithm = _algorithms.ALGORITHMS[settings.algorithm]
    spaces = ObsEncoder(observation_space), ActionDecoder(action_space)
    return algorithm.make_learner(settings, *spaces, np.random.default_rng(settings.seed), network)
