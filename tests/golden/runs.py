"""The golden runs. Each takes a learner's name and an empty folder, and returns a `Result` or `Solution`.

They are short, with Adam's epsilon well above the rounding error of a gradient, so that rounding does not
change an action: every SIMD level, and torch on any CPU, takes the same path.
"""

import signal
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from safetensors.numpy import load_file

from fastrl.agents import A2CSettings, DQNSettings, Interrupted, PPOSettings, SACSettings, TD3Settings, train
from fastrl.agents.cfr import CFRSettings, solve
from tests.golden.envs import CandidateCorridor, Corridor, Glider, ImageCorridor, MaskedCorridor

COMMON = {
    "steps": 96, "seed": 1, "hidden": (18, 5), "learning_rate": 0.01, "adam_eps": 1e-4, "evaluations": 1,
    "eval_episodes": 3, "eval_max_steps": 12,
}  # fmt: skip
DQN = DQNSettings(
    **COMMON, buffer_size=64, batch_size=8, learning_starts=16, train_every=8, updates=2, target_every=20,
    epsilon_fraction=0.6,
)  # fmt: skip
PPO = PPOSettings(**COMMON, rollout_steps=14, batch_size=16, epochs=2, entropy_coef=0.01, clip=0.05)
A2C = A2CSettings(**COMMON, num_envs=1, rollout_steps=5)
TWIN_CRITICS = COMMON | {"batch_size": 8, "learning_starts": 16, "train_every": 4, "tau": 0.1}
# The last bias of the candidates network shifts all actions alike, so its gradient is only rounding error.
CANDIDATES = {"architecture": "candidates", "value_hidden": (6,), "adam_eps": 3e-3}
CFR = CFRSettings(
    iterations=4, traversals=30, seed=1, hidden=(12,), updates=4, policy_updates=3, batch_size=32,
    memory_mb=1, evaluations=2,
)  # fmt: skip

NATIVE, TORCH = {}, {}


def on_both_learners(run):
    NATIVE[run.__name__] = TORCH[run.__name__] = run
    return run


def on_native(run):
    NATIVE[run.__name__] = run
    return run


def on_torch(run):
    TORCH[run.__name__] = run
    return run


def outcome(run, learner, folder):
    """The weights, metrics and evaluation of a run, as float32 arrays by name. Timings are left out."""
    result = run(learner, folder / "run")
    result.policy.save(folder / "policy.safetensors")
    found = {f"weights/{name}": x for name, x in load_file(folder / "policy.safetensors").items()}
    for name in result.metrics[0].keys() - {"seconds"}:
        found[f"metrics/{name}"] = [row[name] for row in result.metrics]
    for name in ("steps", "eval_return", "iterations", "nash_conv"):
        if hasattr(result, name):
            found[name] = getattr(result, name)
    return {name: np.asarray(found[name], np.float32) for name in sorted(found)}


def outcomes(learner):
    """The outcome of each of this learner's runs."""
    found = {}
    for name, run in {"native": NATIVE, "torch": TORCH}[learner].items():
        with tempfile.TemporaryDirectory() as folder:
            found[name] = outcome(run, learner, Path(folder))
    return found


def vector(env, mode):
    return SyncVectorEnv([env] * 3, autoreset_mode=mode)


def ctrl_c_at(column, value):
    return lambda row: row[column] >= value and signal.raise_signal(signal.SIGINT)


def with_seeded_weights(module):
    """Fills the parameters from NumPy, whose random numbers do not depend on the version of torch."""
    rng = np.random.default_rng(0)
    for parameter in module.parameters():
        parameter.detach().numpy()[:] = rng.uniform(-0.5, 0.5, parameter.shape)
    return module


@on_both_learners
def dqn_by_id(learner, out):
    settings = replace(DQN, learner=learner)
    return train("CartPole-v1", settings, env_kwargs={"max_episode_steps": 11})


@on_both_learners
def dqn_plain_in_an_env_shared_with_evaluation(learner, out):
    settings = replace(
        DQN, learner=learner, double=False, dueling=False, loss="huber", init="glorot", replace=False,
        epsilon_decay=0.7, anneal=False, max_grad_norm=0, evaluations=3,
    )  # fmt: skip
    return train(Corridor(), settings)


@on_both_learners
def dqn_prioritized_n_step_in_a_native_vector_env(learner, out):
    settings = replace(DQN, learner=learner, num_envs=3, prioritized=True, n_step=3, init="orthogonal")
    return train("CartPole-v1", settings, env_kwargs={"max_episode_steps": 11})


@on_both_learners
def dqn_shared_observations_and_masks_with_same_step_reset(learner, out):
    settings = replace(DQN, learner=learner, share_observations=True, n_step=2, evaluations=2)
    return train(vector(MaskedCorridor, AutoresetMode.SAME_STEP), settings)


@on_both_learners
def dqn_frame_stack_with_next_step_reset(learner, out):
    settings = replace(DQN, learner=learner, frame_stack=3, activation="tanh", evaluations=2)
    return train(vector(Corridor, AutoresetMode.NEXT_STEP), settings)


