"""The runs behind the released files, and how a user's program would use what it opened."""

import dataclasses
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import singledispatch
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from safetensors import safe_open
from torch import nn

from fastrl import levels, optical
from fastrl.agents import Interrupted, Policy, SACSettings, TD3Settings, train
from fastrl.agents.cfr import AveragePolicy, solve
from fastrl.buffers.base import Buffer
from fastrl.integrations import sb3
from tests.agents.envs import Dials
from tests.buffers.samples import draw
from tests.cfr.games import bluff, quick
from tests.golden.envs import CandidateCorridor, Corridor, Glider, ImageCorridor, MaskedCorridor
from tests.golden.runs import A2C, DQN, PPO, TWIN_CRITICS, with_seeded_weights


class ActorCritic(nn.Sequential):
    """A user's own class, which pickles name."""

    def forward(self, obs):
        outputs = super().forward(obs)
        return outputs[:, :2], outputs[:, 2]


def q_network():
    return with_seeded_weights(nn.Sequential(nn.Linear(5, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3)))


def actor_critic():
    return with_seeded_weights(ActorCritic(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3)))


@dataclasses.dataclass
class Agent:
    env: Callable
    settings: object
    network: Callable = lambda: None

    def train(self, steps=32, learner="auto", **options):
        settings = replace(self.settings, steps=steps, hidden=(4,), learner=learner, adam_eps=3e-3)
        return train(self.env(), settings, network=self.network(), **options)

    def observations(self):
        """Observations with their action masks, as the policy takes them."""
        env = self.env()
        if getattr(self.settings, "frame_stack", 1) > 1:
            env = gym.wrappers.FrameStackObservation(env, self.settings.frame_stack)
        return [(obs, info.get("action_mask")) for obs, info in (env.reset(seed=seed) for seed in range(12))]


AGENTS = {
    "mlp": Agent(Corridor, replace(DQN, dueling=False)),
    "dueling-dict": Agent(MaskedCorridor, replace(DQN, prioritized=True, n_step=2, frame_stack=2)),
    "dueling-candidates": Agent(CandidateCorridor, replace(DQN, architecture="candidates")),
    "categorical": Agent(MaskedCorridor, replace(A2C, value_hidden=(3, 2))),
    "categorical-candidates": Agent(CandidateCorridor, replace(A2C, architecture="candidates")),
    "gaussian": Agent(Glider, PPO),
    "cnn": Agent(ImageCorridor, replace(DQN, architecture="cnn", frame_stack=2)),
    "categorical-cnn": Agent(ImageCorridor, replace(PPO, architecture="cnn")),
    "module": Agent(Corridor, DQN, q_network),
    "gaussian-module": Agent(Glider, PPO, actor_critic),
    "sac": Agent(Glider, SACSettings(**TWIN_CRITICS, n_step=2, normalize_observations=True)),
    "td3": Agent(Glider, TD3Settings(**TWIN_CRITICS, prioritized=True, scale_rewards=True)),
    "multi-discrete": Agent(Dials, replace(PPO, normalize_observations=True)),
}

# Each run folder's agent, with the learners that wrote one and that resume it.
RUNS = {
    "dueling-dict": ("native", "torch"),
    "categorical-candidates": ("native", "torch"),
    "gaussian": ("native", "torch"),
    "cnn": ("torch",),
    "gaussian-module": ("torch",),
    "sac": ("native", "torch"),
    "td3": ("native",),
}
CFR_RUNS = {"cfr-kuhn-poker": lambda: "kuhn_poker", "cfr-interrupted": bluff}


def resumed(folder, name, learner, scratch):
    """What a copy of the folder comes to, when it is resumed and lengthened."""
    out = shutil.copytree(folder, scratch / "run")
    if name in CFR_RUNS:
        result = solve(CFR_RUNS[name](), quick(iterations=4), out=out, resume=True)
    else:
        result = AGENTS[name].train(56, learner, out=out, resume=True)
    metrics = {name: [row[name] for row in result.metrics] for name in result.metrics[0] if name != "seconds"}
    return {"metrics": metrics, "policy": saved(result.policy, scratch)}


def saved(policy, scratch):
    """The weights in the file that a policy writes."""
    policy.save(scratch / "saved.safetensors")
    with safe_open(scratch / "saved.safetensors", "numpy") as file:
        return {
            "weights": {key: summary(file.get_tensor(key)) for key in sorted(file.offset_keys())},
        }


def summary(weight):
    """The shape, and a sum that depends on the order of the numbers."""
    return [*weight.shape, float(weight.ravel() @ np.linspace(1, 2, weight.size))]


