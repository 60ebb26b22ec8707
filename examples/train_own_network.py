"""Train PPO on CartPole with a network of your own, save the policy, and load it again.

Usage: python examples/train_own_network.py [STEPS]
"""

import sys
import tempfile

import gymnasium as gym
from torch import Tensor, nn

from fastrl.agents import Policy, PPOSettings, train


class SharedBody(nn.Module):
    """One body under two heads: the logits of the actions and the value of the state."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 64), nn.LayerNorm(64), nn.GELU())
        self.logits = nn.Linear(64, 2)
        self.value = nn.Linear(64, 1)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(obs)
        return self.logits(features), self.value(features)


def main(steps: int = 30_000) -> None:
    with tempfile.TemporaryDirectory() as out:
        result = train("CartPole-v1", PPOSettings(steps=steps, evaluations=5), network=SharedBody(), out=out)
        policy = Policy.load(out, network=SharedBody())
    print(f"Mean return after {result.steps} steps: {result.eval_return:.1f}")

    obs, _ = gym.make("CartPole-v1").reset(seed=0)
    print("First action of the loaded policy:", policy.act(obs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
