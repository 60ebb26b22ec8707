"""One training job, as fastrl and as Stable-Baselines3 run it, and the large game for Deep CFR."""

from dataclasses import dataclass, field
from importlib import import_module

HOLDEM = (
    "universal_poker(betting=nolimit,bettingAbstraction=fchpa,numPlayers=2,stack=200 200,blind=2 1,"
    "numRounds=4,firstPlayer=2 1 1 1,numSuits=4,numRanks=13,numHoleCards=2,numBoardCards=0 3 1 1)"
)
SB3_NAMES = {"target_every": "target_update_interval", "rollout_steps": "n_steps"}


@dataclass(frozen=True)
class Job:
    """SB3's default settings for `algorithm`, with `changes` under fastrl's names."""

    algorithm: str
    env: str
    steps: int
    width: int = 64
    changes: dict[str, float] = field(default_factory=dict)

    def __str__(self):
        return f"{self.algorithm} on {self.env}"


def train_fastrl(job, env, seed=0, learner="native", eval_env=None, threads=1):
    """The result has the last policy. The closing evaluation, which no peer has, is cut to 20 steps."""
    from fastrl import agents

    settings = getattr(agents, f"{job.algorithm}Settings").preset(
        "sb3", steps=job.steps, hidden=(job.width,) * 2, seed=seed, learner=learner,
        threads=threads, evaluations=0, eval_max_steps=1, **job.changes,
    )  # fmt: skip
    return agents.train(env, settings, eval_env=eval_env)


def make_sb3(job, env, seed=0, package="stable_baselines3", **options):
    """The model, before it learns. SBX is another `package` with the same interface."""
    options |= {SB3_NAMES.get(name, name): value for name, value in job.changes.items()}
    return getattr(import_module(package), job.algorithm)(
        "MlpPolicy", env, seed=seed, device="cpu", policy_kwargs={"net_arch": [job.width] * 2}, **options
    )
