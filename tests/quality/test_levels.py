"""The trained generator in docs/generators.md."""

import time

import pytest

from benchmarks.generator import RANDOM, SAMPLED, TRAINED, as_table, measure
from fastrl.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


def test_the_plain_command_trains_a_generator_of_playable_levels_in_under_ten_minutes(tmp_path):
    start = time.process_time()
    with pytest.raises(SystemExit, match="0"):
        main(["train", "sac", "fastrl/Levels-v0", "--out", str(tmp_path)])
    seconds, results = time.process_time() - start, measure(tmp_path)
    print(f"\nTrained in {seconds:.0f} CPU seconds.\n{as_table(results)}")
    assert seconds < 600
    assert results[RANDOM].playable < 0.3
    for made in results[TRAINED], results[SAMPLED]:
        assert made.playable >= 0.95
        assert made.rewards.mean() > 1.25 * results[RANDOM].rewards.mean()
