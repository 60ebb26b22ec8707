"""Many seeds on the worker pool, with the workers' start and end included."""

import itertools

import pytest

from fastrl._bench.rows import TRAINING, Race
from fastrl.agents import PPOSettings

ONE_WORKER = "fastrl on one worker"
WORK = "Eight seeds of PPO on CartPole-v1: two workers against one"
ROWS = {
    False: Race(TRAINING, f"{WORK}, per seed", peer_targets={ONE_WORKER: 1.8}, parallel=True),
    True: Race(
        TRAINING, f"{WORK}, with run folders, per seed", peer_targets={ONE_WORKER: 1.8}, parallel=True
    ),
}


@pytest.mark.parametrize("who", ["fastrl", ONE_WORKER])
@pytest.mark.parametrize("writes", ROWS, ids=["memory", "folders"])
def test_eight_seeds(race, sized, tmp_path, writes, who):
    from fastrl.experiments import train_seeds

    settings, seeds = sized((PPOSettings(), 8), (PPOSettings(steps=64, evaluations=0), 2))
    options = {"workers": 2 if who == "fastrl" else 1, "backend": sized("process", "thread")}
    folders = (tmp_path / str(number) if writes else None for number in itertools.count())

    def run():
        return train_seeds("CartPole-v1", settings, seeds, out=next(folders), **options)

    runs = race(ROWS[writes], who, run, items=seeds, rounds=2)
    assert [result.steps for result in runs.results] == [settings.steps] * seeds
    assert runs.iqm >= sized(475, 1)
