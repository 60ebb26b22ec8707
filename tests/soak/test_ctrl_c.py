"""Each long call, at a size that takes seconds and up to 8 GB, would notice Ctrl-C within a second."""

from importlib import import_module

import networkx as nx
import numpy as np
import pytest

import fastrl
from fastrl import agents, distance, levels, optical
from fastrl.agents import cfr
from tests.robustness.interrupts import delay, longest_without_signals

GB = 10**9
BYTE = (), "uint8"
FRAME = (84, 84), "uint8"


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def ring(rows, width, **options):
    buffer = fastrl.RingBuffer(rows, {"x": (width, "uint8")}, seed=0, **options)
    buffer.extend(np.zeros((rows, width), np.uint8))
    return buffer


def replay(kind, space, **options):
    buffer, obs = (
        kind(10_000, space, BYTE, num_envs=10_000, **options),
        np.zeros((10_000, *space[0]), "uint8"),
    )
    buffer.add(obs, np.zeros(10_000), np.zeros(10_000), obs, np.zeros(10_000), np.zeros(10_000))
    return buffer


def rollout(steps, envs):
    buffer, zeros = fastrl.VectorRolloutBuffer(steps, envs, BYTE, BYTE), np.zeros(envs, np.uint8)
    for _ in range(steps):
        buffer.add(*[zeros] * 7)
    buffer.finish(zeros)
    return buffer


def trajectory(*shape):
    values = ones(*shape)
    return values, values, np.zeros(shape, bool), values[0]


def saved(buffer):
    buffer.save("buffer.npz")
    return "buffer.npz"


def noise(height, width):
    return levels.Level.from_array(np.random.default_rng(0).choice([2] * 30 + [0, 1, 15], (height, width)))


# Each gives a function and its arguments.
CALLS = {
    "extend": lambda: (
        fastrl.RingBuffer(4 * 10**6, {"x": (1000, "uint8")}).extend,
        ones(4 * 10**6, 1000, dtype="uint8"),
    ),
    "extend a reservoir": lambda: (ring(10**6, 1, eviction="reservoir").extend, ones(GB, 1, dtype="uint8")),
    "sample narrow rows": lambda: (ring(10**7, 1).sample, GB // 2),
    "sample wide rows": lambda: (ring(10**4, 10**4).sample, 600_000),
    "sample distinct rows": lambda: (lambda buffer: buffer.sample(5 * 10**7, replace=False), ring(10**8, 1)),
    "sample stacks": lambda: (replay(fastrl.ReplayBuffer, FRAME, frame_stack=4).sample, 100_000),
    "sample by priority": lambda: (replay(fastrl.PrioritizedReplayBuffer, BYTE).sample, 10**8),
    "rows": lambda: (ring(10**8, 20).rows,),
    "rows of a reservoir": lambda: (ring(10**7, 100, eviction="reservoir").rows,),
    "state_dict": lambda: (ring(10**6, 3000).state_dict,),
    "save": lambda: (saved, ring(10**6, 2000)),
    "load": lambda: (fastrl.RingBuffer.load, saved(ring(10**6, 2000))),
    "finish": lambda: (rollout(1000, 30_000).finish, np.zeros(30_000)),
    "batches": lambda: (rollout(1000, 30_000).batches, 4096),
    "gae": lambda: (fastrl.gae, *trajectory(GB // 2)),
    "gae of many environments": lambda: (fastrl.gae, *trajectory(500_000, 1000)),
    "vtrace": lambda: (fastrl.vtrace, *trajectory(2 * 10**8), ones(2 * 10**8)),
    "q_targets": lambda: (fastrl.q_targets, ones(10**8), ones(10**8, dtype=bool), ones(10**8, 6)),
    "hamming": lambda: (distance.hamming, *[ones(4 * GB, dtype="uint8")] * 2),
    "dtw": lambda: (distance.dtw, np.arange(1e7), np.arange(1e7)),
    "dtw of wide steps": lambda: (distance.dtw, ones(2000, 20_000), ones(2000, 20_000)),
    "pdist by hamming": lambda: (distance.pdist, ones(20_000, 20_000, dtype="uint8"), "hamming"),
    "cdist by dtw": lambda: (distance.cdist, *[ones(10_000, 1000, 4)] * 2, "dtw"),
    "nearest": lambda: (distance.nearest, *[["ab" * 50] * 3_000_000] * 2, "hamming"),
    "the player": lambda: (lambda level: levels.play(level, budget=2_000_000), noise(128, 65_536)),
    "evaluate": lambda: (levels.evaluate, noise(16, 65_536), "fhp"),
    "patterns": lambda: (lambda level: levels.pattern_js(level, level, size=3), noise(128, 65_536)),
    "diversity": lambda: (levels.mean_pairwise_distance, [noise(16, 400)] * 100_000, "dtw"),
    "paths": lambda: (
        lambda graph: optical.Topology.from_networkx(graph).paths(0, 1, k=20),
        nx.random_regular_graph(32, 500, 0),
    ),
    "many paths": lambda: (
        lambda graph: optical.Topology.from_networkx(graph).paths(0, 1, k=55_000),
        nx.complete_graph(10),
    ),
    "blocking": lambda: (
        lambda: optical.blocking("usnet", wavelengths=10_000, load=1e6, policy="most_used"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_is_noticed_within_a_second(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, *arguments = CALLS[name]()
    longest, total = longest_without_signals(lambda: function(*arguments), limit=4)
    (tmp_path / "buffer.npz").unlink(missing_ok=True)
    print(f"{name}: at most {longest:.2f} s of {total:.1f} s without a check for signals")
    assert longest < 1


LONG = {"steps": 10**9, "evaluations": 0}
WIDE = LONG | {"hidden": (512, 512), "batch_size": 4096, "updates": 10**6}
RUNS = {
    "dqn": ("CartPole-v1", agents.DQNSettings(**LONG)),
    "dqn in one round": ("CartPole-v1", agents.DQNSettings(**WIDE, learner="native")),
    "dqn in one round of torch's": ("CartPole-v1", agents.DQNSettings(**WIDE, learner="torch")),
    "ppo in one rollout": ("CartPole-v1", agents.PPOSettings(**LONG, rollout_steps=10**7)),
    "ppo in its epochs": ("CartPole-v1", agents.PPOSettings(**LONG, epochs=10**6)),
    "a2c in an evaluation": ("CartPole-v1", agents.A2CSettings(steps=256, eval_episodes=10**7)),
    "cfr in its traversals": ("liars_dice(numdice=2)", cfr.CFRSettings(traversals=10**8, evaluations=0)),
    "cfr in a fit": ("kuhn_poker", cfr.CFRSettings(updates=10**8)),
    "cfr in an evaluation": ("liars_dice", cfr.CFRSettings(traversals=1, updates=1, evaluations=80)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_has_saved_and_ended_within_a_second_of_ctrl_c(name, tmp_path):
    for module in ("torch", "matplotlib.figure"):  # so that Ctrl-C falls in the run, and not in its imports
        import_module(module)
    start = cfr.solve if name.startswith("cfr") else agents.train
    seconds = delay(lambda: start(*RUNS[name], out=tmp_path), after=2.5)
    print(f"{name}: {seconds:.2f} s")
    assert seconds < 1
