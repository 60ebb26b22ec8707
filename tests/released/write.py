"""Writes what the installed release stores: `python -m tests.released.write FOLDER`.

Use a new folder, named after the release. Beside the files goes `expected.json`, which says how each
behaved in that release. The run folders are stripped of their plot and TensorBoard's files, which
nothing reads.
"""

import contextlib
import itertools
import json
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

import fastrl
from fastrl import levels, optical
from fastrl.agents import A2CSettings, DQNSettings, Interrupted, Policy, PPOSettings, SACSettings, TD3Settings
from fastrl.agents.cfr import AveragePolicy, CFRSettings, solve
from fastrl.integrations import sb3
from tests.buffers.samples import SAMPLES
from tests.cfr.games import Choice, bluff, quick
from tests.golden.runs import ctrl_c_at
from tests.released import cases
from tests.released.cases import AGENTS, CFR_RUNS, RUNS

BOX = spaces.Box(-1, 1, (2,))
DICT = spaces.Dict(mode=spaces.Discrete(3), position=BOX)

SNDLIB = """<network><networkStructure><nodes>
<node id="a"/><node id="b"/><node id="c"/></nodes><links>
<link id="1"><source>a</source><target>b</target></link>
<link id="2"><source>b</source><target>c</target></link></links></networkStructure><demands>
<demand id="1"><source>a</source><target>c</target><demandValue>2</demandValue></demand>
</demands></network>"""


def interrupt_of(run, *arguments, **options):
    try:
        run(*arguments, **options)
    except Interrupted as interrupt:
        return interrupt
    raise RuntimeError("The run was not interrupted.")


def write_runs():
    for name, learners in RUNS.items():
        for learner in learners:
            AGENTS[name].train(learner=learner, out=f"folders/{name}.{learner}")
    if not Path("folders/cfr-kuhn-poker").exists():
        solve("kuhn_poker", quick(), out="folders/cfr-kuhn-poker")

    def returns(state):
        """Stops the run inside its second iteration."""
        if rows and next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return type(state).__base__.returns(state)

    rows, calls = [], itertools.count()
    interrupt_of(
        solve, bluff(returns=returns), quick(), out="folders/cfr-interrupted", on_progress=rows.append
    )
    for run in Path("folders").iterdir():
        shutil.rmtree(run / "tensorboard", ignore_errors=True)
        for plot in run.glob("*.png"):
            plot.unlink()


def agent_objects():
    for name, agent in AGENTS.items():
        policy = agent.train().policy
        policy.save(file := f"policies/{name}.safetensors")
        yield f"{name}.policy", policy
        yield f"{name}.module", policy.to_module()
        if name in ("dueling-dict", "dueling-candidates", "gaussian", "module"):
            loaded = Policy.load(file, network=agent.network())
            yield f"{name}.loaded-policy", loaded
            loaded.act(*agent.observations()[0])
            loaded.to_module()
            yield f"{name}.used-policy", loaded
    gaussian = AGENTS["gaussian"]
    yield "gaussian.torch-policy", gaussian.train(learner="torch").policy
    yield "gaussian.result", gaussian.train(out="out")
    shutil.rmtree("out")
    yield "gaussian.interrupted", interrupt_of(gaussian.train, on_progress=ctrl_c_at("steps", 1))
    yield "dqn-settings", DQNSettings.preset("original", seed=3, prioritized=False, value_hidden=(2,))
    yield "ppo-settings", PPOSettings.preset("sb3", stop_return=9, clip=0.1)
    yield "a2c-settings", A2CSettings.preset("rwa", learner="torch")
    yield "sac-settings", SACSettings.preset("sb3", target_entropy=-0.5)
    yield "td3-settings", TD3Settings(policy_delay=3)


def cfr_objects():
    solution = solve("kuhn_poker", quick(), out="out")
    yield "cfr-solution", solution
    yield "cfr-loaded-policy", AveragePolicy.load("out", "kuhn_poker")
    shutil.rmtree("out")
    yield "cfr-policy-of-a-users-game", solve(Choice([1, 2]), quick()).policy
    yield "cfr-interrupted", interrupt_of(solve, "kuhn_poker", quick(), on_progress=ctrl_c_at("iteration", 1))
    yield "cfr-settings", CFRSettings(iterations=7, hidden=(3, 2), warm_start=False)


def level_objects():
    level = levels.Level("\n".join(["-" * 32] * 2 + ["--o--g" + "-" * 26, "X" * 10 + "-" * 16 + "X" * 6]))
    yield "level", level
    yield "level-playthrough", levels.play(level)
    yield "level-replay", levels.replay(level, [levels.Button.RIGHT | levels.Button.RUN] * 3)
    yield "level-survey", levels.survey(level)
    yield "level-buttons", levels.Button.RIGHT | levels.Button.JUMP
    terms = [
        levels.Playability(2),
        levels.LevelSACN(n=2),
        levels.GameplaySACN(goal=0.2),
        levels.Fun(stride=4),
    ]
    yield "level-terms", [*terms, levels.HistoricalDeviation(m=1), levels.MeanDivergenceFun(name="fun")]


