"""Recurrent PPO on a task that needs memory: see a cue, wait, and then repeat it.

Usage: python examples/recurrent_ppo.py [ROLLOUTS]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import fastrl

ENVS, STEPS, HIDDEN, EPOCHS, ENVS_PER_BATCH, CLIP = 32, 16, 32, 2, 16, 0.2


class Recall(gym.Env):
    """Shows a cue of -1 or 1, then nothing for a few steps, then asks. Without memory, the return is 0."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.wait = self.np_random.integers(2), self.np_random.integers(3, 7)
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.wait -= 1
        reward = 0.0 if self.wait >= 0 else 1.0 if action == self.cue else -1.0
        return np.float32([0, self.wait == 0]), reward, self.wait < 0, False, {}


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.actor, self.critic = nn.GRUCell(2, HIDDEN), nn.Linear(HIDDEN, 2), nn.Linear(HIDDEN, 1)

    def forward(self, obs, first, state):
        """The policy and the values along (T, N) steps, and the state after them."""
        states = []
        for t in range(len(obs)):
            state = self.gru(obs[t], state * ~first[t, :, None])
            states.append(state)
        features = torch.stack(states)
        return (
            torch.distributions.Categorical(logits=self.actor(features)),
            self.critic(features)[..., 0],
            state,
        )


def main(rollouts: int = 40) -> float:
    torch.manual_seed(0)
    envs = gym.vector.SyncVectorEnv([Recall] * ENVS, autoreset_mode="SameStep")
    spaces = envs.single_observation_space, envs.single_action_space
    buffer = fastrl.VectorRolloutBuffer(STEPS, ENVS, *spaces, autoreset="SameStep", device="cpu", seed=0)
    agent = Agent()
    optimizer = torch.optim.Adam(agent.parameters(), lr=1e-2)

    obs, first, state = envs.reset(seed=0)[0], np.ones(ENVS, bool), torch.zeros(ENVS, HIDDEN)
    for _ in range(rollouts):
        buffer.clear()
        initial_state = state
        with torch.no_grad():
            while True:
                policy, values, next_state = agent(torch.tensor(obs)[None], torch.tensor(first)[None], state)
                if buffer.full:
                    break
                actions = policy.sample()
                next_obs, rewards, terminated, truncated, _ = envs.step(actions[0].numpy())
                buffer.add(
                    obs, actions[0], rewards, terminated, truncated, values[0], policy.log_prob(actions)[0]
                )
                obs, first, state = next_obs, terminated | truncated, next_state
        buffer.finish(values)

        for _ in range(EPOCHS):
            for batch in buffer.sequences(ENVS_PER_BATCH):
                policy, values, _ = agent(batch.obs, batch.first, initial_state[batch.envs[0]])
                ratios = (policy.log_prob(batch.actions) - batch.log_probs).exp()
                gains = torch.min(
                    ratios * batch.advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * batch.advantages
                )
                losses = 0.5 * (values - batch.returns) ** 2 - gains - 0.01 * policy.entropy()
                optimizer.zero_grad()
                losses[batch.valid].mean().backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()

    rows = buffer.rows()
    mean_return = rows.rewards[rows.terminated].mean().item()
    print(f"Mean return in the last rollout: {mean_return:.2f}, where guessing gives 0 and recalling 1")
    return mean_return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
