"""Values of every kind, and which of them each public argument takes. It must refuse all the others.

An argument's domain is that of the last entry of `DOMAINS` that matches it. Without one, it takes none.
"""

import re

import numpy as np
import torch


def holding_itself(container, key):
    container[key] = container
    return container


LITERALS = [None, True, -1, 0, 1.5, 1e300, np.nan, -np.inf, 1j, "", "x", "\0", "\ud800", b"x"]
LITERALS += [[], {}, [None], ["x"], [[1], []], {"x": None}, (1, 2), {1}]
VALUES = {
    **{repr(value): value for value in LITERALS},
    "2**40": 2**40,
    "2**63 - 1": 2**63 - 1,
    "10**5000": 10**5000,
    "object()": object(),
    "[object()]": [object()],
    "a long text": "x" * 5000,
    "a list in itself": holding_itself([0], 0),
    "a dict in itself": holding_itself({}, "x"),
    "an empty array": np.empty((0, 0)),
    "a cube": np.ones((2, 2, 2)),
    "an array without axes": np.array(2.5),
    "an array of NaN": np.full(1, np.nan),
    "an array of records": np.zeros(1, "i1,f4"),
    "a tensor without data": torch.empty(1, device="meta"),
    "a sparse tensor": torch.ones(1).to_sparse(),
}


def only(*literals):
    return set(map(repr, literals))


ANYTHING = set(VALUES)
NONE, ZERO, PAIR, NANS = only(None), only(0), only((1, 2)), {"an array of NaN"}
HUGE = {"2**40", "2**63 - 1"}
COUNT = HUGE | ZERO
SEED = COUNT | NONE | {"10**5000"}
FLAG = FRACTION = only(True, 0)  # a bool is not an integer, but it is a real number
SMALL_POSITIVE = only(True, 1.5) | {"an array without axes"}
POSITIVE = SMALL_POSITIVE | HUGE | only(1e300)
NOT_NEGATIVE = POSITIVE | ZERO
REAL = NOT_NEGATIVE | only(-1)
FLOAT32 = REAL - only(1e300)
FLOAT32_OR_NAN = FLOAT32 | only(np.nan, -np.inf) | NANS
TEXT = only("", "x", "\0", "\ud800") | {"a long text"}
EMPTY = only([]) | {"an empty array"}
ANY_EMPTY = EMPTY | only("", {})
DICT = only({}, {"x": None}) | {"a dict in itself"}
ITERABLE = ANYTHING - REAL - only(None, np.nan, -np.inf, 1j) - {"10**5000", "object()"}
LIST_OF_ONE = only([None], ["x"]) | NANS | {"[object()]", "an array of records"}

