import copy
import json
import pickle
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastrl
from fastrl import agents, levels
from fastrl.cli import main
from fastrl.levels import PRESETS, GeneratorVectorEnv, Level, evaluate
from tests.agents.test_resume import at, ctrl_c

GROUND, AIR = 0, 2
ID = "fastrl/Levels-v0"


def walls(latents):
    """Flat ground, with a wall in column 8 whose height the first number sets: 0 at -1, and 12 at 1."""
    classes = np.full((len(latents), 16, 16), AIR)
    classes[:, 14:] = GROUND
    for segment, latent in zip(classes, latents, strict=True):
        segment[14 - round(6 * latent[0] + 6) : 14, 8] = GROUND
    return classes


def latents_for(envs, steps, scale=0.6):
    return np.random.default_rng(0).uniform(-scale, scale, (steps, *envs.action_space.shape)).astype("f")


def episode(envs, actions):
    """The rewards, (T, N), and the last info."""
    envs.reset(seed=0)
    steps = [envs.step(each) for each in actions]
    return np.array([step[1] for step in steps]), steps[-1][4]


@pytest.mark.parametrize("preset", [*PRESETS, [levels.MeanDivergenceFun(9), levels.LevelSACN(size=3, n=2)]])
def test_the_rewards_add_up_to_evaluate_of_the_finished_level(preset):
    envs = GeneratorVectorEnv(None, 2, preset=preset, segments=7)
    rewards, info = episode(envs, latents_for(envs, 7, scale=0.9))
    for paid, level, terms in zip(rewards.T, info["level"], info["terms"], strict=True):
        assert level.tiles.shape == (16, 8 * 16)
        assert terms == evaluate(level, preset)
        assert paid.sum() == pytest.approx(np.sum(list(terms.values())), abs=1e-12)
    assert info["_level"].tolist() == info["_terms"].tolist() == [True, True]


def test_a_step_pays_for_its_own_segment():
    envs = GeneratorVectorEnv(walls, 1, preset="lp", latent_size=1, segments=5)
    rewards, info = episode(envs, np.reshape([-0.6, 1, -1, 1, -0.8], (5, 1, 1)))
    assert info["terms"][0]["Playability"] == [0, -2, 0, -2, 0]
    assert_allclose(rewards[:, 0], np.sum(list(info["terms"][0].values()), axis=0), atol=1e-12)


def test_the_score_so_far_follows_evaluate():
    envs = GeneratorVectorEnv(None, 8, preset="gp", segments=12)
    rewards, info = episode(envs, latents_for(envs, 12, scale=0.4))
    exact = np.array([np.sum(list(terms.values()), axis=0) for terms in info["terms"]]).T
    assert np.median(abs(rewards.cumsum(0) - exact.cumsum(0))[:-1]) < 0.25 < exact.std()


def test_observations_are_the_latest_latents_and_the_end_is_a_truncation():
    envs = GeneratorVectorEnv(walls, 2, preset="fp", latent_size=3, segments=2)
    first, _ = envs.reset(seed=0)
    assert first.dtype == np.float32
    assert not first[:, :3].any()
    obs, _, terminated, truncated, info = envs.step([[-7, 0.5, np.inf], [-1, 0, 0]])
    assert_array_equal(obs, np.hstack([first[:, 3:], [[-1, 0.5, 1], [-1, 0, 0]]]))
    assert (terminated.any(), truncated.any(), info) == (False, False, {})
    last, _, terminated, truncated, info = envs.step(-np.ones((2, 3)))
    assert (terminated.any(), truncated.all()) == (False, True)
    segments = [walls(each)[0] for each in (first[:, 3:], obs[:, 3:], last[:, 3:])]
    assert info["level"][0] == Level.join(segments)
    obs, rewards, _, truncated, info = envs.step(np.ones((2, 3)))
    assert (obs[:, :3].any(), obs[:, 3:].all(), rewards.any(), truncated.any(), info) == (0, 1, 0, 0, {})


