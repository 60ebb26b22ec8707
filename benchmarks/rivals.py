"""Times the native learner beside SBX and RLtools, in CPU time on one core.

Each contestant runs in a process of its own, because RLtools cannot share one with torch. The peers use the
Python that is given as the argument; `make rivals` installs them there.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.metadata import version
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

import gymnasium as gym
import numpy as np

from benchmarks.pages import COMPARISON, ROOT, table, write_part
from benchmarks.trainers import Job, make_sb3, train_fastrl
from fastrl._bench.units import duration, times

ROLLOUT = 2048
LEAST_SECONDS = 5
NO_LEARNER = "The environment alone"
JOBS = [
    Job("DQN", "CartPole-v1", 2 * ROLLOUT),
    Job("PPO", "CartPole-v1", 2 * ROLLOUT),
    Job("PPO", "Pendulum-v1", 2 * ROLLOUT),
    Job("PPO", "Hopper-v5", 2 * ROLLOUT),
]


def make_env(job):
    """RLtools takes only actions in [-1, 1], so everybody gets Pendulum's rescaled."""
    env = gym.make(job.env)
    if job.env == "Pendulum-v1":
        env = gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    env.reset(seed=0)
    return env


# Each of these prepares a job, and returns a function that trains for a number of steps.


def fastrl(job):
    env = make_env(job)
    return lambda steps: train_fastrl(replace(job, steps=steps), env)


def sbx(job):
    """A new model would compile again, so the timed runs go on with the first."""
    import_module("jax").config.update("jax_cpu_enable_async_dispatch", False)
    sb3_defaults = {"target_update_interval": 10_000} if job.algorithm == "DQN" else {}
    return make_sb3(job, make_env(job), package="sbx", **sb3_defaults).learn


def rltools(job):
    """With MKL, the fastest of its back ends, and its rough but quick tanh."""
    module = import_module("rltools").PPO(
        partial(make_env, job), interface_name="fastrl_rivals", force_recompile=True,
        enable_evaluation=False, STEP_LIMIT=1_000_000,
        N_ENVIRONMENTS=1, ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT, BATCH_SIZE=64, N_EPOCHS=10,
        ACTOR_HIDDEN_DIM=job.width, CRITIC_HIDDEN_DIM=job.width,
        ACTOR_ACTIVATION_FUNCTION="FAST_TANH", CRITIC_ACTIVATION_FUNCTION="FAST_TANH",
        INITIAL_ACTION_STD=1.0, ACTION_ENTROPY_COEFFICIENT=0.0, OPTIMIZER_ALPHA=3e-4, OPTIMIZER_EPSILON=1e-5,
    )  # fmt: skip
    state = module.State(0)
    return lambda steps: [state.step() for _ in range(steps // ROLLOUT)]


def no_learner(job):
    env = make_env(job)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(job.steps)]
    actions = [action if action.ndim else int(action) for action in actions]

    def run(steps):
        for action in actions[:steps]:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


# How each is prepared, what it imports, and the distribution that it comes in.
CONTESTANTS = {
    "fastrl": (fastrl, "fastrl.agents", "fastrl"),
    "RLtools": (rltools, "rltools", "rltools"),
    "SBX": (sbx, "sbx", "sbx-rl"),
    NO_LEARNER: (no_learner, "gymnasium", "gymnasium"),
}


def cpu_seconds():
    """Of all threads, and of the compilers that have finished."""
    return sum(used.ru_utime + used.ru_stime for used in map(getrusage, (RUSAGE_SELF, RUSAGE_CHILDREN)))


def timed(function, *args):
    start = cpu_seconds()
    result = function(*args)
    return cpu_seconds() - start, result


def measure(who, job):
    """The best of two runs or more. Compilation is what preparing and a first rollout took beyond that."""
    prepare, module, distribution = CONTESTANTS[who]
    import_module(module)
    imports = cpu_seconds()
    preparing, run = timed(prepare, job)
    first, _ = timed(run, ROLLOUT)
    rounds = []
    while len(rounds) < 2 or sum(rounds) < LEAST_SECONDS:
        rounds.append(timed(run, job.steps)[0])
    step = min(rounds) / job.steps
    compilation = max(0, preparing + first - ROLLOUT * step)
    return {"step": step, "imports": imports, "compilation": compilation, "version": version(distribution)}


def serve(who, index):
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for the size of its thread pools
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(json.dumps(measure(who, JOBS[index])))


def in_a_process(python, who, index):
    command = [python, "-c", f"from benchmarks.rivals import serve; serve({who!r}, {index})"]
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | one_thread, text=True)
    result = json.loads(output.splitlines()[-1])
    print(f"{who}, {JOBS[index]}: {result}", flush=True)
    return result


def can_run(who, job):
    """RLtools has no DQN, and its Python interface takes no discrete actions."""
    return who != "RLtools" or job.env != "CartPole-v1"


def tables(results):
    """`results[who]` has a measurement, or None, for each job. fastrl's own times are on the other page."""

    def time_and_ratio(result, ours):
        if result is None:
            return "not supported"
        return f"{duration(result['step'])} ({times(result['step'] / ours['step'])})"

    def span(measured, key):
        low, high = (f"{end(result[key] for result in measured if result):.1f}" for end in (min, max))
        return f"{low} s" if low == high else f"{low} to {high} s"

    steps, starts = [], []
    for who, measured in results.items():
        if who != "fastrl":
            steps.append([who, *map(time_and_ratio, measured, results["fastrl"])])
        if who != NO_LEARNER:
            name = f"{who} {measured[-1]['version']}"
            starts.append([name, span(measured, "imports"), span(measured, "compilation")])
    return "\n\n".join(
        [
            table(["Time per step (over fastrl's)", *map(str, JOBS)], steps),
            table(["Start-up", "Imports", "Compilation and set-up"], starts),
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter that has the peers")
    pythons = dict.fromkeys(CONTESTANTS, parser.parse_args().python) | {"fastrl": sys.executable}
    results = {who: [] for who in CONTESTANTS}
    for index, job in enumerate(JOBS):
        for who, python in pythons.items():
            results[who].append(in_a_process(python, who, index) if can_run(who, job) else None)
    print(written := tables(results))
    write_part(COMPARISON, "rivals", written)


if __name__ == "__main__":
    main()
