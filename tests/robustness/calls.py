"""A good call of everything in tests/public_api.txt, for the tests to spoil one argument at a time.

An argument takes its value from the last entry of `GOOD` whose pattern matches the call's name, or else keeps
its default. A new public call needs a line here only if it has a new argument without a default.
"""

import inspect
import pkgutil
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import gymnasium
import networkx as nx
import numpy as np
from gymnasium import spaces

from fastrl import agents, experiments, levels, optical
from fastrl.agents import cfr
from fastrl.parallel import WorkerError
from tests.public_api import PINNED

# What calls return and users only read, and what users implement.
RECORDS = (
    "Blocking",
    "Comparison",
    "Failure",
    "Interrupted",
    "Playthrough",
    "Policy",
    "Result",
    "Survey",
    "Term",
)
RECORDS += ("Evaluation", "SeedResults", "Summary")
RECORDS += ("AveragePolicy", "Match", "Solution")
UNCALLED = ("fastrl.levels.Term.*", "fastrl.agents.cfr.Game*", "fastrl.agents.cfr.State*")

LEVEL = "-" * 20 + "\n" + "X" * 20
BOX, TWO = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
ONE, ROW = np.ones(1, np.float32), np.ones((1, 2), np.float32)
TINY_RUN = {"steps": 2, "num_envs": 1, "hidden": (), "evaluations": 0, "eval_max_steps": 1}
TINY_CFR = cfr.CFRSettings(iterations=1, traversals=1, hidden=(), updates=1, policy_updates=1, evaluations=0)


class Made:
    """A value that is made when it is needed, from the object whose method is called if there is one."""

    def __init__(self, make):
        self.make = make


def cartpole():
    return gymnasium.make("CartPole-v1")


def game():
    return optical.RwaGame("nsfnet", seed=0)


def reset(state, rng):
    state[0] = 0


def step(state, action, rng):
    return 0.0, False


def goals(goal):
    return {"achieved_goal": goal, "desired_goal": goal}


