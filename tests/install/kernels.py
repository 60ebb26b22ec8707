"""`python kernels.py OUT.npz` calls every kernel on seeded input and saves the results.

It needs no pytest and no torch, so it runs in any installation and under an emulator. Results whose names
begin with "~" pass through the C library's mathematics or fused multiply-adds, and may differ by rounding.
"""

import sys
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
from gymnasium import spaces
from safetensors.numpy import load_file

import fastrl
from fastrl import agents, distance, levels, optical
from fastrl._core import peaks
from fastrl._core.algorithms.regression import Regression
from fastrl._core.grouping import sum_by_key
from fastrl._core.lists import stack_rows
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import MLP
from fastrl.envs import NumbaVectorEnv


def uniform(*shape):
    """From integers alone, which NumPy draws alike in every version and on every CPU."""
    return np.random.default_rng(shape).integers(-(2**20), 2**20, shape) / 2**20


def returns_and_targets():
    yield "truncation", fastrl.gae(
        [1, 1, 1], [1, 2, 3], [0, 0, 0], 4, truncated=[0, 1, 0], final_values=[0, 10, 0], gamma=0.9, lam=0.8
    )  # fmt: skip
    for dtype in ("float32", "float64"):
        for envs in (1, 37):
            rewards, values, ends, finals = uniform(4, 50, envs).astype(dtype)
            rollout = rewards, values, ends > 0.9, values[0]
            yield f"gae {dtype} {envs}", fastrl.gae(*rollout, truncated=ends < -0.9, final_values=finals)
        for actions in (2, 18):
            target, online, legal = uniform(3, 101, actions).astype(dtype)
            legal = (legal > 0) | (np.arange(actions) == 1)
            step = target[:, 0], online[:, 0] > 0.8, target
            yield f"q_targets {dtype} {actions}", [
                fastrl.q_targets(*step, next_q_online=chooser, legal=mask)
                for chooser in (None, online)
                for mask in (None, legal)
            ]  # fmt: skip
        yield f"vtrace {dtype}", fastrl.vtrace(*rollout, finals, gamma=abs(ends))
        yield f"retrace {dtype}", fastrl.retrace(rewards, values, finals, ends > 0.9, ends)
        yield f"soft_targets {dtype}", fastrl.soft_targets(*step, online[:, 1], alpha=0.25)
        atoms = abs(uniform(101, 3, 21)).astype(dtype)
        yield f"quantile_targets {dtype}", fastrl.quantile_targets(*step[:2], atoms)
        yield f"categorical_targets {dtype}", fastrl.categorical_targets(*step[:2], atoms, range(-10, 11))
    yield "~regret_matching", fastrl.regret_matching(target, legal)


def deep_cfr():
    yield "groups", np.column_stack(sum_by_key((uniform(200, 4) > 0).astype(np.uint32), uniform(200, 3)))
    yield "lists", stack_rows(uniform(5, 3).tolist(), 3)
    adam = Adam([12, 3], eps=1e-3, max_grad_norm=1)
    weights, gradients = (
        [(vector[:12].reshape(3, 4), vector[adam.starts[1] :][:3])]
        for vector in (adam.weights, adam.gradient)
    )
    fit = Regression(MLP(weights, False, gradients), adam, softmax=False)
    batch = uniform(9, 4), uniform(9, 3), np.ones(9), np.ones((9, 3), bool)
    yield "~regression", [fit.step(*batch, 0.1) for _ in range(3)]


def distances():
    for dtype in ("uint8", "int16", "int32", "int64"):
        items = (uniform(21, 9, 35) * 3 + 3).astype(dtype)
        yield f"hamming {dtype}", [distance.hamming(*items[:2]), *distance.pdist(items, "hamming")]
        yield f"dtw {dtype}", distance.pdist(items, "dtw", cost="hamming", window=2)
    yield "hamming, long", distance.pdist((uniform(21, 1100) * 10 + 10).astype("uint8"), "hamming")
    yield "peaks", [call(64) is None for call in (peaks.do_nothing, peaks.compare_words, peaks.warp_cells)]
    paths = [uniform(length, 2) for length in (40, 40, 40, 40, 40, 33, 47, 40, 40, 40)]
    for cost in ("euclidean", "sqeuclidean", "manhattan"):
        yield f"dtw {cost}", [distance.dtw(*paths[5:7], cost=cost), *distance.pdist(paths, "dtw", cost=cost)]
    yield "nearest", distance.nearest(paths, paths, "dtw", window=5, skip_identical=True)
    yield "own cost", distance.dtw(uniform(30), uniform(20), cost=lambda x, y: abs(x - y))


