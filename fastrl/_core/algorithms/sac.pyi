from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.algorithms.twin_critics import Critic, TwinCritics
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network
from fastrl._core.nn.team import SecondThread

@final
class SoftActorCritic(TwinCritics):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        first: Critic,
        second: Critic,
        critic_adam: Adam,
        *,
        key: int,
        tau: float,
        random_steps: int,
        second_thread: SecondThread | None,
        log_temperature: tuple[NDArray[np.float32], NDArray[np.float32]],
        target_entropy: float | None,
        log_std_range: tuple[float, float],
    ) -> Self: ...
