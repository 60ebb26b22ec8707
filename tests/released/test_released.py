"""What a release stored opens whole, and behaves as it did then."""

import copy
import dataclasses
import json
import pickle

import pytest

from fastrl.agents import Policy
from fastrl.agents.cfr import AveragePolicy
from tests.released import RELEASES, cases

EXPECTED = {release: json.loads((release / "expected.json").read_text()) for release in RELEASES}


def stored(prefix, suffix=""):
    """Each release's folder with the middle of each of its keys that begin and end so."""
    found = [
        (release, key.removeprefix(prefix).removesuffix(suffix))
        for release in RELEASES
        for key in EXPECTED[release]
        if key.startswith(prefix) and key.endswith(suffix)
    ]
    return pytest.mark.parametrize(("release", "name"), found, ids=lambda each: getattr(each, "name", each))


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def assert_behaves(found, expected, where="it"):
    """Floats are equal to rounding. Keys that were added since do not count."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), where
        for key, value in expected.items():
            assert_behaves(found[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert_behaves(ours, theirs, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=2e-4, abs=2e-5, nan_ok=True), where
    else:
        assert found == expected, where


@stored("pickles/")
def test_a_pickle_works_and_can_be_pickled_and_copied_again(release, name, tmp_path):
    thing = pickle.loads((path := release / "pickles" / name).read_bytes())
    for each in [thing, pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing)]:
        assert_behaves(cases.use(each, cases.agent_of(path), tmp_path), EXPECTED[release][f"pickles/{name}"])


@stored("pickles/", "-settings.pickle")
def test_pickled_settings_equal_new_ones(release, name):
    settings = pickle.loads((release / (key := f"pickles/{name}-settings.pickle")).read_bytes())
    new = type(settings)(**EXPECTED[release][key])
    assert (settings, hash(settings), repr(settings)) == (new, hash(new), repr(new))
    assert dataclasses.replace(settings, seed=9).seed == 9


@stored("pickles/", ".policy.pickle")
def test_a_policy_file_acts_as_it_did(release, name, tmp_path):
    agent = cases.AGENTS[name]
    policy = Policy.load(release / "policies" / f"{name}.safetensors", network=agent.network())
    assert_behaves(cases.use(policy, agent, tmp_path), EXPECTED[release][f"pickles/{name}.policy.pickle"])


@stored("pickles/", "-buffer.pickle")
def test_a_buffer_checkpoint_gives_the_batches_that_it_did(release, name):
    kind = type(pickle.loads((release / (key := f"pickles/{name}-buffer.pickle")).read_bytes()))
    buffer = kind.load(release / "buffers" / f"{name}.npz", *[cases.goal_reward] * (name == "hindsight"))
    assert_behaves(cases.use(buffer, None, None), EXPECTED[release][key])


@each_release
def test_a_deep_cfr_policy_file_plays_as_it_did(release, tmp_path):
    policy = AveragePolicy.load(release / "folders" / "cfr-kuhn-poker", "kuhn_poker")
    assert_behaves(cases.use(policy, None, tmp_path), EXPECTED[release]["pickles/cfr-loaded-policy.pickle"])


@pytest.mark.parametrize("kind", ["policy", "module"])
@pytest.mark.parametrize("name", ["dueling-candidates", "gaussian", "cnn"])
@each_release
def test_a_run_starts_from_a_pickled_policy_or_module(release, name, kind, tmp_path):
    agent = cases.AGENTS[name]
    start = pickle.loads((release / "pickles" / f"{name}.{kind}.pickle").read_bytes())
    still = dataclasses.replace(agent, settings=dataclasses.replace(agent.settings, learning_rate=1e-30))
    policy = still.train(1, start_from=start).policy
    assert_behaves(cases.use(policy, agent, tmp_path), EXPECTED[release][f"pickles/{name}.policy.pickle"])


@pytest.mark.usefixtures("no_plots")
@stored("folders/")
def test_a_run_folder_resumes_as_it_did(release, name, tmp_path):
    """The later losses and weights depend on the buffer, Adam's moments and every random state."""
    folder, learner = name.split()
    found = cases.resumed(release / "folders" / folder, folder.partition(".")[0], learner, tmp_path)
    assert_behaves(found, EXPECTED[release][f"folders/{name}"])
