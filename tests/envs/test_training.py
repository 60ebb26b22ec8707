import gymnasium
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from safetensors.numpy import load_file

import fastrl
from fastrl.agents import train
from tests.agents.helpers import ALGORITHMS, quick


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trainers_learn_the_same_from_native_and_worker_environments_as_from_gymnasiums(
    algorithm, mode, tmp_path
):
    backend = "process" if mode is AutoresetMode.NEXT_STEP else "thread"
    options = {"autoreset_mode": mode, "max_episode_steps": 15}
    with (
        fastrl.make_vec("CartPole-v1", 3, **options) as native,
        fastrl.make_vec("CartPole-v1", 3, workers=2, backend=backend, copy=False, **options) as workers,
    ):
        plain = SyncVectorEnv(
            [lambda: gymnasium.make("CartPole-v1", max_episode_steps=15)] * 3, autoreset_mode=mode
        )
        weights = set()
        for envs in (plain, native, workers):
            result = train(envs, quick(algorithm))
            result.policy.save(tmp_path / "policy.safetensors")
            saved = load_file(tmp_path / "policy.safetensors")
            weights.add((result.eval_return, *(saved[name].tobytes() for name in sorted(saved))))
    assert len(weights) == 1
