"""The trained policy in docs/optical.md."""

import time

import pytest

from fastrl.agents import A2CSettings, train
from fastrl.optical import HEURISTICS, compare

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


def test_a2c_blocks_less_than_every_heuristic_after_under_ten_minutes():
    start = time.process_time()
    policy = train("fastrl/RWA-v0", A2CSettings.preset("rwa")).policy
    seconds = time.process_time() - start
    policies = {name: name for name in HEURISTICS} | {"a2c": policy.act}
    comparison = compare("nsfnet", wavelengths=16, loads=[100], policies=policies, seed=0)
    print(f"\nTrained in {seconds:.0f} CPU seconds.\n{comparison}")
    *heuristics, learned = comparison.results
    assert seconds < 600
    assert learned.mean + learned.ci95 < min(result.mean - result.ci95 for result in heuristics)