def buffers():
    for eviction in ("fifo", "reservoir"):
        ring = fastrl.RingBuffer(50, {"x": ((55,), "float32")}, eviction=eviction, seed=0)
        ring.extend(uniform(200, 55))
        ring.add(uniform(55))
        yield eviction, ring.sample(40, replace=False).x
    replay = fastrl.PrioritizedReplayBuffer(
        300, ((20, 20), "uint8"), ((), "int64"), n_step=3, frame_stack=4, seed=0
    )
    frames = (uniform(401, 20, 20) * 100 + 100).astype(np.uint8)
    for step, reward in enumerate(uniform(400)):
        replay.add(frames[step], step, reward, frames[step + 1], reward > 0.9, reward < -0.9)
    replay.update_priorities(replay.sample(64).keys, uniform(64) + 1)
    batch = replay.sample(64)
    yield "frames", [batch.obs, batch.next_obs]
    yield "~priorities", [batch.actions, batch.rewards, batch.discounts, batch.weights]
    rollout = fastrl.VectorRolloutBuffer(8, 5, ((), "float32"), ((), "int64"), seed=0)
    for row in uniform(8, 5):
        rollout.add(row, [1] * 5, row, row > 0.7, [False] * 5, -row, row)
    rollout.finish(row)
    yield "~rollout", [batch.advantages for batch in rollout.batches(10)]
    assert fastrl.RolloutBuffer  # only loaded, since making one needs torch
    space = dict.fromkeys(["achieved_goal", "desired_goal"], ((), "int64"))
    goals = fastrl.HindsightReplayBuffer(50, space, ((), "int64"), lambda a, b, _: (a == b) - 1.0, seed=0)
    for at in range(70):
        obs, next_obs = ({"achieved_goal": position, "desired_goal": -1} for position in (at, at + 1))
        goals.add(obs, 0, -1.0, next_obs, False, at % 10 == 9)
    yield "hindsight", goals.sample(40).obs["desired_goal"]
    sequences = fastrl.SequenceBuffer(90, {"x": ((3,), "float32")}, length=4, seed=0)
    for row in uniform(120, 3):
        sequences.add(row, last=row[0] > 0.8)
    yield "sequences", sequences.sample(20).x
    with tempfile.TemporaryDirectory() as folder:
        with fastrl.RingBuffer(50, {"x": ((55,), "float32")}, path=folder) as ring:
            ring.extend(uniform(70, 55))
        yield "files", fastrl.RingBuffer.open(folder, seed=0).sample(40).x


def reset(state, rng):
    state[0] = rng.random()


def step(state, action, rng):
    state[0] += action * rng.random()
    return state[0], state[0] > 3


def environments():
    walkers = NumbaVectorEnv(
        reset, step, 9, observation_space=spaces.Box(0, 4, (1,)), action_space=spaces.Discrete(2)
    )
    classic = [
        (f"~{name}", fastrl.make_vec(name, 9)) for name in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
    ]
    for name, envs in (
        *classic,
        ("numba", walkers),
        ("python", fastrl.make_vec("FrozenLake-v1", 9, backend="sync")),
    ):
        envs.reset(seed=0)
        yield name, [envs.step(actions)[0] for actions in (uniform(40, 9) > 0).astype(int)]


def tile_levels():
    chasm, foundry, *_ = examples = list(levels.example_levels().values())
    yield "play", np.concatenate([levels.play(level, budget=2000).trace for level in examples])
    yield "~patterns", [levels.pattern_js(chasm, foundry), levels.pattern_kl(chasm, foundry)]
    yield "~diversity", levels.mean_pairwise_distance([level[:48] for level in examples])
    generator = levels.GeneratorVectorEnv(None, 2, segments=3)
    generator.reset(seed=0)
    yield "~generator", [generator.step(latents)[1] for latents in uniform(3, 2, 20)]


def optical_networks():
    for policy in optical.HEURISTICS:
        result = optical.blocking("nsfnet", wavelengths=8, load=50, policy=policy, requests=4000, seed=0)
        yield f"blocking {policy}", result.lost
    for wavelengths in (16, 70):
        envs = optical.OpticalVectorEnv("nsfnet", 3, wavelengths=wavelengths, load=6 * wavelengths)
        envs.reset(seed=0)
        yield f"~rwa {wavelengths}", [envs.step(envs.heuristic_actions("ksp_ff"))[0] for _ in range(200)][-1]


def native_learners():
    """A few updates each, so that rounding has no time to grow."""
    brief = {"learner": "native", "hidden": (70, 20), "evaluations": 0, "eval_max_steps": 5, "steps": 128}
    twins = brief | {"learning_starts": 112, "train_every": 4, "adam_eps": 1e-3}
    runs = {
        "dqn": ("CartPole-v1", agents.DQNSettings(learning_starts=64, train_every=32, updates=2, **brief)),
        "ppo": ("CartPole-v1", agents.PPOSettings(rollout_steps=64, batch_size=32, epochs=2, **brief)),
        "a2c": ("Pendulum-v1", agents.A2CSettings(num_envs=1, **brief)),
        "sac": ("Pendulum-v1", agents.SACSettings(normalize_observations=True, **twins)),
        "td3": ("Pendulum-v1", agents.TD3Settings(**twins)),
    }
    for name, (env, settings) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            agents.train(env, settings).policy.save(f"{folder}/policy.safetensors")
            weights = load_file(f"{folder}/policy.safetensors")
        yield f"~{name}", np.concatenate([weights[key].ravel() for key in sorted(weights)])


def modules_not_loaded():
    package = Path(fastrl.__file__).parent
    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    compiled = list(package.rglob(f"*{EXTENSION_SUFFIXES[0]}"))
    compiled += [path for path in package.rglob("*.py") if b"@jit" in path.read_bytes()]
    return [str(path) for path in compiled if str(path) not in loaded]


if __name__ == "__main__":
    groups = (
        returns_and_targets,
        distances,
        buffers,
        environments,
        tile_levels,
        optical_networks,
        native_learners,
        deep_cfr,
    )
    np.savez(sys.argv[1], **{name: result for group in groups for name, result in group()})
    if missed := modules_not_loaded():
        sys.exit(f"This script calls nothing in {', '.join(missed)}.")
    fastrl.show_config()
