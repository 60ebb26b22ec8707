"""Times whole PPO and SAC runs in compiled environments, beside RLtools and Rejax at their own settings.

Each contestant has a process of its own on one core, and they take turns, a seed at a time. The peers use the
Python that is given as the argument; `make rivals` installs them there.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib import import_module
from statistics import median

import gymnasium as gym
import numpy as np

from benchmarks.pages import COMPARISON, ROOT, table, write_part

SEEDS = range(9)
PENDULUM_STEPS, CARTPOLE_STEPS = 307_200, 499_712
ON_PENDULUM = {
    "steps": PENDULUM_STEPS, "num_envs": 4, "rollout_steps": 1024, "epochs": 2, "batch_size": 256,
    "activation": "relu", "gamma": 0.9, "lam": 0.95, "learning_rate": 1e-3,
}  # fmt: skip
ON_CARTPOLE = {
    "steps": CARTPOLE_STEPS, "num_envs": 4, "rollout_steps": 128, "epochs": 4, "batch_size": 128,
    "activation": "tanh", "gamma": 0.99, "lam": 0.95, "learning_rate": 2.5e-4, "entropy_coef": 0.01,
    "scale_rewards": False,
}  # fmt: skip
SAC_ON_PENDULUM = {
    "steps": 10_000, "learning_starts": 100, "batch_size": 100, "hidden": (64, 64), "learning_rate": 1e-3,
    "tau": 0.005, "temperature": 0.5, "buffer_size": 10_000,
}  # fmt: skip
RLTOOLS_PENDULUM = {"path": str(ROOT / "benchmarks" / "rltools_pendulum"), "action_dim": 1}


def swing_reset(state, rng):
    state[0], state[1] = rng.uniform(-math.pi, math.pi), rng.uniform(-1, 1)


def swing_step(state, action, rng):
    angle, speed, torque = state[0], state[1], min(max(action[0], -2.0), 2.0)
    from_top = (angle + math.pi) % (2 * math.pi) - math.pi
    state[1] = min(max(speed + 0.05 * (15 * math.sin(angle) + 3 * torque), -8.0), 8.0)
    state[0] += 0.05 * state[1]
    return -(from_top**2 + 0.1 * speed**2 + 0.001 * torque**2), False


def swing_observe(state, obs):
    obs[0], obs[1], obs[2] = math.cos(state[0]), math.sin(state[0]), state[1]


# Each of these returns a function that trains from a seed, and returns the policy as a function of one `obs`.


def fastrl(env, settings, algorithm="PPO"):
    """The closing evaluation, which no peer has, is cut to one step."""
    agents = import_module("fastrl.agents")
    kind = getattr(agents, f"{algorithm}Settings")
    others = {"anneal": False, "threads": 1, "evaluations": 0, "eval_max_steps": 1}
    return lambda seed: agents.train(env, kind(**settings, **others, seed=seed)).policy.act


def fastrl_numba():
    like = gym.make("Pendulum-v1")
    envs = import_module("fastrl.envs").NumbaVectorEnv(
        swing_reset, swing_step, 4, observe=swing_observe, state_size=2, max_episode_steps=200,
        observation_space=like.observation_space, action_space=like.action_space,
    )  # fmt: skip
    return fastrl(envs, ON_PENDULUM)


def rltools_ppo():
    return rltools(
        "PPO", TOTAL_STEP_LIMIT=PENDULUM_STEPS, N_ENVIRONMENTS=4, ON_POLICY_RUNNER_STEPS_PER_ENV=1024,
        N_EPOCHS=2, BATCH_SIZE=256, GAMMA=0.9, INITIAL_ACTION_STD=2.0, ACTION_ENTROPY_COEFFICIENT=0.0,
    )  # fmt: skip


def rltools(algorithm, **settings):
    module = getattr(import_module("rltools"), algorithm)(
        RLTOOLS_PENDULUM, interface_name="fastrl_pendulum", enable_evaluation=False, EPISODE_STEP_LIMIT=200,
        **settings,
    )  # fmt: skip

    def run(seed):
        state = module.State(seed)
        while not state.step():
            pass
        return lambda obs: 2 * state.action(obs)  # its actions are in [-1, 1]

    return run


def rejax():
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    ppo = import_module("rejax").PPO.create(
        env="CartPole-v1", agent_kwargs={"activation": "tanh"}, total_timesteps=CARTPOLE_STEPS, num_envs=4,
        num_steps=128, num_epochs=4, num_minibatches=4, learning_rate=2.5e-4, max_grad_norm=0.5,
        eval_freq=CARTPOLE_STEPS, skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: 0)  # fmt: skip
    key = jax.random.PRNGKey
    train = jax.jit(ppo.train).lower(key(0)).compile()
    greedy = jax.jit(lambda params, obs: ppo.actor.apply(params, obs[None], method="_action_dist").mode()[0])

    def run(seed):
        state, _ = jax.block_until_ready(train(key(seed)))
        return lambda obs: int(greedy(state.actor_ts.params, obs))

    return run


# Each contestant's environment, how it is prepared, its peer, and how many times faster it should be.
CONTESTANTS = {
    "RLtools, PPO": ("Pendulum-v1", rltools_ppo, None, None),
    "fastrl, PPO on Pendulum-v1 by id": (
        "Pendulum-v1",
        lambda: fastrl("Pendulum-v1", ON_PENDULUM),
        "RLtools, PPO",
        1.4,
    ),
    "fastrl, PPO on a Pendulum written in Numba": ("Pendulum-v1", fastrl_numba, "RLtools, PPO", 1.3),
    "RLtools, SAC": ("Pendulum-v1", lambda: rltools("SAC"), None, None),  # its defaults
    "fastrl, SAC on Pendulum-v1 by id": (
        "Pendulum-v1",
        lambda: fastrl("Pendulum-v1", SAC_ON_PENDULUM, "SAC"),
        "RLtools, SAC",
        1.5,
    ),
    "Rejax, PPO": ("CartPole-v1", rejax, None, None),
    "fastrl, PPO on CartPole-v1 by id": (
        "CartPole-v1",
        lambda: fastrl("CartPole-v1", ON_CARTPOLE),
        "Rejax, PPO",
        4,
    ),
}
LEAST_RETURNS = {"Pendulum-v1": -260, "CartPole-v1": 400}


def mean_return(env, act, episodes=20):
    total = 0.0
    for episode in range(episodes):
        (obs, _), over = env.reset(seed=episode), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            total, over = total + reward, terminated or truncated
    return float(total / episodes)


def serve(who):
    """Answers its start, and then each seed on standard input, with a line of JSON."""
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for the size of its thread pools
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # where the peers' own messages go
    name, prepare, *_ = CONTESTANTS[who]
    run, env = prepare(), gym.make(name)
    print("{}", file=answers)
    for line in sys.stdin:
        start = time.process_time()
        act = run(int(line))
        seconds = time.process_time() - start
        print(json.dumps({"seconds": seconds, "return": mean_return(env, act)}), file=answers)


def measure(python, names):
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    with ExitStack() as stack:
        processes, runs = {}, {who: [] for who in names}
        for who in names:
            code = f"from benchmarks.compiled_rivals import serve; serve({who!r})"
            command = [sys.executable if who.startswith("fastrl") else python, "-c", code]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[who] = stack.enter_context(
                subprocess.Popen(command, cwd=ROOT, env=os.environ | one_thread, **pipes)
            )
            json.loads(processes[who].stdout.readline())
        for seed in SEEDS:
            for who, process in processes.items():
                print(seed, file=process.stdin, flush=True)
                runs[who].append(json.loads(process.stdout.readline()))
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter that has the peers")
    runs, rows = measure(parser.parse_args().python, CONTESTANTS), []
    seconds = {who: np.array([run["seconds"] for run in runs[who]]) for who in runs}
    for who, (env, _, peer, target) in CONTESTANTS.items():
        reached, gain = median(run["return"] for run in runs[who]), ""
        if reached < LEAST_RETURNS[env]:
            sys.exit(f"{who} did not learn: its median return is {reached:.0f}.")
        if peer is not None:
            ratio = median(seconds[peer] / seconds[who])
            gain = f"{ratio:.2f}x {peer.split(',')[0]}"
            print(f"{who}: {gain}; the target is {target}x")
        rows.append([who, f"{median(seconds[who]):.2f} s", gain, f"{reached:.0f}"])
    print(written := table(["A whole run", "Time", "Speed", "Return"], rows))
    write_part(COMPARISON, "compiled rivals", written)


if __name__ == "__main__":
    main()
