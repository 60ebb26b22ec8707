import numpy as np

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, _learner
from fastrl.agents._architecture import Architecture
from fastrl.agents._learner import make_learner
from fastrl.agents._spaces import Actions, Observations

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


def spy_on_learner(monkeypatch, method):
    """A list that receives the first argument of each call of this method, whichever learner a run makes."""
    seen, make = [], _learner.make_learner

    def spied(*arguments):
        learner = make(*arguments)
        original = getattr(learner, method)
        setattr(learner, method, lambda first, *rest: seen.append(first) or original(first, *rest))
        return learner

    monkeypatch.setattr(_learner, "make_learner", spied)
    return seen


def learner_for(settings, observation_space, action_space, network=None):
    spaces = Observations.of(observation_space), Actions.of(action_space)
    architecture = Architecture.of(settings, *spaces, custom=network is not None)
    return make_learner(settings, architecture, network, np.random.default_rng(settings.seed))