def attributes(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


@singledispatch
def use(thing, agent, scratch):
    """All that the public API shows of an object, as values that JSON holds.

    Args:
        agent: The `Agent` that a policy or a module came from.
        scratch: A folder to write in.
    """
    if dataclasses.is_dataclass(thing):
        fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
        thing = {name: value for name, value in fields.items() if not name.startswith("_")}
    elif hasattr(thing, "_asdict"):
        thing = thing._asdict()
    if isinstance(thing, Mapping):
        return {str(key): use(value, agent, scratch) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [use(item, agent, scratch) for item in thing]
    if isinstance(thing, np.ndarray | np.generic | torch.Tensor):
        return thing.tolist()
    return str(thing) if isinstance(thing, Path | levels.Level) else thing


@use.register
def _(policy: Policy, agent, scratch):
    actions = [policy.act(obs, mask) for obs, mask in agent.observations()]
    found = {"actions": actions, "frame_stack": policy.frame_stack, "file": saved(policy, scratch)}
    return use(found | {"module": policy.to_module()}, agent, scratch)


@use.register
def _(module: nn.Module, agent, scratch):
    space, stack = agent.env().observation_space, getattr(agent.settings, "frame_stack", 1)
    shape = space.shape if isinstance(space, gym.spaces.Box) else (gym.spaces.flatdim(space),)
    obs = np.random.default_rng(0).uniform(0, 4, (2, *([stack] * (stack > 1)), *shape))
    outputs = module(torch.from_numpy(obs).float())
    sum(output.sum() for output in outputs).backward()
    gradients = {name: summary(parameter.grad.numpy()) for name, parameter in module.named_parameters()}
    return use({"outputs": outputs, "names": sorted(module.state_dict()), "gradients": gradients}, None, None)


@use.register
def _(interrupt: Interrupted, agent, scratch):
    return {"result": use(interrupt.result, agent, scratch)}


@use.register
def _(policy: AveragePolicy, agent, scratch):
    probabilities, states = [], [policy.game.new_initial_state()]
    while states and len(probabilities) < 8:
        state = states.pop()
        if state.is_terminal():
            continue
        if not state.is_chance_node():
            probabilities.append(policy.action_probabilities(state))
        moves = dict(state.chance_outcomes()) if state.is_chance_node() else state.legal_actions()
        states += map(state.child, moves)
    return use({"probabilities": probabilities, "file": saved(policy, scratch)}, None, None)


@use.register
def _(term: levels.Term, agent, scratch):
    level = levels.Level("\n".join(["-" * 48] * 13 + ["--o-" * 4 + "-S" * 8 + "-" * 16] + ["X" * 48] * 2))
    rewards = levels.evaluate(level, [term])
    return use(attributes(term, "magnitude name history") | {"rewards": rewards}, None, None)


@use.register
def _(topology: optical.Topology, agent, scratch):
    found = attributes(topology, "name directed nodes links demands")
    paths = topology.paths(topology.nodes[0], topology.nodes[2], k=2)
    blocking = optical.blocking(topology, wavelengths=2, load=5, requests=200, warmup=20, seed=0)
    return use(found | {"paths": paths, "blocking": blocking.mean}, None, None)


@use.register
def _(buffer: Buffer, agent, scratch):
    return use({"size": len(buffer), "next": draw(buffer)}, None, None)


def goal_reward(achieved_goal, desired_goal, info):
    return -abs(achieved_goal - desired_goal)


@use.register
def _(buffer: sb3.ReplayBuffer, agent, scratch):
    np.random.seed(0)
    found = attributes(buffer, "pos full observations next_observations actions rewards dones timeouts")
    return use(found | {"batch": buffer.sample(4)}, None, None)


@use.register
def _(buffer: sb3.RolloutBuffer, agent, scratch):
    names = "pos full observations actions rewards episode_starts values log_probs advantages returns"
    found = use(attributes(buffer, names), None, None)
    while not buffer.full:
        add_rollout_step(buffer)
    buffer.compute_returns_and_advantage(torch.ones(2), np.array([False, True]))
    np.random.seed(0)
    return found | {"batches": use(list(buffer.get(4)), None, None)}


def observations_for(buffer, step):
    """Two environments' observations for an SB3 buffer, of a Box or of a Dict."""
    position = np.float32([[step, 1], [-step, 2]]) / 8
    if isinstance(buffer.observation_space, gym.spaces.Dict):
        return {"mode": np.array([step % 3, 1]), "position": position}
    return position


def add_rollout_step(buffer):
    step = buffer.pos
    values = torch.tensor([step / 2, 1.0])
    starts = np.array([step == 1, False])
    buffer.add(
        observations_for(buffer, step), np.array([0, 1]), np.array([step, 1.0]), starts, values, -values
    )


def agent_of(path):
    """A file is named `AGENT.what.suffix` if it comes from an agent."""
    return AGENTS.get(path.name.partition(".")[0])


def policy_files(*releases):
    """Those that come from an agent."""
    return [path for release in releases for path in sorted(release.glob("policies/*")) if agent_of(path)]