def test_a_first_segment_is_playable_if_the_decoder_has_such():
    obs, _ = GeneratorVectorEnv(walls, 30, latent_size=1).reset(seed=0)
    assert all(levels.is_playable(Level.from_array(segment)) for segment in walls(obs[:, -1:]))
    assert len(np.unique(obs[:, -1])) == 30
    GeneratorVectorEnv(lambda latents: walls(np.ones_like(latents)), 1).reset()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_vector_gives_what_single_environments_do(mode):
    ours = fastrl.make_vec(ID, 2, segments=2, autoreset_mode=mode)
    theirs = gym.vector.SyncVectorEnv([lambda: gym.make(ID, segments=2)] * 2, autoreset_mode=mode)
    assert isinstance(ours, GeneratorVectorEnv)
    assert_array_equal(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    finished = 0
    for step, actions in enumerate(latents_for(ours, 7)):
        (*got, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(tuple(got), tuple(expected), exact=True)
        info, their_info = (each.get("final_info", each) for each in (info, their_info))
        assert list(info.get("level", ())) == list(their_info.get("level", ()))
        finished += sum(info.get("_level", ()))
        if (mask := got[3] & (mode == "Disabled") | [step == 0, False]).any():
            assert_array_equal(*(each.reset(options={"reset_mask": mask})[0] for each in (ours, theirs)))
    assert finished >= 4


def test_the_id_passes_gymnasiums_checks():
    check_env(gym.make(ID, segments=3).unwrapped)


def test_threads_change_nothing():
    results = []
    for threads in (1, 3):
        envs = GeneratorVectorEnv(None, 12, segments=3, threads=threads)
        rewards, info = episode(envs, latents_for(envs, 3, scale=0.8))
        results.append((rewards.tolist(), list(info["level"]), list(info["terms"])))
    assert results[0] == results[1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
@pytest.mark.parametrize("steps", [0, 3, 4, 5])
def test_a_copy_goes_on_alike(clone, steps):
    envs = GeneratorVectorEnv(None, 2, preset=[*PRESETS["fhp"], levels.GameplaySACN()], segments=5)
    actions = latents_for(envs, 8)
    envs.reset(seed=0)
    for each in actions[:steps]:
        envs.step(each)
    other = clone(envs)
    for each in actions[steps:]:
        assert data_equivalence(envs.step(each)[:4], other.step(each)[:4], exact=True)


def test_a_run_resumes_exactly(tmp_path, no_plots):
    settings = agents.SACSettings(
        steps=40, num_envs=2, learning_starts=8, batch_size=8, hidden=(8,), evaluations=0, eval_max_steps=1
    )
    run = partial(agents.train, ID, settings, env_kwargs={"segments": 5})
    with pytest.raises(agents.Interrupted):
        run(out=tmp_path, on_progress=at(16, ctrl_c))
    assert_array_equal(*(each.policy.act(np.ones(100)) for each in (run(out=tmp_path, resume=True), run())))


def test_the_command_brings_the_ids_settings_and_films_a_level(tmp_path, no_plots):
    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))

    train = "train", "sac", ID, "--steps=8", "--evaluations=0", "--env-arg=segments=2", "--env-arg=preset=lp"
    run(*train, "--out", tmp_path / "own")
    run(*train, "--out", tmp_path / "plain", "--preset=default")
    own, plain = (json.loads((tmp_path / name / "settings.json").read_text()) for name in ("own", "plain"))
    assert own["settings"]["gamma"] < plain["settings"]["gamma"] == agents.SACSettings().gamma
    run("eval", tmp_path / "own", "--episodes=2", "--video", tmp_path / "level.gif")
    with Image.open(tmp_path / "level.gif") as video:
        assert (video.n_frames, video.size) == (3, (896, 144))


def test_our_decoder_makes_every_kind_of_thing_and_often_no_way_through():
    envs = GeneratorVectorEnv(None, 6, preset="fp", segments=10)
    _, info = episode(envs, latents_for(envs, 10, scale=1))
    assert set("".join(map(str, info["level"]))) >= set("X#%|SQ@otTbBgkrKy")
    assert all("-" in str(level[15:, :]) for level in info["level"])
    assert sum(map(levels.is_playable, info["level"])) <= 3


@pytest.mark.parametrize("corner", [-1, 1])
def test_our_decoder_keeps_a_segment_whole_at_its_limits(corner):
    envs = GeneratorVectorEnv(None, 20, preset="fp", segments=1)
    _, info = episode(envs, corner * (1 - 2 * np.eye(20))[None])
    assert all(level[15, 16] == level[15, 31] == "X" for level in info["level"])


def one_hot(latents):
    return np.eye(21, dtype=np.float32)[walls(latents)]


@pytest.mark.parametrize(
    "decode",
    [
        lambda latents: walls(latents).astype(np.uint8),
        lambda latents: walls(latents).astype(float),
        lambda latents: walls(latents).tolist(),
        one_hot,
        lambda latents: torch.tensor(one_hot(latents), requires_grad=True).permute(0, 3, 1, 2) * 5 - 2,
        lambda latents: map(Level.from_array, walls(latents)),
        lambda latents: np.array([Level.from_array(each) for each in walls(latents)]),
        lambda latents: [str(Level.from_array(each)) for each in walls(latents)],
    ],
)
def test_a_decoder_may_give_classes_scores_or_levels(decode):
    both = [GeneratorVectorEnv(each, 2, latent_size=1, segments=2) for each in (decode, walls)]
    got, expected = (episode(envs, [[[-1], [-0.5]]] * 2)[1] for envs in both)
    assert list(got["level"]) == list(expected["level"])


def test_a_torch_module_decodes_in_evaluation_mode_and_is_left_as_it_was():
    torch.manual_seed(0)
    gan = torch.nn.Sequential(
        torch.nn.Unflatten(1, (20, 1, 1)),
        torch.nn.ConvTranspose2d(20, 8, 4),
        torch.nn.BatchNorm2d(8),
        torch.nn.Dropout(),
        torch.nn.ConvTranspose2d(8, 21, 4, 4),
    ).double()
    before = copy.deepcopy(gan.state_dict())
    envs = GeneratorVectorEnv(gan, 2, segments=1)
    _, info = episode(envs, actions := latents_for(envs, 1))
    assert all(part.training for part in gan.modules())
    torch.testing.assert_close(gan.state_dict(), before)
    scores = gan.eval()(torch.tensor(actions[0]).double())
    assert [level[16:] for level in info["level"]] == list(map(Level.from_array, scores))


def test_segments_may_mark_a_start_and_an_exit():
    texts = ["\n".join(["-" * 16] * 13 + [row.center(16, "-")] + ["X" * 16] * 2) for row in ("g", "M", "F")]
    envs = GeneratorVectorEnv(lambda rows: [texts[round(row[0]) + 1] for row in rows], 9, segments=6)
    rewards, info = episode(envs, latents_for(envs, 6, scale=1))
    assert_allclose(rewards.sum(0), [np.sum(list(evaluate(level).values())) for level in info["level"]])


class Stones(levels.Term):
    history = 0

    def values(self, survey):
        return [str(segment).count("#") for segment in survey.level.segments()[1:]]


class Frames(levels.Term):
    history = 7

    def values(self, survey):
        return [len(trace) for trace in survey.segment_traces[1:]]


@dataclass(frozen=True)
class Stricter(levels.Playability):
    def values(self, survey):
        return [10 * value for value in super().values(survey)]


def test_terms_of_your_own_are_paid_step_by_step():
    actions = np.reshape([-0.5, 1, -1, -0.5], (4, 1, 1))
    envs = GeneratorVectorEnv(walls, 1, preset=[Stones(2), Stricter()], latent_size=1, segments=4)
    assert episode(envs, actions)[0][:, 0].tolist() == [6, 24 - 10, 0, 6]
    envs = GeneratorVectorEnv(walls, 1, preset=[Frames()], latent_size=1, segments=4)
    rewards, info = episode(envs, actions)
    assert envs.single_observation_space.shape == (7,)
    assert rewards.min() > 10
    assert rewards.sum() == sum(evaluate(info["level"][0], [Frames()])["Frames"])


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda good: good[0], ValueError, r"shape \(2, 16, 16\) for classes, .* got \(16, 16\)"),
        (lambda good: good[:, 2:], ValueError, r"got \(2, 14, 16\)"),
        (
            lambda good: np.zeros((2, 20, 16, 16)),
            ValueError,
            r"\(2, 21, 16, 16\) or \(2, 16, 16, 21\) for scores",
        ),
        (
            lambda good: np.add(good, [[[0]], [[19]]]),
            ValueError,
            r"\[1\] must hold classes from 0 to 20, got 21 in row 0",
        ),
        (lambda good: good - 1, ValueError, "got -1 in row"),
        (lambda good: good + 0.5, ValueError, "got 2.5 in row"),
        (lambda good: good * np.nan, ValueError, "got nan in row"),
        (lambda good: np.full((2, 21, 16, 16), np.nan), ValueError, "a score for each class, got NaN"),
        (lambda good: ["--\nX&"] * 2, ValueError, "line 2, column 2"),
        (lambda good: ["--\nXX"] * 2, ValueError, r"16 rows and 16 columns, got shape \(2, 2\)"),
        (lambda good: [good[0]], ValueError, "a segment for each of 2 latents, got 1"),
        (lambda good: None, TypeError, "an array, a tensor or a list of levels, got None"),
    ],
)
def test_a_bad_segment_is_refused_by_name_and_changes_nothing(spoil, error, message):
    def decode(latents):
        return spoil(walls(latents)) if latents.min() == 1 else walls(latents)

    envs, untouched = (GeneratorVectorEnv(decode, 2, latent_size=1) for _ in range(2))
    envs.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(error, match=rf"^decode\(latents\).*{message}"):
        envs.step(np.ones((2, 1)))
    assert data_equivalence(*(each.step(-np.ones((2, 1))) for each in (envs, untouched)), exact=True)


