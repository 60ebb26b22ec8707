"""Train PPO on CartPole with a network of your own, save the policy, and load it again.

Usage: python examples/train_own_network.py [STEPS]
"""

import sys
import tempfile

import gymnasium as gym
from torch import Tensor, nn

from fastrl.agents import Policy, PPOSettings, train


class ActorCritic(nn.Module):
    """A shared trunk with two heads: the action logits and the state value."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(4, 64), nn.LayerNorm(64), nn.GELU())
        self.actor = nn.Linear(64, 2)
        self.critic = nn.Linear(64, 1)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(obs)
        return self.actor(features), self.critic(features)


def main(steps: int = 30_000) -> None:
    with tempfile.TemporaryDirectory() as out:
        result = train("CartPole-v1", PPOSettings(steps=steps, evaluations=5), network=ActorCritic(), out=out)
        policy = Policy.load(out, network=ActorCritic())
    print(f"Mean return after {result.steps} steps: {result.eval_return:.1f}")

    obs, _ = gym.make("CartPole-v1").reset(seed=0)
    print("First action of the loaded policy:", policy.act(obs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
