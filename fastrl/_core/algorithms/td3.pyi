from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.algorithms.twin_critics import Critic, TwinCritics
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network
from fastrl._core.nn.team import SecondThread

@final
class TwinDelayed(TwinCritics):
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
        target: Network,
        target_weights: NDArray[np.float32],
        policy_delay: int,
        action_noise: float,
        target_noise: float,
        noise_clip: float,
    ) -> Self: ...