def test_a_failed_reset_or_term_needs_a_reset():
    class Broken(levels.Term):
        def values(self, survey):
            raise KeyError

    undecodable, unscorable = GeneratorVectorEnv(abs, 1), GeneratorVectorEnv(None, 1, preset=[Broken()])
    with pytest.raises(ValueError, match="decode"):
        undecodable.reset()
    unscorable.reset()
    with pytest.raises(KeyError):
        unscorable.step(np.zeros((1, 20)))
    for envs in (undecodable, unscorable):
        with pytest.raises(gym.error.ResetNeeded):
            envs.step(np.zeros((1, 20)))


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="latent_size must be 20 when decode is None, got 5"):
        GeneratorVectorEnv(None, 1, latent_size=5)
    envs = GeneratorVectorEnv(None, 2)
    envs.reset()
    with pytest.raises(ValueError, match=r"actions must hold numbers, got nan at index \(1, 0\)"):
        envs.step([[0] * 20, [np.nan] * 20])


@pytest.mark.parametrize(("segments", "lines"), [(2, 1), (30, 4)])
def test_frames_have_one_size_and_show_the_level_grow(segments, lines):
    env = gym.make(ID, decode=walls, latent_size=1, segments=segments, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    for _ in range(segments):
        env.step(-np.ones(1, np.float32))
    last = env.render()
    assert first.shape == last.shape == (144 * lines, 896, 3)
    drawn = [np.count_nonzero((frame != 255).any(axis=2)) // 128**2 for frame in (first, last)]
    assert drawn == [1, 3 if lines == 1 else 31 - 7]


def test_a_level_renders_as_text():
    envs = GeneratorVectorEnv(None, 2, segments=1, render_mode="ansi")
    _, info = episode(envs, latents_for(envs, 1))
    assert envs.render() == tuple(map(str, info["level"]))