# The end of a call's name, the names of arguments, and their domain.
DOMAINS = [
    # What means the same everywhere
    ("", "out device valid network simulator workers on_progress on_result spectrum traffic_matrix", NONE),
    ("", "replace normalize skip_identical copy done dones episode_start", FLAG),
    ("", "gamma lam gae_lambda alpha beta", FRACTION),
    ("", "seed", SEED),
    ("", "timeout", NOT_NEGATIVE | NONE),
    ("", "threads", HUGE | NONE),
    ("", "final_value final_values", NONE | NANS),
    ("", "extra_fields env_kwargs", NONE | only({})),
    ("", "wrappers", only([], ())),
    ("save|save_picture|write_levels", "path folder", only("x")),
    ("VectorEnv.reset", "seed", SEED | only([None])),
    ("reset", "options", NONE | DICT),
    # Functions, through which NaN passes
    ("gae|trace|_targets", "rewards next_values log_ratios", NANS),
    ("gae|trace|_targets", "truncated next_q_online next_probs_online next_quantiles_online legal", NONE),
    ("gae|trace|soft_targets", "values q_values next_q", NANS | {"a tensor without data"}),
    ("soft_targets", "next_log_probs", NONE | NANS),
    ("soft_targets", "alpha", NOT_NEGATIVE),
    ("categorical_targets", "support", PAIR),
    ("gae|vtrace", "last_values", FLOAT32_OR_NAN),
    ("vtrace", "rho_clip c_clip", NOT_NEGATIVE),
    # Buffers
    ("load", "capacity", NONE),
    ("Buffer|Buffer.load", "path folder", only(None, "x")),
    ("Buffer.load", "path", set()),
    ("Buffer.take", "indices", EMPTY | only(-1, 0)),
    ("Buffer", "autoreset", NONE),
    ("ReplayBuffer", "num_envs n_steps", NONE),
    ("ReplayBuffer|Settings", "share_observations optimize_memory_usage handle_timeout_termination", FLAG),
    ("ReplayBuffer", "stacked", ZERO | NONE),  # the good space is no stack
    ("Buffer", "reward_shape", only([], (1, 2))),
    ("HindsightReplayBuffer.*", "compute_terminated", NONE),
    ("HindsightReplayBuffer", "relabel", FRACTION),
    ("Buffer.writer", "env", ZERO),
    ("ReplayBuffer.extend", "next_obs", NONE),
    ("Buffer", "eps", FLOAT32 - only(-1)),
    ("(CFR|Ring|Rollout)Buffer.add", "info_state regrets strategy x state", PAIR),
    ("CFRBuffer.sample", "batch_size", COUNT),  # the original returns all that it has
    ("SequenceBuffer", "num_envs", NONE),
    ("SequenceBuffer", "alpha", FRACTION | NONE),
    ("SequenceBuffer.add", "last", only(True)),
    ("SequenceBuffer.(add|extend)", "priority priorities", NONE),
    ("SequenceBuffer.extend", "last", NONE),
    ("SequenceBuffer.add", "x", set()),
    ("batches|sequences", "batch_size envs_per_batch", HUGE),
    ("finish", "rewards values", NONE),
    ("fastrl.RolloutBuffer.add", "reward value log_prob final_value", FLOAT32),
    ("fastrl.RolloutBuffer.add", "truncated", FLAG),
    ("fastrl.RolloutBuffer..*", "action_unbounded last_value", FLOAT32_OR_NAN),
    ("finish|compute_returns_and_advantage", "last_values", FLOAT32),
    # Stable-Baselines3
    ("sb3..*Buffer", "device", set()),
    ("sb3..*Buffer.add", "reward value log_prob", FLOAT32),
    ("sb3.ReplayBuffer", "gamma", FRACTION | NONE),
    ("sb3..*Buffer.add", "action", COUNT | only(True, -1)),
    ("sb3.ReplayBuffer.add", "action", FLAG),
    ("sb3.ReplayBuffer.sample", "env", NONE),
    ("sb3.RolloutBuffer.get", "batch_size", HUGE | NONE),
    ("sb3.VecEnv", "num_envs", NONE),
    ("sb3.VecEnv..*", "indices", EMPTY | only(None, -1, 0)),
    ("(has|set)_attr", "attr_name name", TEXT),
    ("set_attr", "value", ANYTHING),
    # Training
    ("Settings", "steps rollout_steps batch_size buffer_size epochs updates policy_updates", HUGE),
    ("Settings", "train_every target_every policy_delay eval_episodes eval_max_steps", HUGE),
    ("Settings", "seed evaluations learning_starts max_histories", COUNT),
    ("Settings", "anneal normalize_advantages prioritized double dueling warm_start", FLAG),
    ("Settings", "normalize_observations scale_rewards", FLAG),
    ("Settings", "learning_rate adam_eps clip memory_mb", POSITIVE),
    ("Settings", "max_grad_norm checkpoint_every value_coef entropy_coef", NOT_NEGATIVE),
    ("Settings", "epsilon_end epsilon_fraction", FRACTION),
    ("Settings", "tau", FRACTION),
    ("Settings", "temperature", POSITIVE),
    ("Settings", "learn_temperature", FLAG),
    ("Settings", "target_entropy", REAL | NONE),
    ("Settings", "action_noise target_noise noise_clip", NOT_NEGATIVE),
    ("Settings", "epsilon_start", only(True)),  # 0 is below epsilon_end
    ("Settings", "epsilon_decay", FRACTION | NONE),
    ("Settings", "stop_return", REAL | NONE),
    ("Settings", "log_std", SMALL_POSITIVE | only(-1, 0)),
    ("Settings", "hidden", only([], (1, 2))),
    ("Settings", "value_hidden", only([], (1, 2), None)),
    ("Settings", "device", TEXT),  # train asks torch whether it exists
    ("Settings", "threads", ZERO),
    ("CFRSettings", "threads workers", set()),
    ("CFRSettings", "traversals", {"2**40"}),
    ("train|train_seeds|solve", "out", only(None, "x")),
    ("train|train_seeds|solve", "resume", ZERO),  # True needs out
    ("train|train_seeds", "start_from eval_env", NONE),
    ("solve", "settings", NONE),
    ("cfr.match", "seed", COUNT),
    ("act", "action_mask", NONE),
    ("act", "rng", COUNT | NONE),
    ("act|evaluate", "deterministic", FLAG),
    ("export", "path", only("x")),
    ("agents.evaluate", "seed", ZERO | {"2**40"}),
    ("agents.evaluate", "video", NONE),
    ("agents.evaluate", "max_steps", HUGE),
    ("train_seeds", "seeds", only((1, 2), {1})),
    ("train_seeds", "workers", HUGE | NONE),
    ("action_probabilities", "player_id", NONE | ZERO),
    # Environments and workers
    ("make_vec", "backend", NONE),
    ("make_vec", "copy", FLAG | NONE),
    ("make_vec", "workers", HUGE | NONE),
    ("make_vec", "max_episode_steps", HUGE | only(None, -1)),  # Gymnasium's value for no limit
    ("NumbaVectorEnv", "mask observe state_size", NONE),
    ("envs.register", "id", only("x") | {"a long text"}),
    ("NumbaVectorEnv", "max_episode_steps", HUGE | NONE),
    ("(Numba|Generator)VectorEnv.reset", "options", only(None, {})),
    (
        "(WorkerVector|Vec)Env.step_async",
        "actions",
        LIST_OF_ONE,
    ),  # the environment's error comes in step_wait
    ("VectorEnv.set_attr", "values", ANYTHING - only([], [[1], []], (1, 2))),
    ("WorkerPool", "workers", set()),
    ("WorkerPool", "timeout", POSITIVE | NONE),
    ("Pool", "queue_size queuesize", COUNT | NONE),
    ("WorkerPool.map", "items", ITERABLE),
    # Distances
    ("distance.hamming", "a b", only("x", "\0", "\ud800", b"x", ["x"])),
    ("distance.dtw", "a b", PAIR),
    ("distance..*", "window", COUNT | NONE),
    ("distance..*", "xs ys refs", EMPTY),
    ("distance.pdist", "xs", EMPTY | {"a cube"}),
    # Levels
    ("levels..*", "verbose test wait return_errors", FLAG),
    ("levels..*", "window", COUNT),
    ("levels..*", "magnitude", REAL),
    ("levels..*", "goal", POSITIVE),
    ("levels..*", "name", TEXT),
    ("GeneratorVectorEnv.(call|get_attr)", "name", set()),
    ("levels..*", "band", PAIR),
    ("levels..*", "level text", only("x") | {"a long text"}),  # a path's marks
    ("levels.segment_js", "a b", only("x") | {"a long text"}),
    ("levels..*", "refs", EMPTY),
    ("levels..*Pool", "refs", EMPTY | only(["x"]) | {"a cube"}),
    ("Level.join|write_levels", "levels", only(["x"]) | {"a cube"}),
    ("mean_pairwise_distance", "levels", {"a cube"}),
    ("levels..*", "clock_ms game decode render_mode", NONE),
    ("levels.replay", "mode lives", ZERO),
    ("levels.replay", "buttons", only([], (1, 2))),
    ("put", "args", ANYTHING),  # the task's error comes in get
    # Optical networks
    ("optical..*", "load", SMALL_POSITIVE),
    ("optical..*", "rou miu", SMALL_POSITIVE | ZERO),
    ("optical..*", "episode_length max_iter", HUGE),
    ("optical..*", "warmup", NONE | ZERO),
    ("optical..*", "render_mode net weight", NONE),
    ("optical.compare", "loads", PAIR | {"a sparse tensor"}),
    ("OpticalEnv.step", "action", ZERO),
    ("RwaGame", "reward punish", REAL),
    ("RwaGame", "img_width img_height", ANYTHING),  # the original's, and unused
    ("RwaGame.step", "action", only(-1, 0)),
    ("RwaGame.k_shortest_paths", "source", NONE),
    ("Topology", "name", TEXT),
    ("Topology", "nodes", NONE | PAIR),
    ("Topology", "directed", ZERO),  # True needs each link in both directions
    ("Topology.from_networkx", "length", only(None, "")),
    ("Topology.with_paths", "paths", EMPTY),
]


def domain_of(call, argument):
    """The labels of those of `VALUES` that the argument takes."""
    for pattern, arguments, domain in reversed(DOMAINS):
        if argument in arguments.split() and re.search(f"({pattern})$", call):
            return domain
    return set()