@on_both_learners
def dqn_candidates(learner, out):
    settings = replace(DQN, learner=learner, max_grad_norm=0.3, **CANDIDATES)
    return train(CandidateCorridor(), settings, eval_env=CandidateCorridor())


@on_both_learners
def dqn_interrupted_and_resumed(learner, out):
    settings = replace(DQN, learner=learner, steps=48, prioritized=True, n_step=2, frame_stack=2)
    with pytest.raises(Interrupted):
        train(MaskedCorridor(), settings, out=out, on_progress=ctrl_c_at("steps", 30))
    return train(MaskedCorridor(), settings, out=out, resume=True)


@on_both_learners
def ppo_by_id_until_it_reaches_stop_return(learner, out):
    settings = replace(PPO, learner=learner, steps=192, evaluations=2, stop_return=5)
    return train("CartPole-v1", settings, env_kwargs={"max_episode_steps": 11})


@on_both_learners
def ppo_gaussian_in_a_native_vector_env(learner, out):
    settings = replace(PPO, learner=learner, num_envs=3, log_std=-0.5, value_hidden=(7,))
    return train("Pendulum-v1", settings, env_kwargs={"max_episode_steps": 9})


@on_both_learners
def ppo_masks_with_next_step_reset(learner, out):
    settings = replace(PPO, learner=learner, init="uniform", activation="relu", scale_rewards=False)
    return train(vector(MaskedCorridor, AutoresetMode.NEXT_STEP), settings, eval_env=MaskedCorridor())


@on_both_learners
def ppo_gaussian_from_a_policy_and_lengthened(learner, out):
    start = train(Glider(), replace(PPO, learner=learner, steps=14, seed=2, evaluations=0)).policy
    settings = replace(PPO, learner=learner, steps=42)
    train(Glider(), settings, start_from=start, out=out)
    return train(Glider(), replace(settings, steps=84), start_from=start, out=out, resume=True)


@on_both_learners
def a2c_in_a_native_vector_env(learner, out):
    settings = replace(A2C, learner=learner, num_envs=4, evaluations=0)
    return train("CartPole-v1", settings, env_kwargs={"max_episode_steps": 11})


@on_both_learners
def a2c_gaussian_with_same_step_reset(learner, out):
    settings = replace(A2C, learner=learner, init="glorot", normalize_advantages=False, evaluations=2)
    return train(vector(Glider, AutoresetMode.SAME_STEP), settings)


@on_both_learners
def a2c_linear_candidates_without_autoreset(learner, out):
    settings = replace(A2C, learner=learner, hidden=(), **CANDIDATES)
    return train(vector(CandidateCorridor, AutoresetMode.DISABLED), settings)


@on_both_learners
def sac_normalized_with_priorities(learner, out):
    options = {"normalize_observations": True, "scale_rewards": True, "prioritized": True}
    return train(Glider(), SACSettings(**TWIN_CRITICS, **options, learner=learner))


@on_both_learners
def td3_with_n_steps_in_a_vector_env(learner, out):
    settings = TD3Settings(**TWIN_CRITICS, n_step=3, learner=learner)
    return train(vector(Glider, AutoresetMode.NEXT_STEP), settings, eval_env=Glider())


@on_torch
def dqn_cnn_on_a_frame_stack(learner, out):
    settings = replace(DQN, learner=learner, architecture="cnn", hidden=(4,), frame_stack=2, steps=64)
    return train(ImageCorridor(), settings)


@on_torch
def ppo_cnn(learner, out):
    return train(ImageCorridor(), replace(PPO, learner=learner, architecture="cnn", hidden=(4,), steps=42))


@on_torch
def dqn_with_a_users_module(learner, out):
    from torch import nn

    network = with_seeded_weights(nn.Sequential(nn.Linear(5, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 3)))
    return train(Corridor(), replace(DQN, learner=learner), network=network)


@on_torch
def ppo_gaussian_with_a_users_module(learner, out):
    from torch import nn

    class ActorCritic(nn.Sequential):
        def forward(self, obs):
            outputs = super().forward(obs)
            return outputs[:, :2], outputs[:, 2]

    network = with_seeded_weights(ActorCritic(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 3)))
    return train(Glider(), replace(PPO, learner=learner), network=network)


@on_torch
def a2c_from_a_modules_weights(learner, out):
    from torch import nn

    start = nn.ModuleList(nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, size)) for size in (3, 1))
    settings = replace(A2C, learner=learner, hidden=(6,), steps=40)
    return train(Corridor(), settings, start_from=with_seeded_weights(start))


@on_native
def cfr_kuhn_poker_interrupted_and_resumed(learner, out):
    with pytest.raises(Interrupted):
        solve("kuhn_poker", CFR, out=out, on_progress=ctrl_c_at("iteration", 2))
    return solve("kuhn_poker", CFR, out=out, resume=True)


@on_native
def cfr_leduc_poker_with_full_reservoirs_and_no_warm_start(learner, out):
    """Deep CFR has no setting for Adam's epsilon, and most other seeds magnify rounding errors more."""
    settings = replace(CFR, iterations=3, hidden=(8, 6), warm_start=False, memory_mb=0.05, evaluations=0)
    return solve("leduc_poker", replace(settings, seed=4))
