"""What a release stored opens whole, and behaves as it did then."""

import copy
import dataclasses
import json
import pickle

import pytest

from fastrl.agents import Policy
from fastrl.agents.cfr import AveragePolicy
from tests.released import RELEASED, cases

EXPECTED = json.loads((RELEASED / "expected.json").read_text())
PICKLES = sorted((RELEASED / "pickles").iterdir())
RESUMED = [key.removeprefix("folders/").split() for key in EXPECTED if key.startswith("folders/")]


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


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_pickle_works_and_can_be_pickled_and_copied_again(path, tmp_path):
    thing = pickle.loads(path.read_bytes())
    for each in [thing, pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing)]:
        assert_behaves(cases.use(each, cases.agent_of(path), tmp_path), EXPECTED[f"pickles/{path.name}"])


@pytest.mark.parametrize("name", ["dqn-settings", "ppo-settings", "a2c-settings", "cfr-settings"])
def test_pickled_settings_equal_new_ones(name):
    settings = pickle.loads((RELEASED / "pickles" / f"{name}.pickle").read_bytes())
    new = type(settings)(**EXPECTED[f"pickles/{name}.pickle"])
    assert (settings, hash(settings), repr(settings)) == (new, hash(new), repr(new))
    assert dataclasses.replace(settings, seed=9).seed == 9


@pytest.mark.parametrize("name", cases.AGENTS)
def test_a_policy_file_acts_as_it_did(name, tmp_path):
    agent = cases.AGENTS[name]
    policy = Policy.load(RELEASED / "policies" / f"{name}.safetensors", network=agent.network())
    assert_behaves(cases.use(policy, agent, tmp_path), EXPECTED[f"pickles/{name}.policy.pickle"])


def test_a_deep_cfr_policy_file_plays_as_it_did(tmp_path):
    policy = AveragePolicy.load(RELEASED / "folders" / "cfr-kuhn-poker", "kuhn_poker")
    assert_behaves(cases.use(policy, None, tmp_path), EXPECTED["pickles/cfr-loaded-policy.pickle"])


@pytest.mark.parametrize("kind", ["policy", "module"])
@pytest.mark.parametrize("name", ["dueling-candidates", "gaussian", "cnn"])
def test_a_run_starts_from_a_pickled_policy_or_module(name, kind, tmp_path):
    agent = cases.AGENTS[name]
    start = pickle.loads((RELEASED / "pickles" / f"{name}.{kind}.pickle").read_bytes())
    still = dataclasses.replace(agent, settings=dataclasses.replace(agent.settings, learning_rate=1e-30))
    policy = still.train(1, start_from=start).policy
    assert_behaves(cases.use(policy, agent, tmp_path), EXPECTED[f"pickles/{name}.policy.pickle"])


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("folder", "learner"), RESUMED)
def test_a_run_folder_resumes_as_it_did(folder, learner, tmp_path):
    """The later losses and weights depend on the buffer, Adam's moments and every random state."""
    found = cases.resumed(RELEASED / "folders" / folder, folder.partition(".")[0], learner, tmp_path)
    assert_behaves(found, EXPECTED[f"folders/{folder} {learner}"])
