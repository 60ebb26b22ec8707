"""What DQN, SAC and TD3 share: a replay buffer, its settings, and when to learn from it."""
