"""Sampled actions, `evaluate` and `fastrl eval`."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

from fastrl.agents import Policy, evaluate, train
from tests.agents.envs import Bandit, Dials, Shop
from tests.agents.helpers import quick
from tests.experiments.envs import Dice, Doubled, like_pong
from tests.released import RELEASED, RELEASES, cases

TINY = "--steps 16 --num-envs 1 --evaluations 0"


def untrained(env, algorithm="a2c", **changes):
    return train(env, quick(algorithm, steps=1, learning_rate=1e-30, eval_max_steps=1, **changes)).policy


def played(policy, env, seed):
    """An episode's return and length, as a user's own loop finds them."""
    (obs, info), rewards, done = env.reset(seed=seed), [], False
    while not done:
        obs, reward, terminated, truncated, info = env.step(policy.act(obs, info.get("action_mask")))
        rewards.append(reward)
        done = terminated or truncated
    return sum(rewards), len(rewards)


def test_a_categorical_policy_samples_the_softmax_of_the_allowed_actions():
    policy = untrained(Shop(), init="uniform")
    obs, mask = np.linspace(-9, 9, 10, dtype=np.float32).reshape(5, 2), np.array([1, 1, 0, 1, 1], bool)
    logits, _ = policy.to_module()(torch.tensor(obs[None]))
    actions = policy.act(np.tile(obs, (8000, 1, 1)), np.tile(mask, (8000, 1)), deterministic=False, rng=0)
    counts, expected = np.bincount(actions), logits.detach()[0, mask].double().softmax(0).numpy() * 8000
    assert counts[2] == 0
    assert stats.chisquare(counts[mask], expected).pvalue > 0.01
    assert stats.chisquare(counts[mask]).pvalue < 1e-6


def test_each_entry_of_a_multi_discrete_is_sampled_under_its_own_mask():
    policy = untrained(Dials())
    actions = policy.act(np.ones((400, 1)), np.tile([1, 0, 1, 1, 1], (400, 1)), deterministic=False, rng=0)
    assert np.unique(actions, axis=0).tolist() == [[0, 0], [0, 1], [2, 0], [2, 1]]
    assert set(evaluate(policy, Dials(), deterministic=False).returns) == {0, 1}


def test_a_gaussian_policy_samples_in_the_units_of_its_box():
    policy = untrained(
        Bandit(spaces.Box(0, 1), spaces.Box(np.float32([100, -1]), np.float32([300, 1]))), log_std=-2
    )
    actions = policy.act(np.zeros((4000, 1)), deterministic=False, rng=0)
    np.testing.assert_allclose(actions.std(0), np.exp(-2) * np.array([100, 1]), rtol=0.05)
    np.testing.assert_allclose(actions.mean(0), policy.act([0]), rtol=0.01, atol=0.01)


def test_a_squashed_policy_samples_its_gaussian_before_the_tanh():
    policy = untrained(Bandit(spaces.Box(0, 1), spaces.Box(10, 14, dtype=np.float64)), "sac")
    mean, log_std = policy.to_module()(torch.ones(1, 1))[0].tolist()
    actions = policy.act(np.ones((2000, 1)), deterministic=False, rng=0)[:, 0]
    assert stats.kstest((np.arctanh((actions - 12) / 2) - mean) / np.exp(log_std), "norm").pvalue > 0.01


@pytest.mark.parametrize(("algorithm", "env"), [("dqn", "CartPole-v1"), ("td3", "Pendulum-v1")])
def test_a_policy_without_a_distribution_acts_alike_either_way(algorithm, env):
    policy, space = untrained(env, algorithm), gym.make(env).observation_space
    obs = np.random.default_rng(0).normal(size=(50, *space.shape))
    assert np.array_equal(policy.act(obs, deterministic=False), policy.act(obs))


def test_samples_come_from_rng_alone():
    policy, obs = untrained("Pendulum-v1"), np.zeros((9, 3))
    first, rng = policy.act(obs, deterministic=False, rng=3), np.random.default_rng(3)
    assert np.array_equal(policy.act(obs, deterministic=False, rng=rng), first)
    assert not np.array_equal(policy.act(obs, deterministic=False, rng=rng), first)
    assert not np.array_equal(*(policy.act(obs, deterministic=False) for _ in range(2)))


@pytest.mark.parametrize("path", cases.policy_files(*RELEASES), ids=lambda p: f"{p.parts[-3]}-{p.stem}")
def test_episodes_are_those_of_a_users_own_loop(path):
    """These have masks, frame stacks, Dicts, images and modules."""
    agent = cases.agent_of(path)
    policy = Policy.load(path, network=agent.network())
    env = stacked = gym.wrappers.TimeLimit(agent.env(), 30)
    if policy.frame_stack > 1:
        stacked = gym.wrappers.FrameStackObservation(env, policy.frame_stack)
    returns, lengths = zip(*(played(policy, stacked, seed) for seed in range(5, 9)), strict=True)
    for each in (env, stacked):
        result = evaluate(policy, each, episodes=4, seed=5)
        np.testing.assert_allclose(result.returns, returns, rtol=1e-6)
        assert result.lengths.tolist() == list(lengths)
    assert evaluate(policy, env, deterministic=False).returns.shape == (20,)


@pytest.mark.parametrize(("env", "algorithm"), [("CartPole-v1", "dqn"), ("Pendulum-v1", "sac")])
def test_an_id_a_single_environment_and_a_vector_give_the_same_episodes(env, algorithm):
    policy = train(env, quick(algorithm, steps=50, eval_max_steps=1, normalize_observations=True)).policy
    by_id = evaluate(policy, env, episodes=6, max_steps=40)
    own = played(policy, gym.make(env, max_episode_steps=40), seed=3)
    assert (by_id.returns[3], by_id.lengths[3]) == pytest.approx(own, rel=1e-4)
    for other in (gym.make(env), gym.make_vec(env, 3, "sync")):
        result = evaluate(policy, other, episodes=6, max_steps=40)
        np.testing.assert_allclose(result.returns, by_id.returns, rtol=1e-4)
        assert np.array_equal(result.lengths, by_id.lengths)
    assert by_id.mean == pytest.approx(by_id.returns.mean())
    assert by_id.ci95 == pytest.approx(2.5706 * stats.sem(by_id.returns), rel=1e-4)
    assert len(evaluate(policy, env, episodes=300, max_steps=2).returns) == 300


def test_sampled_episodes_follow_the_seed():
    policy = untrained("CartPole-v1")
    first, again = (evaluate(policy, "CartPole-v1", deterministic=False).returns for _ in range(2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, evaluate(policy, "CartPole-v1").returns)


def test_another_environments_spaces_are_refused():
    with pytest.raises(ValueError, match=r"env \(Acrobot-v1\) must have the spaces .* Discrete\(3\)"):
        evaluate(untrained("CartPole-v1"), "Acrobot-v1")


@pytest.mark.parametrize("name", ["clip.gif", "clip.MP4"])
@pytest.mark.parametrize("env", ["Dice-v0", Dice(render_mode="rgb_array")], ids=["id", "object"])
def test_a_video_has_each_state_of_the_first_episode_and_changes_no_return(env, name, tmp_path):
    policy = untrained("Dice-v0")
    result = evaluate(policy, env, video=tmp_path / name)
    assert np.array_equal(result.returns, evaluate(policy, env).returns)
    shades = [frame[2, 3, 0] for frame in iio.imiter(tmp_path / name)]
    np.testing.assert_allclose(shades, 40 * np.arange(result.lengths[0], -1, -1), atol=4)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(("env", "like"), [("CartPole-v1", "CartPole-v1"), ("ALE/Pong-v5", like_pong())])
def test_environments_that_are_compiled_can_be_filmed(env, like, tmp_path):
    policy = untrained(like, "dqn", buffer_size=8, hidden=(), frame_stack=2)
    evaluate(policy, env, episodes=1, max_steps=3, video=tmp_path / "clip.gif")
    assert iio.imread(tmp_path / "clip.gif", index=0).std() > 1


def test_a_video_that_cannot_be_made_is_refused(tmp_path, monkeypatch):
    policy = untrained("Dice-v0")
    for env, name, message in [
        (Dice(), "a.gif", "to have render_mode='rgb_array', got None"),
        (Dice(), "a.mp4", "to have render_mode='rgb_array', got None"),
        ("Dice-v0", "a.avi", "must name a .gif or .mp4 file"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(policy, env, video=tmp_path / name)
    with pytest.raises(ValueError, match=r"Endless-v0 has the render modes \[\]"):
        evaluate(untrained("Endless-v0"), "Endless-v0", video=tmp_path / "a.gif")
    monkeypatch.setitem(sys.modules, "imageio", None)
    with pytest.raises(ImportError, match=r"needs imageio: run pip install '\.\[video\]'"):
        evaluate(policy, "Dice-v0", video=tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())


def test_the_command_plays_with_the_runs_arguments_wrappers_and_limit(fastrl):
    fastrl(
        f"train a2c Dice-v0 {TINY} --env-arg pay=3 --wrapper FlattenObservation --eval-max-steps 4 --out run"
    )
    result = json.loads(fastrl("eval run --episodes 30 --json")[1])
    assert (len(result["returns"]), max(result["lengths"])) == (30, 4)
    assert result["returns"] == [3 * length for length in result["lengths"]]
    assert result["mean"] == pytest.approx(np.mean(result["returns"]))
    status, out, _ = fastrl("eval run/policy.safetensors --env-arg pay=0 --stochastic --video a.gif")
    assert (status, out.splitlines()[0]) == (0, "Mean return: 0 +/- 0 (95% interval)")
    assert Path("a.gif").exists()
    Path("run/policy.safetensors").rename("run/other.safetensors")
    assert "Name its environment with --env" in fastrl("eval run/other.safetensors")[2]
    assert fastrl("eval run/other.safetensors --env Dice-v0")[0] == 0


def test_a_strangers_run_imports_only_what_the_user_names(fastrl, refusal):
    fastrl(f"train a2c Dice-v0 {TINY} --out run")
    Path("stranger.py").write_text("open('imported', 'w').close()\ndef wrap(env): return env")
    sys.path.append(str(Path.cwd()))
    about = json.loads(Path("run/settings.json").read_text())
    for change in [
        {"env": "stranger:Dice-v0"},
        {"wrappers": ["stranger.wrap"]},
        {"wrappers": ["gymnasium.wrappers.common.gym.make"]},
    ]:
        Path("run/settings.json").write_text(json.dumps(about | change))
        for command in ("eval run", "train a2c --config run"):
            assert "no module is imported unless you name it" in refusal(command)
        assert fastrl("compare run")[0] == fastrl("export run a.onnx")[0] == 0
        assert not Path("imported").exists()
    assert fastrl("eval run --env stranger:Dice-v0 --wrapper stranger.wrap")[0] == 0
    assert Path("imported").exists()
    del sys.modules["stranger"]


def test_a_run_in_an_object_is_evaluated_only_where_its_id_says_all(fastrl, refusal):
    settings = quick("a2c", steps=8)
    train(gym.make("Dice-v0"), settings, out="plain")
    assert fastrl("eval plain")[0] == 0
    for number, env in enumerate([gym.make("Dice-v0", pay=2), Doubled(gym.make("Dice-v0")), Dice()]):
        train(env, settings, out=f"run{number}")
        assert "Name an id with --env" in refusal(f"eval run{number}")
    assert fastrl("eval run2 --env Dice-v0")[0] == 0
    train("Dice-v0", settings, env_kwargs={"pay": np.float32(2)}, out="array")
    assert "Give each with --env-arg, or use Python: pay" in refusal("eval array")
    assert fastrl("eval array --env-arg pay=2")[0] == 0


@pytest.mark.parametrize("command", ["eval {}", "export {} a.onnx"])
def test_what_holds_no_usable_policy_gets_one_message(refusal, command):
    Path("empty").mkdir()
    assert "empty: this folder holds no run" in refusal(command.format("empty"))
    assert "there is no 'nowhere'" in refusal(command.format("nowhere"))
    assert "That takes Python" in refusal(command.format(RELEASED / "folders" / "gaussian-module.torch"))
    assert "cfr" in refusal(command.format(RELEASED / "folders" / "cfr-kuhn-poker"))


def test_evaluating_exporting_and_comparing_import_no_torch(fastrl):
    fastrl(f"train ppo Pendulum-v1 {TINY} --out run")
    code = """
import contextlib, sys
from fastrl.cli import main
for words in (["eval", "run", "--stochastic"], ["export", "run", "a.onnx"], ["compare", "run"]):
    with contextlib.suppress(SystemExit):
        main(words)
print({"torch", "numba"} & set(sys.modules))
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert (lines[0][:12], lines[3], lines[4], lines[-1]) == (
        "Mean return:",
        "Wrote a.onnx",
        "Pendulum-v1",
        "set()",
    )