def optical_objects():
    ring = optical.Topology([("a", "b", 1), ("b", "c", 2), ("c", "d", 3), ("d", "a", 4)], name="ring")
    Path("network.xml").write_text(SNDLIB)
    with_demands = optical.Topology.read("network.xml")
    Path("network.xml").unlink()
    directed = optical.Topology([(1, 2, 1), (2, 3, 1), (3, 1, 2)], directed=True)
    yield "topologies", [ring, ring.with_paths([["a", "d", "c"]]), directed, with_demands]
    options = {"wavelengths": 2, "requests": 200, "seed": 0}
    yield "optical-blocking", optical.blocking(ring, load=optical.TickTraffic(2, 9), **options)
    yield "optical-comparison", optical.compare(ring, loads=[4], policies=["sp_ff", "random"], **options)


def buffer_objects():
    number = ((), "int64")
    goals = dict.fromkeys(("observation", "achieved_goal", "desired_goal"), number)
    hindsight = fastrl.HindsightReplayBuffer(5, goals, number, cases.goal_reward, seed=0)
    sequence = fastrl.SequenceBuffer(5, {"x": number}, length=2, alpha=1, seed=0)
    for t in range(7):
        obs, next_obs = ({"observation": at, "achieved_goal": at, "desired_goal": 9} for at in (t, t + 1))
        hindsight.add(obs, t, t - 8, next_obs, False, t == 3)
        sequence.add(t, last=t == 3, priority=t)
    buffers = {name: make() for name, make in SAMPLES.items()}
    for name, buffer in (buffers | {"hindsight": hindsight, "sequence": sequence}).items():
        buffer.save(f"buffers/{name}.npz")
        yield f"{name}-buffer", buffer


def batch_objects():
    obs = {"mode": 1, "position": [0.5, -0.5]}
    replay = fastrl.PrioritizedReplayBuffer(4, DICT, spaces.Discrete(2), device="cpu", seed=0)
    replay.add(obs, 1, 0.5, obs, False, False)
    ring = fastrl.RingBuffer(4, {"x": ((2,), "int8")}, seed=0)
    ring.add([1, 2])
    rollout = fastrl.VectorRolloutBuffer(1, 2, BOX, BOX, seed=0)
    rollout.add(np.eye(2), np.eye(2), [1, 2], [False, True], [False, False], [0, 1], [-1, -2])
    rollout.finish([3, 4])
    single = fastrl.RolloutBuffer(1, 1, 2, 0.9, 0.9, "cpu", seed=0)
    for step in range(2):
        single.add([step], [1], -1, step, False, 0.5)
    single.compute_returns_and_advantages(1.0)
    cfr = fastrl.CFRBuffer(2, 1, 2, seed=0)
    cfr.add([1], [1, 1], [0.5, -0.5], [1, 0])
    batches = [replay.sample(2), ring.sample(2), ring.rows(), cfr.sample(1), next(iter(rollout.batches(2)))]
    yield "batches", [*batches, next(iter(single.get_batches(2)))]


def sb3_objects():
    for name, space in (("box", BOX), ("dict", DICT)):
        replay = sb3.ReplayBuffer(6, space, spaces.Discrete(2), "cpu", 2)
        for step in range(4):
            obs, next_obs = (cases.observations_for(replay, at) for at in (step, step + 1))
            infos = [{}, {"TimeLimit.truncated": step == 2}]
            replay.add(obs, next_obs, np.array([0, 1]), [step, -step], [step == 1, step == 2], infos)
        yield f"sb3-replay-{name}", replay
        rollout = sb3.RolloutBuffer(3, space, spaces.Discrete(2), "cpu", 0.9, 0.8, 2)
        for _ in range(2):
            cases.add_rollout_step(rollout)
        yield f"sb3-rollout-{name}", rollout
        cases.add_rollout_step(rollout)
        rollout.compute_returns_and_advantage(torch.zeros(2), np.array([True, False]))
        list(rollout.get(2))
        yield f"sb3-rollout-{name}-finished", rollout


def behaviours():
    """What the release makes of each file, under the key by which the tests look it up."""
    for path in sorted(Path("pickles").iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            thing = pickle.loads(path.read_bytes())
            yield f"pickles/{path.name}", cases.use(thing, cases.agent_of(path), Path(scratch))
    folders = [(name, f"{name}.{writer}", RUNS[name]) for name in RUNS for writer in RUNS[name]]
    for name, folder, learners in folders + [(name, name, ["torch"]) for name in CFR_RUNS]:
        for learner in learners:
            with tempfile.TemporaryDirectory() as scratch:
                yield (
                    f"folders/{folder} {learner}",
                    cases.resumed(f"folders/{folder}", name, learner, Path(scratch)),
                )


def main(folder):
    for name in ("pickles", "policies", "folders", "buffers"):
        Path(folder, name).mkdir(parents=True, exist_ok=name != "pickles")
    with contextlib.chdir(folder):  # results hold the path of their folder
        write_runs()
        for objects in (
            agent_objects,
            cfr_objects,
            level_objects,
            optical_objects,
            buffer_objects,
            batch_objects,
            sb3_objects,
        ):
            for name, thing in objects():
                Path("pickles", f"{name}.pickle").write_bytes(pickle.dumps(thing))
        lines = (f"{json.dumps(key)}: {json.dumps(shortened(value))}" for key, value in behaviours())
        Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def shortened(value):
    """With seven digits of each float."""
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.7g}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