def reached(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def saved(subject):
    if not Path("saved").exists():
        subject.save("saved")
    return "saved"


def in_files(subject):
    kind = type(subject)
    if not Path("folder").exists():
        kind.load(saved(subject), folder="folder").close()
    return "folder"


def written(text):
    def write(_):
        Path("written").write_text(text)
        return "written"

    return Made(write)


@cache
def policy():
    return agents.train("CartPole-v1", agents.A2CSettings(**TINY_RUN)).policy


def run_folder(_=None):
    if not Path("run").exists():
        agents.train("CartPole-v1", agents.A2CSettings(**TINY_RUN), out="run")
    return ["run"]


GOOD = {
    "*": {
        **dict.fromkeys(["capacity", "steps", "steps_per_update", "buffer_size", "wavelengths"], 2),
        **dict.fromkeys(
            ["num_envs", "workers", "poolsize", "batch_size", "action_dim", "rou", "miu", "load"], 1
        ),
        **dict.fromkeys(
            ["reward", "value", "log_prob", "rewards", "values", "last_values", "log_ratios"], ONE
        ),
        **dict.fromkeys(["terminated", "done", "dones", "episode_start", "action", "actions"], (0,)),
        **dict.fromkeys(["obs", "next_obs", "next_q_target", "regrets", "legal"], ROW),
        **{"observation_space": BOX, "action_space": TWO, "backend": "thread", "topology": "nsfnet"},
        "path": "new",
    },
    "fastrl.retrace": {"q_values": ONE, "next_values": ONE},
    "fastrl.soft_targets": {"next_q": ROW},
    "fastrl.categorical_targets": {"next_probs": np.ones((1, 2, 2)), "support": [0, 1]},
    "fastrl.quantile_targets": {"next_quantiles": np.ones((1, 2, 2))},
    "*Buffer": {"path": None},
    "*Buffer.open": {"folder": Made(in_files)},
    "*.load": {"path": Made(saved)},
    "*.load_state_dict": {"state": Made(lambda buffer: buffer.state_dict())},
    "*Buffer.add*": {"truncated": [0]},
    "*ReplayBuffer.extend": {"obs": [ROW], "next_obs": [ROW], "rewards": ROW[:, :1]}
    | dict.fromkeys(["actions", "terminated", "truncated"], ((0,),)),
    "*.HindsightReplayBuffer*": {
        **{"observation_space": goals(BOX), "compute_reward": reached},
        **dict.fromkeys(["obs", "next_obs"], goals(ROW)),
    },
    "*.HindsightReplayBuffer.extend": dict.fromkeys(["obs", "next_obs"], goals([ROW])),
    "*.RingBuffer": {"fields": {"x": (2, "float32")}},
    "*.RingBuffer.add": {"x": [0, 0]},
    "*.RingBuffer.extend": {"x": ROW},
    "*Buffer.take": {"indices": [0]},
    "*.CFRBuffer": {"max_size": 2, "feat_dim": 2, "num_actions": 2},
    "*.CFRBuffer.add": dict.fromkeys(["info_state", "legal_mask", "regrets", "strategy"], (1, 1)),
    "*.CFRBuffer.extend": dict.fromkeys(["info_state", "legal_mask", "regrets", "strategy"], ROW),
    "*.SequenceBuffer": {"fields": {"x": (2, "float32")}, "length": 1, "alpha": 1},
    "*.SequenceBuffer.add": {"x": ROW},
    "*.SequenceBuffer.extend": {"x": [ROW]},
    "*.SequenceBuffer.update": {"keys": [0], "x": ROW},
    "*Buffer.finish": {"rewards": None, "values": None},
    "*Buffer.sequences": {"envs_per_batch": 1},
    "*.update_priorities": {"keys": [0], "priorities": [1]},
    "fastrl.RolloutBuffer": {"state_dim": 2, "gamma": 1, "gae_lambda": 1, "device": "cpu"},
    "fastrl.RolloutBuffer.*": {"action_unbounded": 0, "last_value": 0},
    "fastrl.RolloutBuffer.add": {"state": ROW, "truncated": True, "final_value": 0},
    "fastrl.make_vec": {"env_id": "CartPole-v1", "backend": None, "copy": True, "max_episode_steps": 9},
    "*.agents.*Settings": {"steps": 1000},
    "*.agents.*Settings.preset": {"name": "default"},
    "*.agents.train": {"env": "CartPole-v1", "settings": agents.A2CSettings(**TINY_RUN)},
    "*.agents.evaluate": {"policy": Made(lambda _: policy()), "env": "CartPole-v1", "max_steps": 1},
    "*.train_seeds": {
        "env": "CartPole-v1",
        "settings": agents.A2CSettings(**TINY_RUN),
        "seeds": 1,
        "backend": "thread",
    },
    "*.experiments.compare": {"folders": Made(run_folder)},
    "*.Policy.export": {"path": "policy.onnx"},
    "*.experiments.Comparison.save": {"folder": "saved"},
    "*.Policy.act": {"obs": [0, 0, 0, 0]},
    "*.cfr.*": {"game": "kuhn_poker", "settings": TINY_CFR},
    "*.cfr.match": {"policy": "uniform", "opponent": "uniform", "games": 2},
    "*.action_probabilities": {"state": Made(lambda it: it.game.new_initial_state().child(0).child(1))},
    "*.distance.*": {"a": [1], "b": [1], "xs": ROW, "ys": ROW, "refs": ROW, "metric": "dtw"},
    "*.distance.cdist": {"window": 1, "band": "shifted", "cost": "manhattan"},
    "*.NumbaVectorEnv": {"reset": reset, "step": step},
    "*.envs.register": {
        "id": "Valid-v0",
        "reset": reset,
        "step": step,
        "observation_space": BOX,
        "action_space": TWO,
    },
    "*.sb3.*Buffer": {"device": "cpu", "buffer_size": 1},
    "*.sb3.ReplayBuffer.add": {"done": [1], "infos": [{}]},
    "*.sb3.VecEnv": {"env_fns": [cartpole], "num_envs": None, "backend": "thread", "workers": 1},
    "*.sb3.VecEnv.*": {"attr_name": "metadata", "method_name": "reset", "wrapper_class": gymnasium.Wrapper},
    "*.levels.*": {
        **dict.fromkeys(["a", "b", "level", "text"], LEVEL),
        **dict.fromkeys(["levels", "refs"], (LEVEL, LEVEL)),
        **{"array": ROW, "buttons": [0], "rfunc_name": "default", "cmd": "mnd_item", "args": LEVEL},
        "survey": Made(lambda _: levels.survey(LEVEL)),
    },
    "*.levels.*Pool": {"backend": "thread", "verbose": False, "refs": [], "test": False, "simulator": None},
    "*.GeneratorVectorEnv": {"decode": None, "segments": 2},
    "*.GeneratorVectorEnv.step": {"actions": np.zeros((1, 20))},
    "*.read_levels": {"path": written(LEVEL)},
    "*.trace_divergence": {"a": ROW, "b": ROW},
    "*.optical.*": {
        **{"requests": 20, "warmup": 0, "loads": [1], "policies": ["sp_ff"], "action": 0, "folder": "new"},
        **{"source": 1, "target": 2, "destination": 2, "src_dst": [(1, 2)], "envs": [game]},
        **dict.fromkeys(["paths", "path_list"], ([1, 2],)),
    },
    "*.compare": {"requests": 20, "warmup": 0},
    "*.OpticalEnv": {"wavelengths": 2, "load": 1},
    "*.RwaGame": {"net_config": "nsfnet"},
    "*.SubprocEnv.exist_rw_allocation": {"path_list": [[[1, 2]]]},
    "*.Topology": {"links": [(1, 2, 1)]},
    "*.Topology.builtin": {"name": "nsfnet"},
    "*.Topology.from_networkx": {"graph": nx.path_graph(2)},
    "*.Topology.read": {"path": written("2\n1\n1 2 1")},
    "*.WorkerPool*": {"make_worker": lambda: str, "items": [1]},
    "*.WorkerVectorEnv": {"env_fns": [cartpole]},
    "*VectorEnv.*": {"name": "render_mode"},
    "*VectorEnv.set_attr": {"name": "note", "values": [1]},
}

# The calls that come first on an object, and the objects that no public constructor makes.
BEFORE = {
    "*Buffer.sample": ["add"],
    "*Buffer.take": ["add"],
    "*Buffer.update*": ["add"],
    "*Buffer.finish": ["add"],
    "*Buffer.compute_returns_*": ["add"],
    "*Buffer.batches": ["add", "finish"],
    "*Buffer.sequences": ["add", "finish"],
    "*Buffer.get_batches": ["add", "compute_returns_and_advantages"],
    "*Buffer.get": ["add"],
    "*Env.step": ["reset"],
    "*Env.step_async": ["reset"],
    "*Env.step_wait": ["reset", "step_async"],
    "*Env.heuristic_actions": ["reset"],
    "*Game.step": ["reset"],
}
SUBJECTS = {
    "Policy": policy,
    "AveragePolicy": lambda: cfr.solve("kuhn_poker", TINY_CFR).policy,
    "experiments.Comparison": lambda: experiments.compare(run_folder()),
    "optical.Comparison": lambda: optical.compare("nsfnet", wavelengths=1, loads=[1], requests=1, warmup=0),
}


def matching(table, name):
    return [(pattern, value) for pattern, value in table.items() if fnmatchcase(name, pattern)]


class Call:
    def __init__(self, name):
        self.name = name
        self.owner, _, self.last = name.rpartition(".")
        self.is_method = isinstance(pkgutil.resolve_name(self.owner), type)
        parameters = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.parameters = {p.name: p for p in named if p.name != "self" and p.name[0] != "_"}
        self.good = {p.name: p.default for p in self.parameters.values() if p.default is not p.empty}
        takes_more = any(p.kind is p.VAR_KEYWORD for p in parameters)
        for pattern, values in matching(GOOD, name):
            more = takes_more and not pattern.endswith("*")  # a pattern for this very call may add options
            self.good |= {key: value for key, value in values.items() if more or key in self.parameters}

    def subject(self, used=None):
        """An object that is ready for the method, or None. Environments are costly, and so used again."""
        if not self.is_method:
            return None
        subject = used
        if not hasattr(used, "step_wait"):
            makers = (make for name, make in SUBJECTS.items() if self.owner.endswith(f".{name}"))
            subject = next(makers, lambda: Call(self.owner)(None))()
        elif self.last == "step_async":
            with suppress(WorkerError):  # the actions were sent, and the environment refused them
                used.step_wait()
        for _, methods in matching(BEFORE, self.name):
            for method in methods:
                Call(f"{self.owner}.{method}")(subject)
        return subject

    def __call__(self, subject, /, **changes):
        function = getattr(subject, self.last) if self.is_method else pkgutil.resolve_name(self.name)
        values = {k: v.make(subject) if isinstance(v, Made) else v for k, v in (self.good | changes).items()}
        first = [values.pop(p.name) for p in self.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        result = function(*first, **values)
        return list(result) if inspect.isgenerator(result) else result


def public_calls():
    """The names of those that take an argument."""
    lines = (line.partition("(") for line in PINNED.read_text(encoding="utf-8").splitlines())
    return [
        name
        for name, _, arguments in lines
        if len(arguments) > 1
        and name.rpartition(".")[2] not in RECORDS
        and not any(fnmatchcase(name, pattern) for pattern in UNCALLED)
    ]
