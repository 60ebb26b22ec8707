"""The algorithms that `train` runs. Each has a folder, and an entry in this table."""

from typing import TYPE_CHECKING, Any

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.dqn import DQN
from fastrl.agents._algorithms.policy_gradient import A2C, PPO
from fastrl.agents._algorithms.sac import SAC
from fastrl.agents._algorithms.td3 import TD3

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs

ALGORITHMS: dict[str, Algorithm[Any, Any, Any]] = {
    each.settings.algorithm: each for each in (DQN, PPO, A2C, SAC, TD3)
}


def check_actions(name: str, envs: "Envs") -> None:
    """Refuse an algorithm that cannot act in `envs`, and name those that can."""
    actions = envs.decoder
    if not ALGORITHMS[name].fits(actions):
        space = envs.env.single_action_space if envs.batched else envs.env.action_space
        *others, last = (other.upper() for other, each in ALGORITHMS.items() if each.fits(actions))
        raise ValueError(
            f"{name.upper()} needs {ALGORITHMS[name].needs}, but the action space is {space}. "
            f"Use {', '.join(others)} or {last}."
        )
